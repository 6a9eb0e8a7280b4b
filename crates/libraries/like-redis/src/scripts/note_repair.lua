#!lua flags=allow-oom
-- Tells every instance that counts and sets may have changed other than through the outbox.
--- @keys item_filter
--- @include parts/epoch

require_epoch()
redis.call('HINCRBY', META_KEY, 'mended', 1)
redis.call('UNLINK', ITEM_FILTER_KEY)
