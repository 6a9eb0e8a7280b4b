-- Makes items cold, but only those whose last change the ledger has.
-- KEYS: meta, items, large, expiring, then each item's set.
-- ARGV: epoch, the ledger's position, 1 if some of them are in use and go only for lack of room.
trusted()
local evicted, position, keys = 0, tonumber(ARGV[2]), {}
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 5))) do
  if record then
    local _, written = struct.unpack(RECORD, record)
    if written <= position then
      keys[#keys + 1] = KEYS[4 + set]
      evicted = math.max(evicted, written)
    end
  end
end
if #keys > 0 then
  evict_through(evicted)
  redis.call('HDEL', KEYS[2], unpack(keys))
  redis.call('SREM', KEYS[3], unpack(keys))
  redis.call('ZREM', KEYS[4], unpack(keys))
  redis.call('UNLINK', unpack(keys))
  if ARGV[3] == '1' then
    redis.call('HSET', META, 'crowded_at', digits(microseconds() / 1000))
  end
end
