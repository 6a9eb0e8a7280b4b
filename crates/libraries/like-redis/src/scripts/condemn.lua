-- Stops the writes to items until they are made cold, so that the ledger can catch up with even the
-- busiest and be recounted. A write treats a set that is not the size in its record as cold, so each
-- gets a member that no id can spell. Reads go on.
-- KEYS: meta, items, then each item's set.
-- ARGV: epoch, after how many milliseconds a write may load them again.
-- Returns the version of the last change to any of them.
trusted()
local last, held_until = 0, microseconds() / 1000 + ARGV[2]
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 3))) do
  if record then
    local key, count, written, _, keys, missing = KEYS[2 + set], struct.unpack(RECORD, record)
    local intact = is_intact(key, count, keys, missing)
    if intact and keys == TOGGLE then
      redis.call('SADD', key, '')
    elseif intact then
      redis.call('ZADD', key, 0, '')
    end
    redis.call('HSET', KEYS[2], key, struct.pack(RECORD, count, written, held_until, keys, missing))
    last = math.max(last, written)
  end
end
return last
