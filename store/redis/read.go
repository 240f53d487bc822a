package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

func (s *server) Page(ctx context.Context, log journal.Log, from int) (storekit.Page, error) {
	keys := append(s.shardKeys(shardOf(log)), s.streamKey(log))
	fields, err := pageScript.Run(ctx, s.client, keys, logID(log), from, storekit.PageBatches, storekit.PageBytes).StringSlice()
	if err != nil || len(fields) < 2 {
		return storekit.Page{}, err
	}
	page := storekit.Page{Serial: number(fields[0]), Length: int(number(fields[1]))}
	for rest := fields[2:]; len(rest) >= 3; rest = rest[3:] {
		page.Batches = append(page.Batches, storekit.Batch{Start: int(number(rest[0])), Stop: int(number(rest[1])), Packed: []byte(rest[2])})
	}
	return page, nil
}

func (s *server) Head(ctx context.Context, log journal.Log) (journal.Head, error) {
	text, err := s.client.HGet(ctx, s.key(shardOf(log), "heads"), logID(log)).Result()
	if errors.Is(err, redis.Nil) {
		return journal.Head{}, nil
	} else if err != nil {
		return journal.Head{}, err
	}
	return parseHead(log, text)
}

func (s *server) AnyExists(ctx context.Context, logs []journal.Log) (bool, error) {
	pipeline := s.client.Pipeline()
	replies := lists.Map(logs, func(log journal.Log) *redis.BoolCmd {
		return pipeline.HExists(ctx, s.key(shardOf(log), "heads"), logID(log))
	})
	_, err := pipeline.Exec(ctx)
	return slices.ContainsFunc(replies, (*redis.BoolCmd).Val), err
}

func (s *server) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	limit := storekit.Limit(query)
	args := []any{query.Kind, query.Status, query.Label, sortableTime(query.DueBy), sortable(cmp.Or(query.Before, maxNumber)), limit}
	calls := make([]call, shards)
	for shard := range calls {
		calls[shard] = call{keys: s.shardKeys(shard), args: args}
	}

	var heads []journal.Head
	for _, reply := range s.run(ctx, listScript, calls...) {
		fields, err := reply.StringSlice()
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(fields, 2) {
			head, err := parseHead(journal.Log{Kind: query.Kind, Name: pair[0]}, pair[1])
			if err != nil {
				return nil, err
			}
			heads = append(heads, head)
		}
	}
	slices.SortFunc(heads, func(a, b journal.Head) int { return cmp.Compare(b.Serial, a.Serial) })
	return heads[:min(limit, len(heads))], nil
}

func parseHead(log journal.Log, text string) (journal.Head, error) {
	fields := strings.Split(text, "\x00")
	if len(fields) != 7 {
		return journal.Head{}, storekit.Unusable(storekit.Damaged(fmt.Errorf("the head of %s %q is damaged; restore the store from a backup", log.Kind, log.Name)))
	}
	head := journal.Head{
		Log:     log,
		Serial:  number(fields[0]),
		Length:  int(number(fields[1])),
		Created: time.UnixMilli(number(fields[2])),
		Updated: time.UnixMilli(number(fields[3])),
		Summary: journal.Summary{Status: fields[5], Label: fields[6]},
	}
	if fields[4] != "" {
		head.Wake = time.UnixMilli(number(fields[4]) - wakeOffset)
	}
	return head, nil
}

// heldScript compares a lease's expiry with the clock of the node that has it. write.lua has the lease's fields.
var heldScript = redis.NewScript(`
local expiry = string.match(redis.call('HGET', KEYS[1], ARGV[1]) or '', '^%d+%z(%d+)%z')
local clock = redis.call('TIME')
return expiry and tonumber(expiry) > clock[1] * 1000 + clock[2] / 1000 and 1 or 0`)

func (s *server) Held(ctx context.Context, log journal.Log) (bool, error) {
	return heldScript.Run(ctx, s.client, []string{s.key(shardOf(log), "leases")}, logID(log)).Bool()
}
