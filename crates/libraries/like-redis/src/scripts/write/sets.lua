-- Reads the records of a batch's items before its first write, and saves them after its last.
-- A `set` is an index into ITEM_KEYS and into the lists below.
--- @include parts/intact parts/item_filter

-- The records as they were stored, and their fields now. A cold set has no count, a toggle has
-- nothing in `remembered`, and only a partial set is in `missing`.
local records, counts, written, remembered, missing = nil, {}, {}, {}, {}
-- The first and the last set of a set's group, and whether any set of that group is partial.
local group_first, group_last, is_partial = {}, {}, {}
local was_large, was_empty = {}, {}

-- The actions of a group are written together, so if one is cold or partial, all of them are.
local function join_group(first, last)
  local none_cold, any_partial = true, nil
  for set = first, last do
    none_cold, any_partial = none_cold and counts[set], any_partial or is_partial[set]
  end
  for set = first, last do
    group_first[set], group_last[set], is_partial[set] = first, last, any_partial
    counts[set] = none_cold and counts[set]
  end
end

local function open_sets()
  local unpack_record = struct.unpack
  records = call('HMGET', RECORDS_KEY, unpack(ITEM_KEYS))
  for set = 1, #records do
    if records[set] then
      local count, version, _, keys, absent = unpack_record(RECORD_FORMAT, records[set])
      local size = intact_size(ITEM_KEYS[set], count, keys, absent)
      if size then
        counts[set], written[set] = count, version
        if keys ~= TOGGLE then remembered[set] = keys end
        if absent > 0 then missing[set], is_partial[set] = absent, true end
        if size >= LARGE_SET then was_large[set] = true end
        if count == 0 then was_empty[set] = true end
      end
    elseif is_known_empty(fingerprints, set) then
      counts[set], written[set], was_empty[set] = 0, 0, true
      if extras and extras.is_tally[set] then remembered[set] = 0 end
    end
  end
  if extras then
    for first, last in pairs(extras.group_ends) do
      join_group(first, last)
    end
  end
end

local function save_sets()
  local pack_record, fields, size = struct.pack, {}, 0
  for set = 1, #records do
    local count = counts[set]
    if count then
      local keys, absent = remembered[set], missing[set] or 0
      fields[size + 1] = ITEM_KEYS[set]
      fields[size + 2] = pack_record(RECORD_FORMAT, count, written[set], now_ms, keys or TOGGLE, absent)
      size = size + 2
      if (keys or count - absent) >= LARGE_SET and not was_large[set] then
        call('SADD', LARGE_KEY, ITEM_KEYS[set])
      end
      if was_empty[set] and count > 0 then
        add_to_item_filter(fingerprints, set)
      end
    end
  end
  call('HSET', RECORDS_KEY, unpack(fields))
end
