-- Brings the barred users to a version of the ledger's list.
-- KEYS: meta, barred, erased.
-- ARGV: epoch, that version, SADD or SREM, the version that this changes or '' to replace the whole
--   list, how many of the users are being erased, then the users, those first.
-- Returns 1 if the list is now at that version or a later one.
local STEP, USERS = 4000, 5
local version = trusted('bars') or -1
if version >= tonumber(ARGV[2]) then
  return 1
elseif ARGV[4] == '' then
  redis.call('UNLINK', KEYS[2], KEYS[3])
elseif version ~= tonumber(ARGV[4]) then
  return 0
end
local function change(key, last)
  for first = USERS + 1, last, STEP do
    redis.call(ARGV[3], key, unpack(ARGV, first, math.min(first + STEP - 1, last)))
  end
  return redis.call('SCARD', key)
end
redis.call('HSET', META, 'bars', ARGV[2],
  'barred', change(KEYS[2], #ARGV), 'erased', change(KEYS[3], USERS + ARGV[5]))
return 1
