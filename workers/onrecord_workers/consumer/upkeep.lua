#!lua
local queue, pending, roll = KEYS[1], KEYS[2], KEYS[3]
local group, worker, alive_seconds = ARGV[1], ARGV[2], tonumber(ARGV[3])

local now = tonumber(redis.call('TIME')[1])
redis.call('ZADD', roll, now, worker)
redis.call('ZREMRANGEBYSCORE', roll, '-inf', now - alive_seconds)

-- Deleting a consumer drops the messages that it holds, so only a dead one that holds none goes.
local consumers = redis.pcall('XINFO', 'CONSUMERS', queue, group)
for _, consumer in ipairs(consumers) do
  local name, held = consumer[2], consumer[4]
  if held == 0 and not redis.call('ZSCORE', roll, name) then redis.call('XGROUP', 'DELCONSUMER', queue, group, name) end
end

local requeued = 0
if redis.call('XLEN', queue) < redis.call('ZCARD', pending) then
  local queued = {}
  for _, message in ipairs(redis.call('XRANGE', queue, '-', '+')) do queued[message[2][2]] = true end
  for _, run in ipairs(redis.call('ZRANGE', pending, 0, -1)) do
    if not queued[run] then
      redis.call('XADD', queue, '*', 'run', run)
      requeued = requeued + 1
    end
  end
end
return requeued
