-- Makes small items resident. Those that are resident already are left as they are.
-- KEYS: meta, items, large, expiring, then each item's set.
-- ARGV: epoch, the ledger's position when they were read, the plan, then each item's lines: the
--   members of a set, or the expiry and then the key of each thing that a tally remembers.
--   The plan has for each item how many lines it has ('I4'), and a tally's total or TOGGLE ('d').
local position = tonumber(ARGV[2])
refuse_stale(position)

local keys, firsts, lasts, totals, first = {}, {}, {}, {}, 4
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 5))) do
  local lines, total = struct.unpack('<I4d', ARGV[3], 12 * set - 11)
  if needs_load(KEYS[4 + set], record, position) then
    local n = #keys + 1
    keys[n], firsts[n], lasts[n], totals[n] = KEYS[4 + set], first, first + lines - 1, total
  end
  first = first + lines
end
if #keys == 0 then
  return
end

redis.call('UNLINK', unpack(keys))
local now, fields = microseconds() / 1000, {}
for n, key in ipairs(keys) do
  local size = 0
  if lasts[n] >= firsts[n] then
    size = redis.call(totals[n] == TOGGLE and 'SADD' or 'ZADD', key, unpack(ARGV, firsts[n], lasts[n]))
  end
  if size > 0 and totals[n] ~= TOGGLE then
    note_expiry(KEYS[4], key)
  end
  if size >= LARGE then
    redis.call('SADD', KEYS[3], key)
  end
  fields[2 * n - 1], fields[2 * n] = key, loaded(size, totals[n], now)
end
redis.call('HSET', KEYS[2], unpack(fields))
