#!lua
-- Moves photos in and out of their cells. Each touches its own cell and one of each coarser size, so its cost depends
-- neither on where it is nor on how much is stored. keys.py describes the keys.
local root, kept, batch = ARGV[1], tonumber(ARGV[2]), cjson.decode(ARGV[3])
local LETTERS = '0123456789bcdefghjkmnpqrstuvwxyz'

-- A user arrives in a cell (step 1) or leaves it (-1). "areas" counts the user's occupied cells within each coarser
-- one, so that a user counts once at every size.
local function count_user(user, cell, step)
  for length = #cell, 1, -1 do
    local child, parent = cell:sub(1, length), cell:sub(1, length - 1)
    if tonumber(redis.call('ZINCRBY', root .. 'children:' .. parent, step, child)) == 0 then
      redis.call('ZREM', root .. 'children:' .. parent, child)
    end
    local occupied = redis.call('HINCRBY', root .. 'areas:' .. user, parent, step)
    if occupied == 0 then
      redis.call('HDEL', root .. 'areas:' .. user, parent)
    elseif step < 0 or occupied > 1 then
      return
    end
  end
  redis.call(step > 0 and 'SADD' or 'SREM', root .. 'users', user)
end

local function rate(user, cell, step)
  local frequency = redis.call('HINCRBY', root .. 'real:' .. user, cell, step)
  if frequency == 0 then redis.call('HDEL', root .. 'real:' .. user, cell) end
  if frequency == math.max(step, 0) then count_user(user, cell, step) end
end

local function show(cell, member, place)
  for length = #cell, 1, -1 do
    local best = root .. 'best:' .. cell:sub(1, length)
    redis.call('ZADD', best, place, member)
    local rank = redis.call('ZRANK', best, member)
    if length < #cell then redis.call('ZREMRANGEBYRANK', best, kept, -1) end
    if rank >= kept then return end
  end
end

-- The coarse cells whose best photos were full and have lost one. Each is filled once, however many it loses.
local short = {}

local function unshow(cell, member)
  for length = #cell, 1, -1 do
    local best = root .. 'best:' .. cell:sub(1, length)
    if redis.call('ZREM', best, member) == 0 then return end
    if length < #cell and redis.call('ZCARD', best) == kept - 1 then short[#short + 1] = best end
  end
end

local function fill(best)
  for letter in LETTERS:gmatch('.') do
    local top = redis.call('ZRANGE', best .. letter, 0, kept - 1, 'WITHSCORES')
    for i = 1, #top, 2 do top[i], top[i + 1] = top[i + 1], top[i] end
    if #top > 0 then
      redis.call('ZADD', best, unpack(top))
      redis.call('ZREMRANGEBYRANK', best, kept, -1)
    end
  end
end

for _, step in ipairs(batch.rate) do rate(unpack(step)) end
for _, step in ipairs(batch.unshow) do unshow(unpack(step)) end
table.sort(short, function(one, other) return #one > #other end)
for _, best in ipairs(short) do fill(best) end
for _, step in ipairs(batch.show) do show(unpack(step)) end
