-- Reads a batch of items and, at the same instant, what was written since the caller last asked.
-- KEYS: meta, items, outbox, roster, removals, then each item's set.
-- ARGV: epoch, the head that the caller knows or 0, the plan, each set's print for the roster, then
--   the users to look for.
--   The plan has for each set how many users to look for ('H'), and up to what size its members
--   are wanted ('H').
-- Returns the head, how often items were mended, the last version evicted, the time in
--   milliseconds, each set's record (a count of -1 is cold), a byte for each user (1 if in the set,
--   2 if only the ledger knows), the numbers of the sets whose members follow ('H'), those members
--   (one on each line, a NUL between sets; a tally has none), and the outbox after the known head, or
--   nil if that is too much or gone.
local call, read = redis.call, struct.unpack
local SETS, UNKNOWN, MOST_WRITES, MOST_MEMBERS = 5, 2, 8000, 16000

local head, evicted, trimmed, mended = trusted('head', 'evicted', 'trimmed', 'mended')
local known, tail = tonumber(ARGV[2]), false
if known == head then
  tail = {}
elseif known >= trimmed and head - known <= MOST_WRITES then
  tail = call('XRANGE', KEYS[3], digits(known + 1), '+')
end

local records = #KEYS > SETS and call('HMGET', KEYS[2], unpack(KEYS, SETS + 1)) or {}
local now = #records > 0 and microseconds() / 1000 or 0
local empty = struct.pack(RECORD, 0, 0, now, TOGGLE, 0)
local found, done, listed, lists, room = {}, 0, {}, {}, MOST_MEMBERS
for set = 1, #records do
  local users, wanted = read('<HH', ARGV[3], 4 * set - 3)
  local key = KEYS[SETS + set]
  local record = records[set] or is_new(KEYS[4], ARGV[4], set) and empty or COLD_RECORD
  local count, written, _, keys, missing = read(RECORD, record)
  records[set] = record
  if count <= 0 or keys ~= TOGGLE then
    for user = 1, users do
      found[done + user] = 0
    end
    if count > 0 and users > 0 then
      listed[#listed + 1] = struct.pack('<H', set - 1)
      lists[#listed] = ''
    end
  elseif users > 0 then
    local answers = call('SMISMEMBER', key, unpack(ARGV, done + 5, done + 4 + users))
    for user = 1, users do
      found[done + user] = answers[user]
    end
    if missing > 0 then
      local may_have_left = written > evicted and call('EXISTS', KEYS[5]) == 1
      for user = done + 1, done + users do
        if found[user] == 0 and not (may_have_left and has_left(KEYS[5], key, ARGV[4 + user], evicted)) then
          found[user] = UNKNOWN
        end
      end
    elseif count <= wanted and count <= room then
      local members = call('SMEMBERS', key)
      room = room - count
      if #members == count then
        listed[#listed + 1] = struct.pack('<H', set - 1)
        lists[#listed] = table.concat(members, '\n')
      end
    end
  end
  done = done + users
end
return {
  head, mended or 0, evicted, now,
  table.concat(records), string.char(unpack(found)), table.concat(listed), table.concat(lists, '\0'),
  tail,
}
