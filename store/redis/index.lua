-- Stores entries. ARGV holds a log's id and its entry for each.
for i = 1, #ARGV, 2 do
  local stamp = stamp_of(redis.call('HGET', heads, ARGV[i]))
  if string.sub(ARGV[i + 1], 1, #stamp) == stamp then
    redis.call('HSET', searched, ARGV[i], ARGV[i + 1])
  end
end
return 0
