-- Redis's replication id, or false on a replica. It changes with every restart and promotion, and
-- also when Redis creates or frees its replication backlog.
local function primary_id()
  local info = redis.call('INFO', 'replication')
  return string.find(info, 'role:master', 1, true) ~= nil and string.match(info, 'master_replid:(%x+)')
end

-- Stops the script unless this primary opened the caller's epoch. Returns the named fields of the
-- meta hash as numbers.
local function require_epoch(...)
  local meta = redis.call('HMGET', META_KEY, 'epoch', 'primary', ...)
  if meta[1] ~= EPOCH or not meta[2] or meta[2] ~= primary_id() then
    error({err = ERROR_UNTRUSTED .. ' this Redis does not hold the epoch'})
  end
  for n = 3, #meta do
    meta[n] = tonumber(meta[n])
  end
  return unpack(meta, 3)
end
