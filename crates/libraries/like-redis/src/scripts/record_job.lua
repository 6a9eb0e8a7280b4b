#!lua flags=allow-oom
-- Records that a job has started or ended. The end replaces the start, which may name users.
--- @keys jobs_started jobs_ended
-- Arguments: the job's id, its record, and 1 if it has ended.

local id, record, has_ended = ARGV[1], ARGV[2], ARGV[3] == '1'
if has_ended then
  redis.call('HDEL', JOBS_STARTED_KEY, id)
  redis.call('HSET', JOBS_ENDED_KEY, id, record)
elseif redis.call('HEXISTS', JOBS_ENDED_KEY, id) == 0 then
  redis.call('HSET', JOBS_STARTED_KEY, id, record)
end
