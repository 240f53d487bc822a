package redis

import (
	"context"
	_ "embed"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/journal"
)

// shards is how many slots a store is spread over. Each has the indexes of its own
// logs, so that one script can change both, and a listing asks them all. The
// number is part of the format.
const shards = 16

var (
	//go:embed common.lua
	commonSource string
	//go:embed write.lua
	writeSource string
	//go:embed page.lua
	pageSource string
	//go:embed list.lua
	listSource string

	writeScript = redis.NewScript(commonSource + writeSource)
	pageScript  = redis.NewScript(commonSource + pageSource)
	listScript  = redis.NewScript(commonSource + listSource)
)

// storeKey names a hash with the store's format and its last serial.
func (s *server) storeKey() string { return s.prefix + ":store" }

func (s *server) key(shard int, name string) string {
	return s.prefix + ":{" + s.prefix + "/" + strconv.Itoa(shard) + "}:" + name
}

// shardKeys returns the keys that every script starts with; see common.lua.
func (s *server) shardKeys(shard int) []string {
	return []string{s.key(shard, "state"), s.key(shard, "heads"), s.key(shard, "leases"), s.key(shard, "index"), s.key(shard, "search")}
}

func (s *server) streamKey(log journal.Log) string {
	return s.key(shardOf(log), "log:"+strconv.Itoa(len(log.Kind))+":"+log.Kind+":"+log.Name)
}

func logID(log journal.Log) string { return log.Kind + "\x00" + log.Name }

func shardOf(log journal.Log) int { return int(crc32.ChecksumIEEE([]byte(logID(log))) % shards) }

const (
	// maxNumber is below 2⁵³, past which Lua's numbers lose digits.
	maxNumber = 9e15
	// wakeOffset makes any time from 30,000 years ago on a positive number.
	wakeOffset = 1e15
)

// sortable writes a number so that byte order is numerical order.
func sortable(n int64) string { return fmt.Sprintf("%016d", min(max(n, 0), maxNumber)) }

func sortableTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return sortable(min(t.UnixMilli(), maxNumber) + wakeOffset)
}

// call is one run of a script on one shard.
type call struct {
	keys []string
	args []any
}

// run makes the calls in one round trip to each server.
func (s *server) run(ctx context.Context, script *redis.Script, calls ...call) []*redis.Cmd {
	send := func(eval func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd) []*redis.Cmd {
		pipe, replies := s.client.Pipeline(), make([]*redis.Cmd, len(calls))
		for i, c := range calls {
			replies[i] = eval(ctx, pipe, c.keys, c.args...)
		}
		_, err := pipe.Exec(ctx)
		for _, reply := range replies {
			if reply.Err() == nil && reply.Val() == nil {
				reply.SetErr(err)
			}
		}
		return replies
	}
	replies := send(script.EvalSha)
	if slices.ContainsFunc(replies, func(reply *redis.Cmd) bool { return redis.HasErrorPrefix(reply.Err(), "NOSCRIPT") }) {
		return send(script.Eval) // A server has restarted. Every script is safe to repeat.
	}
	return replies
}

// number reads digits that a script has already matched as such.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}
