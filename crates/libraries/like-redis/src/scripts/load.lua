#!lua
-- Installs cold items, and adds members to partial sets.
--- @keys records large expiring tombstones
-- Item keys: the set of each item.
-- Arguments: the ledger's position when the items were read, and each one's `Contents` (loading.rs).
-- Returns how many members are still missing from the last set that it added to, or nil.
--- @include parts/loading parts/tombstones parts/expiry

local position, items = tonumber(ARGV[1]), cmsgpack.unpack(ARGV[2])
reject_stale_load(position)

-- Starts an item afresh. A tally is then complete, and a toggle has all of its members missing.
local function install(key, item)
  local record = {key = key, count = item.count, written = 0, used = 0, remembered = TOGGLE, missing = item.count}
  if item.is_tally then
    record.remembered, record.missing = 0, 0
    if #item.lines > 0 then
      record.remembered = redis.call('ZADD', key, unpack(item.lines))
      schedule_expiry(key)
    end
  end
  return record
end

-- The users who have not been removed from the set since the ledger was read.
local function not_removed(record, users)
  if record.written <= position or redis.call('EXISTS', TOMBSTONES_KEY) == 0 then
    return users
  end
  local tombstones, kept = {}, {}
  for n, user in ipairs(users) do
    tombstones[n] = tombstone(record.key, user)
  end
  for n, removed_at in ipairs(redis.call('ZMSCORE', TOMBSTONES_KEY, unpack(tombstones))) do
    if not removed_at or tonumber(removed_at) <= position then
      kept[#kept + 1] = users[n]
    end
  end
  return kept
end

local function add_members(record, users)
  local missing = record.missing - (#users > 0 and redis.call('SADD', record.key, unpack(users)) or 0)
  -- It is negative only if someone has lowered the ledger's count by hand.
  record.count, record.missing = record.count + math.max(-missing, 0), math.max(missing, 0)
end

local now_ms, loaded, still_missing = microseconds() / 1000, {}, false
for n, record in ipairs(get_records(ITEM_KEYS)) do
  local key, item = ITEM_KEYS[n], items[n]
  local is_new = item.count and needs_load(record, position)
  if is_new then
    drop_set(key, record)
    record = install(key, item)
  end
  local takes_members = record and record.missing > 0 and #item.lines > 0 and (is_new or is_intact(record))
  if takes_members then
    add_members(record, not_removed(record, item.lines))
    still_missing = record.missing
  end
  if is_new or takes_members then
    loaded[#loaded + 1], record.used = record, now_ms
    if (record.remembered == TOGGLE and record.count - record.missing or record.remembered) >= LARGE_SET then
      redis.call('SADD', LARGE_KEY, key)
    end
  end
end
save_records(loaded)
return still_missing
