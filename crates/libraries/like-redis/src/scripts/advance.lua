-- Notes the ledger's position, and trims the removals and the outbox.
-- KEYS: meta, outbox, removals.
-- ARGV: epoch, the ledger's position, the version through which the ledger needs no resend, and
--   one that it has reached, through which removals may go.
local applied, events, trimmed = trusted('applied', 'events', 'trimmed')
if tonumber(ARGV[2]) > applied then
  redis.call('HSET', META, 'applied', ARGV[2])
end
local last = redis.call('ZRANGE', KEYS[3], ARGV[4], '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')[2]
if last then
  evict_through(tonumber(last))
  redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', ARGV[4])
end
local through = math.min(tonumber(ARGV[3]), events)
if through > trimmed then
  redis.call('HSET', META, 'trimmed', digits(through))
  redis.call('XTRIM', KEYS[2], 'MINID', digits(through + 1))
end
