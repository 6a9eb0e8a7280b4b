#!lua flags=allow-oom
-- Stops the writes to items until they are evicted, so that the ledger can catch up with even the
-- busiest one and be recounted. Each set gets an extra member that is no valid id. It then differs
-- from its record, so writes treat it as cold. Reads still succeed.
--- @keys records
-- Item keys: the set of each item.
-- Arguments: for how many milliseconds the items must not be loaded again.
-- Returns the version of the last write to any of them.
--- @include parts/epoch parts/numbers parts/record

require_epoch()
local held_until, last_written = microseconds() / 1000 + ARGV[1], 0
for _, record in ipairs(get_records(ITEM_KEYS)) do
  if record then
    local was_intact = is_intact(record)
    if was_intact and record.remembered == TOGGLE then
      redis.call('SADD', record.key, '')
    elseif was_intact then
      redis.call('ZADD', record.key, 0, '')
    end
    record.used, last_written = held_until, math.max(last_written, record.written)
    save_records({record})
  end
end
return last_written
