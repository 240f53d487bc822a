package redis

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/journal"
)

// heldScript compares a lease's expiry with the clock of the node that has it. write.lua has the lease's fields.
var heldScript = redis.NewScript(`
local expiry = string.match(redis.call('HGET', KEYS[1], ARGV[1]) or '', '^%d+%z(%d+)%z')
local clock = redis.call('TIME')
return expiry and tonumber(expiry) > clock[1] * 1000 + clock[2] / 1000 and 1 or 0`)

func (s *server) Held(ctx context.Context, log journal.Log) (bool, error) {
	return heldScript.Run(ctx, s.client, []string{s.key(shardOf(log), "leases")}, logID(log)).Bool()
}
