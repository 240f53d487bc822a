-- Returns the name and the head of each of the shard's newest logs that match.
local kind, status, label, due, before, limit = unpack(ARGV)
local reply = {}

local function head_of(name)
  return redis.call('HGET', heads, join(kind, name))
end

local function add(name, head)
  table.insert(reply, name)
  table.insert(reply, head)
end

if due == '' then
  local prefix = by_serial(kind, status, label)
  for _, entry in ipairs(redis.call('ZREVRANGEBYLEX', index, '(' .. prefix .. before, '[' .. prefix, 'LIMIT', 0, limit)) do
    local name = string.sub(entry, #prefix + 17)
    add(name, head_of(name))
  end
  return reply
end

local after_digits = ':'

-- Returns a block's logs that are due, newest first.
local function due_in(block)
  local logs = {}
  for _, entry in ipairs(redis.call('ZRANGEBYLEX', index, '[' .. block, '(' .. block .. due .. after_digits)) do
    local serial = tonumber(string.sub(entry, #block + 17, #block + 32))
    if serial < tonumber(before) then
      table.insert(logs, {serial = serial, name = string.sub(entry, #block + 33)})
    end
  end
  table.sort(logs, function(a, b) return a.serial > b.serial end)
  return logs
end

local prefix = by_wake(kind)
local block = prefix .. block_of(before) .. after_digits
while true do
  local entry = redis.call('ZREVRANGEBYLEX', index, '(' .. block, '[' .. prefix, 'LIMIT', 0, 1)[1]
  if not entry then
    return reply
  end
  block = string.sub(entry, 1, #prefix + 16)
  for _, log in ipairs(due_in(block)) do
    local text = head_of(log.name)
    local head = parse_head(text)
    if (status == '' or head.status == status) and (label == '' or head.label == label) then
      add(log.name, text)
      if #reply == 2 * limit then
        return reply
      end
    end
  end
end
