-- The usual sliding log: a sorted set with a member for each request, scored by its time.
-- KEYS: the log. ARGV: limit, now and period in milliseconds, a member that is unique.
-- Returns 1 if the request is admitted, and otherwise 0.
local log, limit, now, period, member = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]

redis.call('ZREMRANGEBYSCORE', log, 0, now - period)
if redis.call('ZCARD', log) >= tonumber(limit) then
  return 0
end
redis.call('ZADD', log, now, member)
redis.call('PEXPIRE', log, period)
return 1
