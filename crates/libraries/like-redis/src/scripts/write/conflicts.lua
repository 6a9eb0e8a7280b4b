-- A conditional write was decided on the outbox through the version `decided_at`. It conflicts if
-- another instance may have written the same edge after that.

local since, recent_writes = extras and tonumber(decided_at), nil

-- Searches the encoded writes of every batch after the decision.
local function outbox_contains(search_key)
  if not recent_writes then
    local batches = call('XRANGE', OUTBOX_KEY, digits(since + 1), '+')
    for n, entry in ipairs(batches) do
      batches[n] = entry[2][2]
    end
    recent_writes = table.concat(batches)
  end
  return string.find(recent_writes, search_key, 1, true) ~= nil
end

local function has_conflict(set, write)
  local item_changed = evicted > since
  for action = group_first[set] or set, group_last[set] or set do
    item_changed = item_changed or records[action] and select(2, struct.unpack(RECORD_FORMAT, records[action])) > since
  end
  -- If the outbox since then is gone or too long to search, the write is simply decided again.
  return item_changed and (since < trimmed or head - since > MAX_OUTBOX_READ
    or outbox_contains(ARGV[first_search_key + extras.search_key[write] - 1]))
end
