-- Brings the barred users to a version of the ledger's list.
-- KEYS: meta, barred.
-- ARGV: epoch, that version, SADD or SREM, the version that this changes or '' to replace the whole
--   list, then the users.
-- Returns 1 if the list is now at that version or a later one.
local STEP = 4000
local version = trusted('bars') or -1
if version >= tonumber(ARGV[2]) then
  return 1
elseif ARGV[4] == '' then
  redis.call('UNLINK', KEYS[2])
elseif version ~= tonumber(ARGV[4]) then
  return 0
end
for first = 5, #ARGV, STEP do
  redis.call(ARGV[3], KEYS[2], unpack(ARGV, first, math.min(first + STEP - 1, #ARGV)))
end
redis.call('HSET', META, 'bars', ARGV[2], 'barred', redis.call('SCARD', KEYS[2]))
return 1
