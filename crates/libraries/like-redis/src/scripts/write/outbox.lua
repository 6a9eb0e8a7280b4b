-- Gives each applied write the next version, and collects the batch's outcomes. Every write has one
-- outcome, applied or not. write/outcomes.rs reads them.

-- `values` has a code and then a count for each outcome.
local last_version, values, value_count = head, {}, 0

-- Logs a write that was applied and left the item with this count.
local function log_write(set, count, code)
  local version, size = last_version + 1, value_count + 2
  values[size - 1] = code or count == counts[set] and OUTCOME_UNCHANGED or OUTCOME_CHANGED
  values[size] = count
  counts[set], written[set], last_version, value_count = count, version, version, size
end

-- Records why a write was not applied. It gets no version.
local function skip_write(set, code)
  values[value_count + 1], values[value_count + 2] = code, counts[set] or 0
  value_count = value_count + 2
end

-- Appends the batch as one entry, unless no write was applied. Returns the packed outcomes.
local function append_to_outbox()
  local outcomes, values_per_call = '', 4000
  for first = 1, value_count, values_per_call do
    local last = math.min(first + values_per_call - 1, value_count)
    outcomes = outcomes .. struct.pack(string.rep(OUTCOME_FORMAT, (last - first + 1) / 2), unpack(values, first, last))
  end
  if last_version > head then
    local version = digits(last_version)
    call('XADD', OUTBOX_KEY, version .. '-0', 'writes', encoded_writes, 'outcomes', outcomes, 'at', digits(now))
    call('HSET', META_KEY, 'head', version)
  end
  return outcomes
end
