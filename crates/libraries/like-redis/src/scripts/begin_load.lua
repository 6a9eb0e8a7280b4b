#!lua flags=allow-oom
-- Takes the lock for loading a large item, so that only one instance reads it from the ledger.
--- @keys records
-- Item keys: the item's set, and its lock.
-- Arguments: the ledger's position, and how many milliseconds the lock lasts.
-- Returns one of the LOAD_ constants.
--- @include parts/loading

local key, lock_key, position, lasts = ITEM_KEYS[1], ITEM_KEYS[2], tonumber(ARGV[1]), ARGV[2]
require_epoch()
local record = get_records({key})[1]
if not needs_load(record, position) and record.missing == 0 then
  return LOAD_NOT_NEEDED
end
return redis.call('SET', lock_key, 1, 'NX', 'PX', lasts) and LOAD_ACQUIRED or LOAD_BUSY
