#!lua flags=allow-oom
-- Brings the blocked users to a version of the ledger's list.
--- @keys blocked erased
-- Arguments: an `Update` (block_list.rs).
-- Returns 1 if the list is now at that version or a later one.
--- @include parts/epoch parts/numbers

local USERS_PER_CALL = 4000
local update = cmsgpack.unpack(ARGV[1])
local version = require_epoch('bars') or -1
if version >= update.version then
  return 1
elseif not update.previous_version then
  redis.call('UNLINK', BLOCKED_KEY, ERASED_KEY)
elseif version ~= update.previous_version then
  return 0
end

local function apply(key, users)
  for first = 1, #users, USERS_PER_CALL do
    local last = math.min(first + USERS_PER_CALL - 1, #users)
    redis.call(update.blocks and 'SADD' or 'SREM', key, unpack(users, first, last))
  end
end
apply(BLOCKED_KEY, update.users.suspended)
apply(BLOCKED_KEY, update.users.erased)
apply(ERASED_KEY, update.users.erased)
redis.call('HSET', META_KEY, 'bars', digits(update.version),
  'barred', redis.call('SCARD', BLOCKED_KEY), 'erased', redis.call('SCARD', ERASED_KEY))
return 1
