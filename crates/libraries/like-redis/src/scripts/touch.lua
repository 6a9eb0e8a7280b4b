-- Notes that items were used.
-- KEYS: meta, items, then each item's set.
-- ARGV: epoch.
trusted()
local now, fields = microseconds() / 1000, {}
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 3))) do
  if record then
    local count, written, used, keys, missing = struct.unpack(RECORD, record)
    fields[#fields + 1] = KEYS[2 + set]
    fields[#fields + 1] = struct.pack(RECORD, count, written, math.max(used, now), keys, missing)
  end
end
if #fields > 0 then
  redis.call('HSET', KEYS[2], unpack(fields))
end
