-- Stops the writes to resident items until they are loaded again, so that the ledger can catch up
-- with even the busiest. A write treats a set that is not the size in its record as cold, so each
-- gets a member that no id can spell. Reads go on.
-- KEYS: meta, items, then each item's set.
-- ARGV: epoch.
-- Returns the version of the last change to any of them.
trusted()
local last = 0
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 3))) do
  if record then
    local count, written, _, keys, missing = struct.unpack(RECORD, record)
    local intact = is_intact(KEYS[2 + set], count, keys, missing)
    if intact and keys == TOGGLE then
      redis.call('SADD', KEYS[2 + set], '')
    elseif intact then
      redis.call('ZADD', KEYS[2 + set], 0, '')
    end
    last = math.max(last, written)
  end
end
return last
