-- Every item that is not cold has a record. `ItemRecord` in record.rs explains the fields.
--- @include parts/intact

local function read_record(key, packed)
  local count, written, used, remembered, missing = struct.unpack(RECORD_FORMAT, packed)
  return {key = key, count = count, written = written, used = used, remembered = remembered, missing = missing}
end

-- The record of each of these sets, or false for one that has none.
local function get_records(keys)
  local records = redis.call('HMGET', RECORDS_KEY, unpack(keys))
  for n = 1, #keys do
    records[n] = records[n] and read_record(keys[n], records[n])
  end
  return records
end

local function save_records(records)
  local fields = {}
  for n = 1, #records do
    local r = records[n]
    fields[2 * n - 1] = r.key
    fields[2 * n] = struct.pack(RECORD_FORMAT, r.count, r.written, r.used, r.remembered, r.missing)
  end
  if #records > 0 then
    redis.call('HSET', RECORDS_KEY, unpack(fields))
  end
end

local function is_intact(record)
  return intact_size(record.key, record.count, record.remembered, record.missing) ~= false
end
