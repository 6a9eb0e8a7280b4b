#!lua flags=allow-oom
-- Installs the epoch that the ledger opened, with every item cold, and consumes its token.
--- @keys retired
-- Arguments: the new epoch, and the token that the ledger recorded for it.
-- Returns 1 if the epoch is installed on this primary, or 0 if it never can be.
--- @include parts/epoch parts/numbers

local new_epoch, token, primary = ARGV[1], ARGV[2], primary_id()
local epoch, opener, stored_token, token_primary =
  unpack(redis.call('HMGET', META_KEY, 'epoch', 'primary', 'token', 'token_primary'))
if epoch == new_epoch then
  return opener == primary and 1 or 0
elseif stored_token ~= token or token_primary ~= primary then
  return 0
end
if epoch then
  redis.call('SADD', RETIRED_KEY, epoch)
end
local start = digits(new_epoch - 1)
redis.call('DEL', META_KEY)
redis.call('HSET', META_KEY, 'epoch', new_epoch, 'primary', primary, 'degraded', 0, 'refused', 0,
  'head', start, 'safe', start, 'confirmed', start, 'events', start, 'applied', start,
  'trimmed', start, 'evicted', start)
return 1
