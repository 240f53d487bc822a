-- Looks through the shard's logs from a serial down, until it has found enough or has
-- kept the server for long enough. Returns the serial to go on below, or '' at the end,
-- and then the name, the head and the brief of each hit.
local kind, status, label, before, lowest, limit = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6])
local terms = {unpack(ARGV, 7)}
local prefix, reply = by_serial(kind, status, label), {''}
local logs_left, bytes_left = 2048, 4 * 1024 * 1024

-- Returns the brief of a log that matches, '' if its entry is missing or outdated, or else nil.
local function judge(head, entry)
  local stamp = stamp_of(head)
  if not entry or string.sub(entry, 1, #stamp) ~= stamp then
    return ''
  end
  bytes_left = bytes_left - #entry
  local brief_end = string.find(entry, '\0', #stamp + 1, true)
  for i = 1, #terms do
    if not string.find(entry, terms[i], brief_end, true) then
      return nil
    end
  end
  return string.sub(entry, #stamp + 1, brief_end - 1)
end

while logs_left > 0 and bytes_left > 0 do
  local listed = redis.call('ZREVRANGEBYLEX', index, '(' .. prefix .. before, '[' .. prefix .. lowest, 'LIMIT', 0, 64)
  if #listed == 0 then
    return reply
  end
  local logs = {}
  for i = 1, #listed do
    logs[i] = kind .. '\0' .. string.sub(listed[i], #prefix + 17)
  end
  local their_heads, their_entries = redis.call('HMGET', heads, unpack(logs)), redis.call('HMGET', searched, unpack(logs))
  for i = 1, #logs do
    local brief = judge(their_heads[i], their_entries[i])
    if brief then
      table.insert(reply, string.sub(logs[i], #kind + 2))
      table.insert(reply, their_heads[i] or '')
      table.insert(reply, brief)
      if #reply > 3 * limit then
        return reply
      end
    end
  end
  before, logs_left = string.sub(listed[#listed], #prefix + 1, #prefix + 16), logs_left - #listed
end
reply[1] = before
return reply
