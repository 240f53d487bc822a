-- Reads a page of the stream KEYS[6]. Returns nothing for a missing log, or else
-- its serial and length, and the start, stop and records of each batch.
local log, from, batches, bytes = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local head = parse_head(redis.call('HGET', heads, log))
if not head then
  return {}
end

local reply = {head.serial, head.length}
while from < tonumber(head.length) do
  local entries = redis.call('XRANGE', KEYS[6], digits(from + 1), '+', 'COUNT', 32)
  if #entries == 0 then
    break
  end
  for _, entry in ipairs(entries) do
    local start, stop, records = entry[2][2], string.match(entry[1], '^%d+'), entry[2][6]
    table.insert(reply, start)
    table.insert(reply, stop)
    table.insert(reply, records)
    from, batches, bytes = tonumber(stop), batches - 1, bytes - #records
    if batches == 0 or bytes <= 0 then
      return reply
    end
  end
end
return reply
