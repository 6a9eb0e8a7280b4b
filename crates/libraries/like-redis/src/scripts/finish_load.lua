#!lua flags=allow-oom
-- Makes a large tally resident from the keys that were staged for it. Does nothing if the staged
-- set has expired meanwhile.
--- @keys records large expiring
-- Item keys: the tally's set, and the staged set.
-- Arguments: a ledger position at which the staged set is right, its size, and the tally's total.
--- @include parts/loading parts/expiry

local key, staged_key = unpack(ITEM_KEYS)
local position, size, total = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
reject_stale_load(position)
local record = get_records({key})[1]
if size > 0 and redis.call('ZCARD', staged_key) == size and needs_load(record, position) then
  drop_set(key, record)
  redis.call('RENAME', staged_key, key)
  redis.call('PERSIST', key)
  redis.call('SADD', LARGE_KEY, key)
  save_records({{key = key, count = total, written = 0, used = microseconds() / 1000, remembered = size, missing = 0}})
  schedule_expiry(key)
end
