#!lua flags=no-writes
-- Reads a batch of items and, at the same instant, what was written since the caller last asked.
--- @keys records outbox item_filter tombstones
-- Item keys: the set of each item.
-- Arguments: the head of the outbox that the caller knows, a `Query` (read.rs), and the sets' fingerprints.
-- Returns a `Reply` (read.rs).
--- @include parts/epoch parts/item_filter parts/tombstones

local head, evicted, trimmed, repairs = require_epoch('head', 'evicted', 'trimmed', 'mended')
local known_head, new_writes = tonumber(ARGV[1]), false
if known_head == head then
  new_writes = {}
elseif known_head >= trimmed and head - known_head <= MAX_OUTBOX_READ then
  new_writes = redis.call('XRANGE', OUTBOX_KEY, digits(known_head + 1), '+')
end
if #ITEM_KEYS == 0 then
  return {head, repairs or 0, evicted, 0, '', '', {}, {}, new_writes}
end

local query, fingerprints = cmsgpack.unpack(ARGV[2]), ARGV[3]
local users, user_counts, members_up_to = query.users, query.user_counts, query.members_up_to
local memberships, listed_sets, member_lists = {}, {}, {}
-- How many more members this call may list.
local room = 16000

-- A user who was not found in a partial set may be a missing member, unless they have a tombstone.
local function mark_unknown(key, first, last, written)
  local has_tombstones = written > evicted and redis.call('EXISTS', TOMBSTONES_KEY) == 1
  for n = first, last do
    if memberships[n] == NOT_MEMBER and not (has_tombstones and was_removed_after(key, users[n], evicted)) then
      memberships[n] = MAYBE_MEMBER
    end
  end
end

local function list_members(set, count)
  local members = redis.call('SMEMBERS', ITEM_KEYS[set])
  room = room - count
  if #members == count then
    listed_sets[#listed_sets + 1], member_lists[#member_lists + 1] = set, table.concat(members, '\n')
  end
end

local call, unpack_record = redis.call, struct.unpack
local records, now_ms, last = call('HMGET', RECORDS_KEY, unpack(ITEM_KEYS)), microseconds() / 1000, 0
for set = 1, #records do
  if not records[set] then
    local count = is_known_empty(fingerprints, set) and 0 or COLD_COUNT
    records[set] = struct.pack(RECORD_FORMAT, count, 0, now_ms, TOGGLE, 0)
  end
  local before = last
  last = last + user_counts[set]
  if last > before then
    local count, written, _, remembered, missing = unpack_record(RECORD_FORMAT, records[set])
    local found = count > 0 and remembered == TOGGLE and call('SMISMEMBER', ITEM_KEYS[set], unpack(users, before + 1, last))
    for n = before + 1, last do
      memberships[n] = found and found[n - before] or NOT_MEMBER
    end
    if found and missing > 0 then
      mark_unknown(ITEM_KEYS[set], before + 1, last, written)
    elseif found and count <= members_up_to[set] and count <= room then
      list_members(set, count)
    elseif not found and count > 0 then
      -- A tally is listed as empty, so that the caller stops asking about its users.
      listed_sets[#listed_sets + 1], member_lists[#member_lists + 1] = set, ''
    end
  end
end
return {
  head, repairs or 0, evicted, now_ms, table.concat(records), string.char(unpack(memberships)),
  listed_sets, member_lists, new_writes,
}
