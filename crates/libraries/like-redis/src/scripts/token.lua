-- Stores the token for an opening fence. It is valid only on this primary.
-- KEYS: meta.
-- ARGV: the epoch that is closing, a new random token.
-- Returns the token to send: the first one stored for this epoch, so that openers agree.
local primary = primary_id()
local stored = redis.call('HMGET', META, 'token', 'token_after', 'token_primary')
if stored[1] and stored[2] == ARGV[1] and stored[3] == primary then
  return stored[1]
end
redis.call('HSET', META, 'token', ARGV[2], 'token_after', ARGV[1], 'token_primary', primary)
return ARGV[2]
