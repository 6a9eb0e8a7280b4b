-- A user who is removed from a partial set leaves a tombstone until the ledger has the removal.
-- Otherwise a load that read the ledger earlier would add them again. Its score is that version.

local function tombstone(key, user)
  return key .. '\n' .. user
end

local function was_removed_after(key, user, version)
  return (tonumber(redis.call('ZSCORE', TOMBSTONES_KEY, tombstone(key, user))) or 0) > version
end
