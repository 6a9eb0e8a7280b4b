-- Installs cold items, and adds members to partial sets.
-- KEYS: meta, items, large, expiring, removals, then each item's set.
-- ARGV: epoch, the ledger's position when they were read, the plan, then each item's lines: some of
--   the members of a set, or the expiry and then the key of each thing that a tally remembers.
--   The plan has for each item how many lines it has ('I4'), its count or -1 to leave it cold ('d'),
--   and 0 if it is a tally or else TOGGLE ('b').
-- Returns how many members the last set that it has added to still misses, or nil if there is none.
local SETS = 5
local call, position = redis.call, tonumber(ARGV[2])
refuse_stale(position)

-- Adds those of the ledger's members who have not left since. Returns how many were new.
local function add(key, first, last, written)
  if written <= position or call('EXISTS', KEYS[5]) == 0 then
    return call('SADD', key, unpack(ARGV, first, last))
  end
  local names, staying = {}, {}
  for line = first, last do
    names[line - first + 1] = removal(key, ARGV[line])
  end
  for n, left_at in ipairs(call('ZMSCORE', KEYS[5], unpack(names))) do
    if not left_at or tonumber(left_at) <= position then
      staying[#staying + 1] = ARGV[first + n - 1]
    end
  end
  return #staying > 0 and call('SADD', key, unpack(staying)) or 0
end

local now, fields, last, still_missing = microseconds() / 1000, {}, 3, false
for set, record in ipairs(call('HMGET', KEYS[2], unpack(KEYS, SETS + 1))) do
  local key, lines, count, keys = KEYS[SETS + set], struct.unpack('<I4db', ARGV[3], 13 * set - 12)
  local first, written, missing, _ = last + 1, 0, nil, nil
  last = last + lines
  if count >= 0 and needs_load(key, record, position) then
    make_way(key, record)
    missing = keys == TOGGLE and count or 0
    if keys ~= TOGGLE and lines > 0 then
      keys = call('ZADD', key, unpack(ARGV, first, last))
      note_expiry(KEYS[4], key)
    end
  elseif record and lines > 0 then
    count, written, _, keys, missing = struct.unpack(RECORD, record)
    missing = missing > 0 and is_intact(key, count, keys, missing) and missing
  end
  if missing then
    if missing > 0 and lines > 0 then
      missing = missing - add(key, first, last, written)
      -- Only a count that was lowered by hand leaves less than none.
      count, missing = count + math.max(-missing, 0), math.max(missing, 0)
      still_missing = missing
    end
    if (keys == TOGGLE and count - missing or keys) >= LARGE then
      call('SADD', KEYS[3], key)
    end
    fields[#fields + 1] = key
    fields[#fields + 1] = struct.pack(RECORD, count, written, now, keys, missing)
  end
end
if #fields > 0 then
  call('HSET', KEYS[2], unpack(fields))
end
return still_missing
