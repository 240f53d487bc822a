-- Applies a group of writes. KEYS go on with each write's stream, and ARGV holds
-- the format, the term of a lease, and each write's fields. Returns the time, and
-- a verdict, the log's length and an epoch for each write.
--
-- Redis undoes nothing when a script fails, but only a script's first change can
-- be refused for lack of memory, and every check comes before any change.
if tonumber(redis.call('HGET', state, 'format') or 0) > tonumber(ARGV[1]) then
  return redis.error_reply('NEWERFORMAT the format has changed')
end

local clock = redis.call('TIME')
local micros = clock[1] * 1e6 + clock[2]
local now = math.floor(micros / 1000)
local expiry = digits(now + ARGV[2])

local function reindex(command, w, head)
  local function change(entry)
    if command == 'ZADD' then
      redis.call(command, index, 0, entry .. head.serial .. w.name)
    else
      redis.call(command, index, entry .. head.serial .. w.name)
    end
  end
  change(by_serial(w.kind, '', ''))
  change(by_serial(w.kind, head.status, ''))
  change(by_serial(w.kind, '', head.label))
  change(by_serial(w.kind, head.status, head.label))
  if head.wake ~= '' then
    change(by_wake(w.kind) .. block_of(head.serial) .. head.wake)
  end
end

local function is_repeat(w)
  local entry = redis.call('XRANGE', w.stream, digits(w.start + 1), '+', 'COUNT', 1)[1]
  return entry and entry[2][2] == w.start and entry[2][4] == w.id
end

local function extend(w, lease)
  redis.call('HSET', leases, w.log, join(lease.epoch, expiry, lease.verdict, lease.request))
end

local ops = {}

function ops.append(w, head, lease)
  local start, length = tonumber(w.start), head and tonumber(head.length) or 0
  if start >= 0 and start < length and is_repeat(w) then
    return 'done'
  elseif w.epoch ~= '0' and w.epoch ~= lease.epoch then
    return 'fenced'
  elseif start ~= length then
    return 'conflict'
  end

  redis.call('XADD', w.stream, w.stop .. '-0', 'start', w.start, 'id', w.id, 'records', w.records)
  if w.epoch ~= '0' then
    extend(w, lease)
  end
  w.serial = head and head.serial or w.serial
  redis.call('HSET', heads, w.log,
    join(w.serial, w.stop, head and head.created or digits(now), digits(now), w.wake, w.status, w.label))
  if w.entry ~= '' then
    redis.call('HSET', searched, w.log, join(w.serial, w.stop, w.entry))
  end
  if not head or head.status ~= w.status or head.label ~= w.label or head.wake ~= w.wake then
    if head then
      reindex('ZREM', w, head)
    end
    reindex('ZADD', w, w)
  end
  return 'done'
end

function ops.delete(w, head, lease)
  if w.epoch ~= lease.epoch then
    return 'fenced'
  elseif head and head.serial == w.serial then
    redis.call('UNLINK', w.stream)
    redis.call('HDEL', heads, w.log)
    redis.call('HDEL', searched, w.log)
    reindex('ZREM', w, head)
  end
  return 'done'
end

function ops.acquire(w, head, lease)
  if lease.request ~= w.id then
    if lease.epoch and (tonumber(lease.expiry) > now or w.lenient == '1') then
      return 'held'
    end
    lease.request, lease.verdict = w.id, lease.epoch and 'took over' or 'done'
    -- The clock keeps epochs rising even if Redis has lost its last writes.
    lease.epoch = digits(math.max(micros, (redis.call('HGET', state, 'epoch') or 0) + 1))
    redis.call('HSET', state, 'epoch', lease.epoch)
  end
  extend(w, lease)
  return lease.verdict, head and head.length, lease.epoch
end

function ops.renew(w, head, lease)
  if w.epoch ~= lease.epoch then
    return 'fenced'
  end
  extend(w, lease)
  return 'done', head and head.length
end

function ops.release(w, _, lease)
  if w.epoch == lease.epoch then
    redis.call('HDEL', leases, w.log)
  end
  return 'done'
end

local reply, width = {digits(micros)}, 14
for i = 0, #KEYS - 6 do
  local w, lease = {stream = KEYS[6 + i]}, {}
  w.op, w.kind, w.name, w.epoch, w.id, w.start, w.stop, w.records, w.status, w.label, w.wake, w.serial, w.lenient, w.entry =
    unpack(ARGV, 3 + i * width, 2 + (i + 1) * width)
  w.log = join(w.kind, w.name)
  lease.epoch, lease.expiry, lease.verdict, lease.request =
    string.match(redis.call('HGET', leases, w.log) or '', '^(%d+)%z(%d+)%z(%Z+)%z(%Z+)$')

  local verdict, length, epoch = ops[w.op](w, parse_head(redis.call('HGET', heads, w.log)), lease)
  table.insert(reply, verdict)
  table.insert(reply, length or '0')
  table.insert(reply, epoch or '0')
end
return reply
