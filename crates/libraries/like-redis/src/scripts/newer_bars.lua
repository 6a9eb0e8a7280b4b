-- Reads the barred users, if their list is newer than a version. The epoch need not be trusted: even
-- old data was once in the ledger.
-- KEYS: meta, barred, erased.
-- ARGV: epoch, that version.
-- Returns the list's version, its users and those who are being erased, or nil.
local meta = redis.call('HMGET', META, 'epoch', 'bars')
if meta[1] == ARGV[1] and (tonumber(meta[2]) or 0) > tonumber(ARGV[2]) then
  return {meta[2], redis.call('SMEMBERS', KEYS[2]), redis.call('SMEMBERS', KEYS[3])}
end
