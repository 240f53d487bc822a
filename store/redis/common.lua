-- The start of every script. A script works on one shard, whose keys share a slot.
--
-- state   hash: "epoch" is the last one granted; a later Belay sets "format"
-- heads   hash by log: serial, length, created, updated, wake, status, label
-- leases  hash by log: epoch, expiry, verdict, the ID of the request
-- index   sorted set, in byte order, of the entries below
-- search  hash by log of what it can be searched by: serial, length, brief, text
--
-- A log's id is its kind and name. Fields are joined by NUL, which no text holds.
-- Times are Unix milliseconds. Serials, blocks and wake times have 16 digits, so
-- that they sort. A log's records are in a stream of its own, where each batch's
-- entry is numbered by the length that it brings the log to.
local state, heads, leases, index, searched = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]

local function join(...)
  return table.concat({...}, '\0')
end

-- Lua would write a large number with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local function parse_head(text)
  if not text then
    return nil
  end
  local head = {}
  head.serial, head.length, head.created, head.wake, head.status, head.label =
    string.match(text, '^(%d+)%z(%d+)%z(%d+)%z%d+%z(%d*)%z(%Z*)%z(%Z*)$')
  return head
end

-- A log's entry for searches counts only if it starts with this, as its head does.
local function stamp_of(head)
  return string.match(head or '', '^%d+%z%d+%z') or '\0'
end

-- The entries that start so list the matching logs by serial, which follows with
-- the name. An empty status or label matches all.
local function by_serial(kind, status, label)
  return join('s', kind, status, label, '')
end

-- The entries that start so go on with a block, the wake time, the serial and the
-- name. A block is 4,096 serials, so the newest logs that are due can be found
-- without reading those that are older or not due.
local function by_wake(kind)
  return join('w', kind, '')
end

local function block_of(serial)
  return string.format('%016.0f', math.floor(serial / 4096))
end

