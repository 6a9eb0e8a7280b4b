-- The instance that holds the lease and its priority, or nil. The priority is the first digit.
local function lease_holder()
  local lease = redis.call('GET', LEASE_KEY)
  if lease then
    return string.sub(lease, 2), string.sub(lease, 1, 1)
  end
end
