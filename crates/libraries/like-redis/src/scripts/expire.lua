#!lua flags=allow-oom
-- Drops some of the keys that tallies remember and that have expired.
--- @keys records expiring
-- Item keys: the set of each tally.
-- Arguments: the most keys to drop.
-- Returns how many it dropped.
--- @include parts/epoch parts/numbers parts/record parts/expiry

require_epoch()
local limit, now_ms, dropped = tonumber(ARGV[1]), digits(microseconds() / 1000), 0
for n, record in ipairs(get_records(ITEM_KEYS)) do
  if not record or record.remembered == TOGGLE or not is_intact(record) then
    redis.call('ZREM', EXPIRING_KEY, ITEM_KEYS[n])
  elseif dropped < limit then
    local expired = math.min(redis.call('ZCOUNT', record.key, '-inf', now_ms), limit - dropped)
    if expired > 0 then
      redis.call('ZREMRANGEBYRANK', record.key, 0, expired - 1)
      record.remembered, dropped = record.remembered - expired, dropped + expired
      save_records({record})
    end
    schedule_expiry(record.key)
  end
end
return dropped
