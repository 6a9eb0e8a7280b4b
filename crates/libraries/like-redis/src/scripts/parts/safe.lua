--- @include parts/numbers

-- Tells every instance that it may acknowledge the writes through `version`.
local function announce_safe(version, already_safe)
  if version > already_safe then
    redis.call('HSET', META_KEY, 'safe', digits(version))
    redis.call('XADD', SAFE_KEY, 'MAXLEN', 1, digits(version) .. '-0', 'safe', 1)
  end
end
