#!lua
-- Replaces the item filter with an empty one that is not yet complete.
--- @keys item_filter
-- Arguments: the filter's header, and its size in bytes without the header.
-- Returns the head of the outbox.
--- @include parts/epoch

local header, size = ARGV[1], tonumber(ARGV[2])
local head = require_epoch('head')
redis.call('UNLINK', ITEM_FILTER_KEY)
redis.call('SETBIT', ITEM_FILTER_KEY, 8 * (FILTER_HEADER_BYTES + size) - 1, 0)
redis.call('SETRANGE', ITEM_FILTER_KEY, 0, header)
return head
