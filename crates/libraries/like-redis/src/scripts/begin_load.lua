-- Takes the turn to load a large item, so that instances do not all read it from the ledger.
-- KEYS: meta, items, the item's set, its loader.
-- ARGV: epoch, the ledger's position, how long the turn lasts in milliseconds.
-- Returns 0 if the item is resident, 1 if the turn is the caller's, 2 if it is another's.
trusted()
local record = redis.call('HGET', KEYS[2], KEYS[3])
if not needs_load(KEYS[3], record, tonumber(ARGV[2])) and select(5, struct.unpack(RECORD, record)) == 0 then
  return 0
end
return redis.call('SET', KEYS[4], 1, 'NX', 'PX', ARGV[3]) and 1 or 2
