#!lua flags=allow-oom
-- Ends the epoch. No script trusts it afterwards, so it takes no more writes.
-- Arguments: the expected head of the outbox.
-- Returns 1, or 0 if the head is another and nothing was done.
--- @include parts/epoch

if require_epoch('head') ~= tonumber(ARGV[1]) then
  return 0
end
redis.call('HDEL', META_KEY, 'primary')
return 1
