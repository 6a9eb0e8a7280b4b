-- In every script KEYS[1] is the partition's meta hash. In one that belongs to an epoch, ARGV[1] is
-- that epoch.
local META = KEYS[1]

-- An item's record: its count, the version of its last write since it was loaded, when it was last
-- used in milliseconds, how many keys it remembers if it is a tally or else TOGGLE, and how many of
-- its members are missing: only the ledger has those. A set that misses some is partial.
local RECORD, TOGGLE = '<ddddd', -1
local COLD_RECORD = struct.pack(RECORD, -1, 0, 0, TOGGLE, 0)
-- A set of this size is listed for the evictor.
local LARGE = 2000

-- Lua's own conversion keeps only 14 digits.
local function digits(number)
  return string.format('%d', number)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Changes with every restart and every promotion, and also when Redis creates or frees its
-- replication backlog. False on a replica.
local function primary_id()
  local info = redis.call('INFO', 'replication')
  return string.find(info, 'role:master', 1, true) ~= nil and string.match(info, 'master_replid:(%x+)')
end

-- Stops the script unless this primary opened this epoch. Returns the named fields as numbers.
local function trusted(...)
  local meta = redis.call('HMGET', META, 'epoch', 'primary', ...)
  if meta[1] ~= ARGV[1] or not meta[2] or meta[2] ~= primary_id() then
    error({err = 'UNTRUSTED this Redis does not hold the epoch'})
  end
  for i = 3, #meta do
    meta[i] = tonumber(meta[i])
  end
  return unpack(meta, 3)
end

-- Stops the script if a write may have been made and evicted after the ledger was read.
local function refuse_stale(position)
  if trusted('evicted') > position then
    error({err = 'STALE the load is older than an eviction'})
  end
end

-- Notes that only the ledger may now have the writes through this version.
local function evict_through(version)
  if version > tonumber(redis.call('HGET', META, 'evicted')) then
    redis.call('HSET', META, 'evicted', digits(version))
  end
end

-- Whether an item's set is the size that its record says. One that is not is treated as cold.
local function is_intact(key, count, keys, missing)
  if keys == TOGGLE then
    return redis.pcall('SCARD', key) == count - missing
  end
  return redis.pcall('ZCARD', key) == keys
end

-- Whether a load read at this position should install the item: it is cold, or its set was
-- damaged and the ledger has its last change. A repair keeps loads off by a use that lies ahead.
local function needs_load(key, record, position)
  if not record then
    return true
  end
  local count, written, used, keys, missing = struct.unpack(RECORD, record)
  return written <= position and not is_intact(key, count, keys, missing) and used <= microseconds() / 1000
end

-- Drops the set of an item that is about to be installed.
local function make_way(key, record)
  if record then
    evict_through(select(2, struct.unpack(RECORD, record)))
  end
  redis.call('UNLINK', key)
end

-- How the sorted set of removals names a user who has left a partial set.
local function removal(key, user)
  return key .. '\n' .. user
end

-- Whether the user has left this partial set after a version that is not before `evicted`.
local function has_left(removals, key, user, version)
  return (tonumber(redis.call('ZSCORE', removals, removal(key, user))) or 0) > version
end

-- The roster's filter starts at this bit. `prints` has two numbers for each set ('I4I4').
local ROSTER_HEAD, roster_bits, roster_is_whole = 128, nil, nil

-- A set's two bits, or nil without a roster.
local function places(roster, prints, set)
  if not roster_bits then
    roster_bits = 8 * redis.call('STRLEN', roster) - ROSTER_HEAD
    roster_is_whole = redis.call('GETBIT', roster, 0) == 1
  end
  if roster_bits > 0 then
    local first, second = struct.unpack('<I4I4', prints, 8 * set - 7)
    return ROSTER_HEAD + first % roster_bits, ROSTER_HEAD + second % roster_bits
  end
end

-- Whether the item's count is certainly zero, whatever the ledger holds.
local function is_new(roster, prints, set)
  local first, second = places(roster, prints, set)
  return first and roster_is_whole
    and (redis.call('GETBIT', roster, digits(first)) == 0 or redis.call('GETBIT', roster, digits(second)) == 0)
end

-- Lists a tally under the time at which its next key expires, if it has any.
local function note_expiry(expiring, key)
  local first = redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  if first then
    redis.call('ZADD', expiring, first, key)
  else
    redis.call('ZREM', expiring, key)
  end
end

-- Tells every instance that the outbox is safe through a version.
local function announce(stream, version, safe)
  if version > safe then
    redis.call('HSET', META, 'safe', digits(version))
    redis.call('XADD', stream, 'MAXLEN', 1, digits(version) .. '-0', 'safe', 1)
  end
end

