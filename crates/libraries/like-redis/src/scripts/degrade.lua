-- Starts degraded mode: releases the replies that wait, and lets later ones go without waiting.
-- KEYS: meta, safe, lease.
-- ARGV: epoch, the instance.
-- Returns the version through which replies are released.
local head, safe = trusted('head', 'safe')
if string.sub(redis.call('GET', KEYS[3]) or '', 2) ~= ARGV[2] then
  return safe
end
redis.call('HSET', META, 'degraded', 1)
announce(KEYS[2], head, safe)
return head
