-- A write to a partial set first loads its own user. After that it is decided as on a whole set.
--- @include parts/tombstones

-- The edges for which a write has been sent back to ask the ledger.
local waiting, has_loaded_users = nil, false

-- Adds the user to each set of the group that the ledger had them in. Returns false if the write
-- brings no answer from the ledger, or a stale one. The user's later writes in the batch then wait
-- too, so that they stay in order.
local function load_user(set, user, write)
  local first, position = group_first[set] or set, extras and extras.stored_position[write]
  if not position or position < evicted or waiting and waiting[digits(first) .. ' ' .. user] then
    waiting = waiting or {}
    waiting[digits(first) .. ' ' .. user] = true
    return false
  end
  for action = first, group_last[set] or set do
    local key, place = ITEM_KEYS[action], action - first + 1
    local was_active = string.sub(extras.stored_active[write], place, place) == '1'
    if was_active and (missing[action] or 0) > 0 and not was_removed_after(key, user, position) then
      missing[action], has_loaded_users = missing[action] - call('SADD', key, user), true
    end
  end
  return true
end
