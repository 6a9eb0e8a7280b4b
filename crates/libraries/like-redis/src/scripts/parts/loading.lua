--- @include parts/epoch parts/evicted parts/record

-- Stops the script if an item may have been written and evicted after the ledger was read.
local function reject_stale_load(position)
  if require_epoch('evicted') > position then
    error({err = ERROR_STALE .. ' the load is older than an eviction'})
  end
end

-- Whether the item is cold, or its set is damaged and the ledger had its last write at `position`.
-- An invalidated item has a time of last use in the future, and is not loaded before then.
local function needs_load(record, position)
  return not record
    or record.written <= position and not is_intact(record) and record.used <= microseconds() / 1000
end

-- Drops whatever is left of an item that is about to be loaded.
local function drop_set(key, record)
  if record then
    note_evicted(record.written)
  end
  redis.call('UNLINK', key)
end
