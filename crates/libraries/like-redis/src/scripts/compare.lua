-- Holds resident sets against the members that the ledger has.
-- KEYS: meta, items, then each item's set.
-- ARGV: epoch, for each set how many users to look for ('I4'), then those users.
-- Returns the head, the last version evicted, and for each set its record (false if it is cold), its
-- size (-1 if the key holds something else; a tally's total) and those of its users that it lacks. Of a
-- partial set it gives only the size, with the missing members.
local STEP = 2000
local head, evicted = trusted('head', 'evicted')
local sets, first = {}, 3
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 3))) do
  local key, last = KEYS[2 + set], first + struct.unpack('<I4', ARGV[2], 4 * set - 3) - 1
  local size, lacks = redis.pcall('SCARD', key), {}
  local count, _, _, keys, missing = struct.unpack(RECORD, record or COLD_RECORD)
  if keys ~= TOGGLE then
    size = count
  elseif type(size) ~= 'number' then
    size = -1
  elseif missing > 0 then
    size = size + missing
  elseif record then
    for from = first, last, STEP do
      local found = redis.call('SMISMEMBER', key, unpack(ARGV, from, math.min(from + STEP - 1, last)))
      for user, member in ipairs(found) do
        if member == 0 then
          lacks[#lacks + 1] = ARGV[from + user - 1]
        end
      end
    end
  end
  sets[set], first = {record, size, lacks}, last + 1
end
return {head, evicted, sets}
