-- Ends the epoch at a given head: from here on no script trusts it, so it takes no more writes.
-- KEYS: meta.
-- ARGV: epoch, the head.
-- Returns 1, or 0 if the head has moved.
if trusted('head') ~= tonumber(ARGV[2]) then
  return 0
end
redis.call('HDEL', META, 'primary')
return 1
