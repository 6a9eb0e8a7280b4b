-- Installs the epoch that the ledger opened, with every item cold, and consumes its token.
-- KEYS: meta, retired.
-- ARGV: the new epoch, the token that the ledger noted for it.
-- Returns 1 if the epoch is installed here, or 0 if it never can be.
local primary = primary_id()
local meta = redis.call('HMGET', META, 'epoch', 'primary', 'token', 'token_primary')
if meta[1] == ARGV[1] then
  return meta[2] == primary and 1 or 0
end
if meta[3] ~= ARGV[2] or meta[4] ~= primary then
  return 0
end
if meta[1] then
  redis.call('SADD', KEYS[2], meta[1])
end
local start = digits(ARGV[1] - 1)
redis.call('DEL', META)
redis.call('HSET', META, 'epoch', ARGV[1], 'primary', primary, 'degraded', 0, 'refused', 0,
  'head', start, 'safe', start, 'confirmed', start, 'events', start, 'applied', start,
  'trimmed', start, 'evicted', start)
return 1
