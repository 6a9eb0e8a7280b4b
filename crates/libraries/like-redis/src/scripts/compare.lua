#!lua flags=no-writes
-- Compares resident sets with the members that the ledger has.
--- @keys records
-- Item keys: the set of each item.
-- Arguments: for each set, the list of users to look for.
-- Returns the head, the last version evicted, and a `Compared` (audit.rs) for each item, or nil if
--   it is cold. Only the size of a partial set is compared.
--- @include parts/epoch parts/record

local USERS_PER_CALL = 2000
local users = cmsgpack.unpack(ARGV[1])
local head, evicted = require_epoch('head', 'evicted')

local function absent_from(key, wanted)
  local absent = {}
  for first = 1, #wanted, USERS_PER_CALL do
    local last = math.min(first + USERS_PER_CALL - 1, #wanted)
    for n, is_member in ipairs(redis.call('SMISMEMBER', key, unpack(wanted, first, last))) do
      if is_member == 0 then
        absent[#absent + 1] = wanted[first + n - 1]
      end
    end
  end
  return absent
end

local function compare(record, wanted)
  local size = redis.pcall('SCARD', record.key)
  if record.remembered ~= TOGGLE then
    return record.count, {}
  elseif type(size) ~= 'number' then
    return -1, {}
  end
  return size + record.missing, record.missing == 0 and absent_from(record.key, wanted) or {}
end

local results = {}
for n, record in ipairs(get_records(ITEM_KEYS)) do
  results[n] = record and {record.count, record.written, compare(record, users[n])}
end
return {head, evicted, results}
