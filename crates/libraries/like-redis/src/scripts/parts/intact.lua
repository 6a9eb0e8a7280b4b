-- Returns the size of an item's set, or false if that is not the size that these fields of its record
-- give. The set is then damaged, and writes treat the item as cold.
local function intact_size(key, count, remembered, missing)
  if remembered == TOGGLE then
    return redis.pcall('SCARD', key) == count - missing and count - missing
  end
  return redis.pcall('ZCARD', key) == remembered and remembered
end
