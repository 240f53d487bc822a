package redis

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

var (
	//go:embed search.lua
	searchSource string
	//go:embed index.lua
	indexSource string
	//go:embed scrub.lua
	scrubSource string

	searchScript = redis.NewScript(commonSource + searchSource)
	indexScript  = redis.NewScript(commonSource + indexSource)
	scrubScript  = redis.NewScript(commonSource + scrubSource)
)

// Search makes many short calls, since Redis serves nobody else during one.
func (s *server) Search(ctx context.Context, query journal.Query, terms []string) ([]journal.Hit, error) {
	if !query.DueBy.IsZero() { // Few logs are due, and they have an index of their own.
		heads, err := s.List(ctx, query)
		return storekit.Unindexed(heads), err
	}
	limit := storekit.Limit(query)
	var hits []journal.Hit
	for shard := range shards {
		for before := sortable(cmp.Or(query.Before, maxNumber)); before != ""; {
			// Once the page is full, only a newer log can get onto it.
			after := int64(0)
			if len(hits) == limit {
				after = hits[limit-1].Head.Serial
			}
			args := []any{query.Kind, query.Status, query.Label, before, sortable(after + 1), limit}
			for _, term := range terms {
				args = append(args, term)
			}
			fields, err := searchScript.Run(ctx, s.client, s.shardKeys(shard), args...).StringSlice()
			if err != nil {
				return nil, err
			}
			for hit := range slices.Chunk(fields[1:], 3) {
				head, err := parseHead(journal.Log{Kind: query.Kind, Name: hit[0]}, hit[1])
				if err != nil {
					return nil, err
				}
				hits = append(hits, journal.Hit{Head: head, Brief: hit[2]})
			}
			slices.SortFunc(hits, func(a, b journal.Hit) int { return cmp.Compare(b.Head.Serial, a.Head.Serial) })
			before, hits = fields[0], hits[:min(limit, len(hits))]
		}
	}
	return hits, nil
}

func (s *server) Index(ctx context.Context, logs []journal.Indexed) (err error) {
	var byShard [shards][]any
	for _, log := range logs {
		head, shard := log.Head, shardOf(log.Head.Log)
		byShard[shard] = append(byShard[shard], logID(head.Log), sortable(head.Serial)+"\x00"+strconv.Itoa(head.Length)+"\x00"+packEntry(&log.Entry))
	}
	var calls []call
	for shard, args := range byShard {
		if len(args) > 0 {
			calls = append(calls, call{keys: s.shardKeys(shard), args: args})
		}
	}
	for _, reply := range s.run(ctx, indexScript, calls...) {
		err = cmp.Or(err, reply.Err())
	}
	return err
}

// packEntry returns what follows the stamp of a stored entry, or "" if there is none.
func packEntry(entry *journal.Entry) string {
	if entry == nil {
		return ""
	}
	return entry.Brief + "\x00" + entry.Text
}

// Scrub removes the entries that an earlier version has left behind. Deleted text stays in the
// server's append-only file and snapshots until the server rewrites them.
func (s *server) Scrub(ctx context.Context) (err error) {
	for shard := range shards {
		for cursor, first := "0", true; first || cursor != "0"; first = false {
			if cursor, err = scrubScript.Run(ctx, s.client, s.shardKeys(shard), cursor).Text(); err != nil {
				return err
			}
		}
	}
	return nil
}
