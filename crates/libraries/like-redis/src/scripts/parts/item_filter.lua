-- The Bloom filter of the items that have a count; see item_filter.rs. `fingerprints` is a string
-- with one fingerprint for each of ITEM_KEYS, and `n` is an item's place there.
--- @include parts/numbers

local filter_bits, filter_is_complete

-- The offsets of an item's two bits, or nil if there is no filter.
local function filter_offsets(fingerprints, n)
  local header_bits = 8 * FILTER_HEADER_BYTES
  if not filter_bits then
    filter_bits = 8 * redis.call('STRLEN', ITEM_FILTER_KEY) - header_bits
    filter_is_complete = redis.call('GETBIT', ITEM_FILTER_KEY, '0') == 1
  end
  if filter_bits > 0 then
    local first, second = struct.unpack(FINGERPRINT_FORMAT, fingerprints, FINGERPRINT_BYTES * (n - 1) + 1)
    return header_bits + first % filter_bits, header_bits + second % filter_bits
  end
end

-- Whether the filter proves that the item's count is zero, so that the ledger need not be asked.
local function is_known_empty(fingerprints, n)
  local first, second = filter_offsets(fingerprints, n)
  return first and filter_is_complete
    and (redis.call('GETBIT', ITEM_FILTER_KEY, digits(first)) == 0
      or redis.call('GETBIT', ITEM_FILTER_KEY, digits(second)) == 0)
end

local function add_to_item_filter(fingerprints, n)
  local first, second = filter_offsets(fingerprints, n)
  if first then
    redis.call('BITFIELD', ITEM_FILTER_KEY, 'SET', 'u1', digits(first), '1', 'SET', 'u1', digits(second), '1')
  end
end
