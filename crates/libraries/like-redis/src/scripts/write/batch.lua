-- The arguments and the partition's state, which every part of the write script reads.
--- @include parts/epoch parts/numbers

local call = redis.call
local batch, encoded_writes, fingerprints, named_users = cmsgpack.unpack(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
local decided_at, first_search_key, extras = ARGV[5], 6, batch.extras

local head, applied, degraded, evicted, trimmed, blocked_users, erased_users =
  require_epoch('head', 'applied', 'degraded', 'evicted', 'trimmed', 'barred', 'erased')
local now = microseconds()
local now_ms = math.floor(now / 1000)
