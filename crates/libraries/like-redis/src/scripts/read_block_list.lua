#!lua flags=no-writes
-- Reads the block list if it is newer than a version. The epoch need not be trusted, because even an
-- old list was once in the ledger.
--- @keys blocked erased
-- Arguments: that version.
-- Returns the list's version, its users, and those of them who are being erased; or nil.

local epoch, version = unpack(redis.call('HMGET', META_KEY, 'epoch', 'bars'))
if epoch == EPOCH and (tonumber(version) or 0) > tonumber(ARGV[1]) then
  return {version, redis.call('SMEMBERS', BLOCKED_KEY), redis.call('SMEMBERS', ERASED_KEY)}
end
