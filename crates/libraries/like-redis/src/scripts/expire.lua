-- Drops some of the expired keys of tallies.
-- KEYS: meta, items, expiring, then each tally's set.
-- ARGV: epoch, the most keys to drop.
-- Returns how many it dropped.
trusted()
local now, room = digits(microseconds() / 1000), tonumber(ARGV[2])
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 4))) do
  local key, count, written, used, keys = KEYS[3 + set], struct.unpack(RECORD, record or COLD_RECORD)
  if not record or keys == TOGGLE or not is_intact(key, count, keys) then
    redis.call('ZREM', KEYS[3], key)
  elseif room > 0 then
    local expired = math.min(redis.call('ZCOUNT', key, '-inf', now), room)
    if expired > 0 then
      redis.call('ZREMRANGEBYRANK', key, 0, expired - 1)
      redis.call('HSET', KEYS[2], key, struct.pack(RECORD, count, written, used, keys - expired, 0))
      room = room - expired
    end
    note_expiry(KEYS[3], key)
  end
end
return ARGV[2] - room
