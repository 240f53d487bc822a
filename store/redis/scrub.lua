-- Removes some of the entries whose logs were deleted by a version of Belay that does not
-- know entries. Takes and returns the cursor of a scan.
local cursor, found = unpack(redis.call('HSCAN', searched, ARGV[1], 'COUNT', 256))
for i = 1, #found, 2 do
  if string.sub(redis.call('HGET', heads, found[i]) or '', 1, 16) ~= string.sub(found[i + 1], 1, 16) then
    redis.call('HDEL', searched, found[i])
  end
end
return cursor
