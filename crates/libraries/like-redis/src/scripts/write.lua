-- Applies a batch of writes and appends it to the outbox.
-- KEYS: meta, items, large, outbox, barred, expiring, roster, erased, removals, then each item's
--   set. Those of a group are adjacent.
-- ARGV: epoch, backlog bound, the encoded writes, the plan, the first and last set of each group
--   ('HH'), the version as of which the guarded writes were decided, each set's print for the roster,
--   for each set 0 if it is a tally or else TOGGLE ('b'), whom the batch names (a byte for each
--   write, 1 for its user, and then items, one on each line), then each write's user or ''.
--   The plan has, for each write, the number of its set ('H') and its op and flags ('B'); then if it
--   is guarded its trace ('Hc0'); then if it was looked up, the ledger's position and for each set of
--   its group 1 if the user was in it ('dBc0'); then for ADD how long the user and the request are
--   remembered and the request's key ('ddBc0'), or for RAISE the total ('d').
-- Returns the head, 1 if degraded, the time if anything was appended or else 0, and for each write
--   its outcome ('B') and the count ('d'). Before that, each action of its group that it turned off
--   has DISPLACED plus its place in the group. Last come those named who are being erased: if there
--   are any, nothing was done.
local OFF, ON, LOOK, ADD, RAISE, FORGET, RESET = 0, 1, 2, 3, 4, 5, 6
local LOOKED_UP, GUARDED, UNBARRED = 8, 16, 32
local UNCHANGED, CHANGED, COLD, AGAIN, BARRED, SEEN_OFF, DISPLACED = 0, 1, 2, 3, 4, 5, 128
local SETS, USERS, LONGEST_GAP = 9, 9, 8000
-- A tally stops here: Lua and JavaScript hold no larger count exactly.
local LARGEST_TOTAL = 2^53 - 1
local call, pack, read = redis.call, struct.pack, struct.unpack

local before, applied, degraded, evicted, trimmed, barred, erased =
  trusted('head', 'applied', 'degraded', 'evicted', 'trimmed', 'barred', 'erased')
if before - applied >= tonumber(ARGV[2]) then
  return redis.error_reply('BACKLOG the backlog is at its bound')
end
if (erased or 0) > 0 then
  local found, writes = {}, #ARGV - USERS
  local function look_for(user)
    if call('SISMEMBER', KEYS[8], user) == 1 then
      found[#found + 1] = user
    end
  end
  for write = 1, writes do
    if string.byte(ARGV[9], write) == 1 then
      look_for(ARGV[USERS + write])
    end
  end
  for item in string.gmatch(string.sub(ARGV[9], writes + 1), '[^\n]+') do
    look_for(item)
  end
  if #found > 0 then
    return {before, degraded, 0, '', found}
  end
end
local now = microseconds()
local now_ms = math.floor(now / 1000)

local records = call('HMGET', KEYS[2], unpack(KEYS, SETS + 1))
local counts, written, remembered, small, empty = {}, {}, {}, {}, {}
-- For each partial set, how many members it misses; and the sets of the groups that have one.
local missing, partial = {}, {}
for set = 1, #records do
  if records[set] then
    local count, version, _, keys, lacks = read(RECORD, records[set])
    if is_intact(KEYS[SETS + set], count, keys, lacks) then
      counts[set], written[set], remembered[set] = count, version, keys
      small[set], empty[set] = (keys == TOGGLE and count - lacks or keys) < LARGE, count == 0
      if lacks > 0 then
        missing[set], partial[set] = lacks, true
      end
    end
  elseif is_new(KEYS[7], ARGV[7], set) then
    counts[set], written[set], remembered[set] = 0, 0, read('b', ARGV[8], set)
    small[set], empty[set] = true, true
  end
end

-- A group is written only while none of it is cold.
local firsts, lasts = {}, {}
for at = 1, #ARGV[5], 4 do
  local first, last = read('<HH', ARGV[5], at)
  local all, some = true, nil
  for set = first, last do
    all, some = all and counts[set], some or partial[set]
  end
  for set = first, last do
    counts[set], partial[set], firsts[set], lasts[set] = all and counts[set] or nil, some, first, last
  end
end

-- Loads one user into the partial sets of a group, as the ledger had them at a position. The sets
-- then decide that user's write as whole ones would. False if the ledger has to be asked first.
-- The user's later writes in the batch then wait too, since they were decided as following this one.
local has_loaded, waiting = false, {}
local function load_user(set, user, position, stored)
  local first = firsts[set] or set
  waiting[first] = waiting[first] or {}
  if not position or position < evicted or waiting[first][user] then
    waiting[first][user] = true
    return false
  end
  for rival = first, lasts[set] or set do
    local key = KEYS[SETS + rival]
    if string.byte(stored, rival - first + 1) == 1 and (missing[rival] or 0) > 0
        and not has_left(KEYS[9], key, user, position) then
      missing[rival], has_loaded = missing[rival] - call('SADD', key, user), true
    end
  end
  return true
end

-- Whether the user was in the set. One who leaves a partial set must not come back with a load.
local function remove(set, user, version)
  local key = KEYS[SETS + set]
  local was_in = call('SREM', key, user) == 1
  if was_in and missing[set] then
    call('ZADD', KEYS[9], digits(version), removal(key, user))
  end
  return was_in
end

-- Whether another instance may have written the edge since this one decided on a guarded write.
local since, gap = tonumber(ARGV[6]), nil
local function is_contested(set, trace)
  local touched = evicted > since
  for rival = firsts[set] or set, lasts[set] or set do
    touched = touched or records[rival] and select(2, read(RECORD, records[rival])) > since
  end
  if not touched or since < trimmed or before - since > LONGEST_GAP then
    return touched
  end
  if not gap then
    gap = call('XRANGE', KEYS[4], digits(since + 1), '+')
    for n = 1, #gap do
      gap[n] = gap[n][2][2]
    end
    gap = table.concat(gap)
  end
  return string.find(gap, trace, 1, true) ~= nil
end

local function remembers(key, member)
  return (tonumber(call('ZSCORE', key, member)) or 0) > now_ms
end

-- For each tally that is given a key, how soon the first of those expires.
local soonest = {}
local function remember(set, key, member, lasts_for)
  remembered[set] = remembered[set] + call('ZADD', key, digits(now_ms + lasts_for), member)
  soonest[set] = math.min(soonest[set] or lasts_for, lasts_for)
end

-- Each of these returns the tally's new total.
local function add(set, key, user, once_per, lasts_for, request)
  local seen = remembered[set] > 0
    and (once_per > 0 and remembers(key, user) or lasts_for > 0 and remembers(key, request))
  if once_per > 0 and not seen then
    remember(set, key, user, once_per)
  end
  if lasts_for > 0 then
    remember(set, key, request, lasts_for)
  end
  return (seen or counts[set] >= LARGEST_TOTAL) and counts[set] or counts[set] + 1
end

local function forget(set, key, user)
  remembered[set] = remembered[set] - call('ZREM', key, user)
  return counts[set]
end

local function reset(set, key)
  call('UNLINK', key)
  remembered[set] = 0
  return 0
end

local bars = (barred or 0) > 0 and call('SMISMEMBER', KEYS[5], unpack(ARGV, USERS + 1))
local head, plan, at, outcomes, n = before, ARGV[4], 1, {}, 0
for write = 1, #ARGV - USERS do
  local set, op, unbarred, trace, position, stored, number, lasts_for, request
  set, op, at = read('<HB', plan, at)
  if op > ON then
    unbarred, op = op >= UNBARRED, op % UNBARRED
    if op >= GUARDED then
      op, trace, at = op - GUARDED, read('<Hc0', plan, at)
    end
    if op >= LOOKED_UP then
      op, position, stored, at = op - LOOKED_UP, read('<dBc0', plan, at)
    end
    if op == ADD then
      number, lasts_for, request, at = read('<ddBc0', plan, at)
    elseif op == RAISE then
      number, at = read('<d', plan, at)
    end
  end

  local key, user, count, outcome = KEYS[SETS + set], ARGV[USERS + write], counts[set], nil
  if bars and bars[write] == 1 and not unbarred then
    outcome = BARRED
  elseif not count or partial[set] and not load_user(set, user, position, stored) then
    outcome = COLD
  elseif trace and is_contested(set, trace) then
    outcome = AGAIN
  elseif op == LOOK then
    outcome = SEEN_OFF + call('SISMEMBER', key, user)
  else
    if op == ON then
      -- A restore displaces nothing: it puts back exactly what was there.
      for rival = firsts[set] or 1, not unbarred and lasts[set] or 0 do
        if rival ~= set and counts[rival] > 0 and remove(rival, user, head + 1) then
          head, n = head + 1, n + 1
          counts[rival], written[rival] = counts[rival] - 1, head
          outcomes[n] = pack('<Bd', DISPLACED + rival - firsts[set], counts[rival])
        end
      end
      count = count + call('SADD', key, user)
    elseif op == OFF then
      count = remove(set, user, head + 1) and count - 1 or count
    elseif op == ADD then
      count = add(set, key, user, number, lasts_for, request)
    elseif op == RAISE then
      count = math.max(count, number)
    elseif op == FORGET then
      count = forget(set, key, user)
    elseif op == RESET then
      count = reset(set, key)
    end
    head, outcome = head + 1, count == counts[set] and UNCHANGED or CHANGED
    counts[set], written[set] = count, head
  end
  n = n + 1
  outcomes[n] = pack('<Bd', outcome, count or 0)
end
outcomes = table.concat(outcomes)

if head > before or has_loaded then
  local fields, field = {}, 0
  for set, count in pairs(counts) do
    local keys, lacks = remembered[set], missing[set] or 0
    fields[field + 1] = KEYS[SETS + set]
    fields[field + 2] = pack(RECORD, count, written[set], now_ms, keys, lacks)
    field = field + 2
    if small[set] and (keys == TOGGLE and count - lacks or keys) >= LARGE then
      call('SADD', KEYS[3], KEYS[SETS + set])
    end
    if empty[set] and count > 0 then
      local first, second = places(KEYS[7], ARGV[7], set)
      if first then
        call('BITFIELD', KEYS[7], 'SET', 'u1', digits(first), '1', 'SET', 'u1', digits(second), '1')
      end
    end
  end
  call('HSET', KEYS[2], unpack(fields))
  fields, field = {}, 0
  for set, lasts_for in pairs(soonest) do
    fields[field + 1], fields[field + 2] = digits(now_ms + lasts_for), KEYS[SETS + set]
    field = field + 2
  end
  if field > 0 then
    call('ZADD', KEYS[6], 'LT', unpack(fields))
  end
end
if head > before then
  call('XADD', KEYS[4], digits(head) .. '-0', 'writes', ARGV[3], 'outcomes', outcomes, 'at', digits(now))
  call('HSET', META, 'head', digits(head))
end
return {head, degraded, head > before and now or 0, outcomes, {}}
