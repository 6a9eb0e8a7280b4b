-- A toggle's set holds the users for whom it is on. Both functions return the new count.
--- @include parts/tombstones

local function turn_off(set, user)
  local removed = call('SREM', ITEM_KEYS[set], user)
  if removed == 1 and missing[set] then
    call('ZADD', TOMBSTONES_KEY, digits(last_version + 1), tombstone(ITEM_KEYS[set], user))
  end
  return counts[set] - removed
end

-- In a group, this first turns off the other actions, and logs each one that was on as a write of
-- its own. A restore is privileged and skips that, because it puts back exactly what was there.
local function turn_on(set, user, write)
  if extras and group_first[set] and not extras.is_privileged[write] then
    for other = group_first[set], group_last[set] do
      local count = other ~= set and counts[other] > 0 and turn_off(other, user)
      if count and count < counts[other] then
        log_write(other, count, OUTCOME_DISPLACED + other - group_first[set])
      end
    end
  end
  return counts[set] + call('SADD', ITEM_KEYS[set], user)
end
