-- Makes a large tally resident, from the keys that were staged for it.
-- KEYS: meta, items, large, the tally's set, the staged set, expiring.
-- ARGV: epoch, a position of the ledger at which the staged set is right, its size, and the total.
-- Does nothing if the staged set has lost keys, as it may: it has an expiry.
local position, size, total = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
refuse_stale(position)
local record = redis.call('HGET', KEYS[2], KEYS[4])
if size == 0 or not is_intact(KEYS[5], total, size) or not needs_load(KEYS[4], record, position) then
  return
end
make_way(KEYS[4], record)
redis.call('RENAME', KEYS[5], KEYS[4])
redis.call('PERSIST', KEYS[4])
redis.call('SADD', KEYS[3], KEYS[4])
redis.call('HSET', KEYS[2], KEYS[4], struct.pack(RECORD, total, 0, microseconds() / 1000, size, 0))
note_expiry(KEYS[6], KEYS[4])
