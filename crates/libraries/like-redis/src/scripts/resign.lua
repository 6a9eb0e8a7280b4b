#!lua flags=allow-oom
-- Gives up the lease, if the instance holds it.
--- @keys lease
-- Arguments: the instance.
--- @include parts/lease

if lease_holder() == ARGV[1] then
  redis.call('DEL', LEASE_KEY)
end
