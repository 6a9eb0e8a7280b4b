#!lua flags=allow-oom
-- Makes items cold, but only those whose last write the ledger has.
--- @keys records large expiring
-- Item keys: the set of each item.
-- Arguments: the ledger's position, and 1 if some items are in use and go only for lack of memory.
--- @include parts/epoch parts/evicted parts/record

local position, is_crowded = tonumber(ARGV[1]), ARGV[2] == '1'
require_epoch()
local keys, last_written = {}, 0
for _, record in ipairs(get_records(ITEM_KEYS)) do
  if record and record.written <= position then
    keys[#keys + 1], last_written = record.key, math.max(last_written, record.written)
  end
end
if #keys > 0 then
  note_evicted(last_written)
  redis.call('HDEL', RECORDS_KEY, unpack(keys))
  redis.call('SREM', LARGE_KEY, unpack(keys))
  redis.call('ZREM', EXPIRING_KEY, unpack(keys))
  redis.call('UNLINK', unpack(keys))
  if is_crowded then
    redis.call('HSET', META_KEY, 'crowded_at', digits(microseconds() / 1000))
  end
end
