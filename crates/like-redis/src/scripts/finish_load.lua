-- Makes a large item resident, whole, from the set that was staged for it.
-- KEYS: meta, items, large, the item's set, the staged set, expiring.
-- ARGV: epoch, a position of the ledger at which the staged set is right, its size, and a tally's
--   total or TOGGLE.
-- Does nothing if the staged set has lost members, as it may: it has an expiry.
local position, size, total = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
refuse_stale(position)
if size == 0 or not is_whole(KEYS[5], size, total == TOGGLE and TOGGLE or size)
    or not needs_load(KEYS[4], redis.call('HGET', KEYS[2], KEYS[4]), position) then
  return
end
redis.call('UNLINK', KEYS[4])
redis.call('RENAME', KEYS[5], KEYS[4])
redis.call('PERSIST', KEYS[4])
redis.call('SADD', KEYS[3], KEYS[4])
redis.call('HSET', KEYS[2], KEYS[4], loaded(size, total, microseconds() / 1000))
if total ~= TOGGLE then
  note_expiry(KEYS[6], KEYS[4])
end
