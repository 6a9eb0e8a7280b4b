-- A tally's total is only in its record. Its sorted set holds the users and requests that it
-- remembers, so that they are not counted twice. Each is scored by the time at which it expires.

-- For each tally that has been given keys, when the first of them expires.
local first_expiry = {}

local function remembers(set, key)
  return remembered[set] > 0 and (tonumber(call('ZSCORE', ITEM_KEYS[set], key)) or 0) > now_ms
end

local function remember(set, key, lasts)
  local expiry = now_ms + lasts
  remembered[set] = remembered[set] + call('ZADD', ITEM_KEYS[set], digits(expiry), key)
  first_expiry[set] = math.min(first_expiry[set] or expiry, expiry)
end

-- Returns the new total.
local function change_tally(op, set, user, write)
  local total = counts[set]
  if op == OP_ADD then
    local once_per, request = extras.once_per[write], extras.request_key[write]
    local is_repeat = once_per and remembers(set, user) or request and remembers(set, request)
    if once_per and not is_repeat then
      remember(set, user, once_per)
    end
    if request then
      remember(set, request, extras.request_lasts[write])
    end
    return (is_repeat or total >= MAX_TOTAL) and total or total + 1
  elseif op == OP_RAISE then
    return math.max(total, extras.total[write])
  elseif op == OP_FORGET then
    remembered[set] = remembered[set] - call('ZREM', ITEM_KEYS[set], user)
    return total
  end
  assert(op == OP_RESET, 'unknown operation')
  call('UNLINK', ITEM_KEYS[set])
  remembered[set] = 0
  return 0
end

local function schedule_new_expiries()
  local fields = {}
  for set, expiry in pairs(first_expiry) do
    fields[#fields + 1] = digits(expiry)
    fields[#fields + 1] = ITEM_KEYS[set]
  end
  if #fields > 0 then
    call('ZADD', EXPIRING_KEY, 'LT', unpack(fields))
  end
end
