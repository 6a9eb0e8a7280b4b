#!lua
-- Merges the ledger's items into the item filter, unless another builder has replaced it.
--- @keys item_filter
-- Item keys: a temporary key.
-- Arguments: a complete filter of the ledger's items, with its builder's token in the header.
--- @include parts/epoch

local temporary_key, filter = ITEM_KEYS[1], ARGV[1]
require_epoch()
local token = redis.call('GETRANGE', ITEM_FILTER_KEY, FILTER_TOKEN_OFFSET, FILTER_HEADER_BYTES - 1)
if token == string.sub(filter, FILTER_TOKEN_OFFSET + 1, FILTER_HEADER_BYTES) then
  redis.call('SET', temporary_key, filter)
  redis.call('BITOP', 'OR', ITEM_FILTER_KEY, ITEM_FILTER_KEY, temporary_key)
  redis.call('DEL', temporary_key)
end
