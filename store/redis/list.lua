-- Returns the name and the head of the shard's newest logs that match.
local kind, status, label, due, before, limit = unpack(ARGV)
limit = tonumber(limit)
local reply = {}

-- Adds a log if it matches, and reports whether the page is full.
local function consider(name)
  local text = redis.call('HGET', heads, join(kind, name))
  local head = due ~= '' and parse_head(text)
  if text and (not head or head.wake ~= '' and tonumber(head.wake) <= tonumber(due)
      and (status == '' or head.status == status) and (label == '' or head.label == label)) then
    table.insert(reply, name)
    table.insert(reply, text)
  end
  return #reply >= 2 * limit
end

-- Walks back from the newest log, and reports false if that takes over budget steps.
local function walk(budget)
  local prefix = by_serial(kind, status, label)
  local last = prefix .. before
  while budget > 0 do
    local entries = redis.call('ZREVRANGEBYLEX', index, '(' .. last, '[' .. prefix, 'LIMIT', 0, math.min(limit, 256))
    if #entries == 0 then
      return true
    end
    for _, entry in ipairs(entries) do
      if consider(string.sub(entry, #prefix + 17)) then
        return true
      end
    end
    last, budget = entries[#entries], budget - #entries
  end
  return false
end

if due == '' then
  walk(math.huge)
  return reply
end

-- Where many logs are due, a short walk fills the page. Where few are, it is
-- quicker to take them all and sort them.
local prefix = by_wake(kind)
local first, last = '[' .. prefix, '(' .. prefix .. due .. ':' -- The colon sorts after every digit.
if walk(math.floor(redis.call('ZLEXCOUNT', index, first, last) / 8 / limit) * limit) then
  return reply
end
local serials, entries = {}, {}
for _, entry in ipairs(redis.call('ZRANGEBYLEX', index, first, last)) do
  local serial = tonumber(string.sub(entry, #prefix + 17, #prefix + 32))
  if serial < tonumber(before) then
    serials[#serials + 1], entries[serial] = serial, entry
  end
end
table.sort(serials)
reply = {}
for i = #serials, 1, -1 do
  if consider(string.sub(entries[serials[i]], #prefix + 33)) then
    break
  end
end
return reply
