--- @include parts/numbers

-- Records that Redis has dropped data with writes through this version. Only the ledger may have
-- them now, so a load is rejected if it read the ledger at an earlier position.
local function note_evicted(version)
  if version > tonumber(redis.call('HGET', META_KEY, 'evicted')) then
    redis.call('HSET', META_KEY, 'evicted', digits(version))
  end
end
