#!lua flags=no-writes
-- The best photos that are in every sorted set of KEYS, walking the first. ARGV: how many to find, how many to try,
-- and optionally the start of the vector sets' names and the most crops that a photo has there. With those, the
-- answer is the elements and their vectors in one string of signed bytes.
local wanted, effort, set, crops = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local found, start, page = {}, 0, math.min(wanted, 1000)

while #found < wanted and start < effort do
  local ids = redis.call('ZREVRANGE', KEYS[1], start, start + page - 1)
  local last = #ids < page
  for other = 2, #KEYS do
    if #ids == 0 then break end
    local scores, kept = redis.call('ZMSCORE', KEYS[other], unpack(ids)), {}
    for at, id in ipairs(ids) do
      if scores[at] then kept[#kept + 1] = id end
    end
    ids = kept
  end
  for at = 1, math.min(#ids, wanted - #found) do found[#found + 1] = ids[at] end
  if last then break end
  start, page = start + page, 1000
end
if not set then return found end

local elements, vectors = {}, {}
for _, id in ipairs(found) do
  for number = 0, math.max(crops, 1) - 1 do
    local element = crops > 0 and string.format('%02d', number) .. id or id
    local raw = redis.call('VEMB', set .. ':graph', element, 'RAW')
      or redis.call('VEMB', set .. (redis.call('HGET', set .. ':crowd-of', element) or ''), element, 'RAW')
    if not raw then break end
    elements[#elements + 1], vectors[#vectors + 1] = element, raw[2]
  end
end
return {elements, table.concat(vectors)}
