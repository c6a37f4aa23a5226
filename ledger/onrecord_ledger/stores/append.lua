-- Appends one batch, or nothing. A script that fails halfway is not rolled back, so every check comes first.
local chain, documents, topics, pending, queue = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local base = ARGV[1]
local any_position, first_seq, expected_marks, writes, small_blobs, staged_blobs = unpack(cmsgpack.unpack(ARGV[2]))

for key, kind in pairs({[chain] = 'stream', [documents] = 'hash', [topics] = 'zset', [pending] = 'zset', [queue] = 'stream'}) do
  local found = redis.call('TYPE', key).ok
  if found ~= 'none' and found ~= kind then
    return redis.error_reply('WRONGTYPE ' .. key .. ' is a ' .. found .. ', not a ' .. kind)
  end
end

if not any_position and (redis.call('HGET', documents, 'position') or '') ~= base then return 0 end
for _, mark in ipairs(expected_marks) do
  if (redis.call('HGET', mark[1], mark[2]) or '') ~= mark[3] then return 0 end
end
if first_seq > 0 and redis.call('XLEN', chain) ~= first_seq - 1 then
  local newest = redis.call('XREVRANGE', chain, '+', '-', 'COUNT', 1)[1]
  -- Nobody wrote first, so trying again would never end.
  if newest and newest[1] == (first_seq - 1) .. '-0' then return redis.error_reply('MISCOUNTED chain') end
  return 0
end

for index, key in ipairs(small_blobs) do table.insert(writes, {'SET', key, ARGV[2 + index]}) end
for _, key in ipairs(staged_blobs) do
  if redis.call('EXISTS', key) == 0 then return 0 end
  table.insert(writes, {'PERSIST', key})
end
for _, write in ipairs(writes) do
  if not redis.acl_check_cmd(unpack(write)) then
    return redis.error_reply('NOPERM this user may not ' .. write[1] .. ' ' .. write[2])
  end
end

for _, write in ipairs(writes) do redis.call(unpack(write)) end
return 1
