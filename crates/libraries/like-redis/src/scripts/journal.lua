-- Records that a job has started or ended. Its end replaces its start, which may name users.
-- KEYS: meta, started, ended.
-- ARGV: the job's id, its record, 1 if it has ended.
if ARGV[3] == '1' then
  redis.call('HDEL', KEYS[2], ARGV[1])
  redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
elseif redis.call('HEXISTS', KEYS[3], ARGV[1]) == 0 then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
end
