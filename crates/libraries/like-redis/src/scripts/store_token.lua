#!lua flags=allow-oom
-- Stores the token for an opening fence. It is valid only on this primary.
-- Arguments: the epoch that is closing, and a new random token.
-- Returns the first token that was stored for that epoch, so that all instances send the same one.
--- @include parts/epoch

local closing_epoch, token, primary = ARGV[1], ARGV[2], primary_id()
local stored = redis.call('HMGET', META_KEY, 'token', 'token_after', 'token_primary')
if stored[1] and stored[2] == closing_epoch and stored[3] == primary then
  return stored[1]
end
redis.call('HSET', META_KEY, 'token', token, 'token_after', closing_epoch, 'token_primary', primary)
return token
