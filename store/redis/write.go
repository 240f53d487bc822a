package redis

import (
	"context"
	"time"

	"github.com/belay/belay/internal/storekit"
)

func (s *server) Apply(ctx context.Context, writes []*storekit.Write) error {
	if err := s.assignSerials(ctx, writes); err != nil {
		return err
	}
	var byShard [shards][]*storekit.Write
	for _, w := range writes {
		shard := shardOf(w.Log)
		byShard[shard] = append(byShard[shard], w)
	}
	var groups [][]*storekit.Write
	var calls []call
	for shard, group := range byShard {
		if len(group) > 0 {
			groups, calls = append(groups, group), append(calls, s.writeCall(shard, group))
		}
	}

	// A node that is down fails only the writes to its own shards.
	for i, reply := range s.run(ctx, writeScript, calls...) {
		fields, err := reply.StringSlice()
		for j, w := range groups[i] {
			if w.Outcome.Err = err; err == nil {
				w.Outcome = storekit.Outcome{
					Now:     time.UnixMicro(number(fields[0])),
					Verdict: storekit.Verdict(fields[1+3*j]),
					Length:  int(number(fields[2+3*j])),
					Epoch:   number(fields[3+3*j]),
				}
			}
		}
	}
	return nil
}

// assignSerials numbers the appends that would create a log. The counter serves
// all shards, and so is in none of their scripts; a crash only leaves a gap.
func (s *server) assignSerials(ctx context.Context, writes []*storekit.Write) error {
	var creating []*storekit.Write
	for _, w := range writes {
		if w.Op == storekit.Append && w.Batch.Start == 0 {
			creating = append(creating, w)
		}
	}
	if len(creating) == 0 {
		return nil
	}
	last, err := s.client.HIncrBy(ctx, s.storeKey(), "serial", int64(len(creating))).Result()
	for i, w := range creating {
		w.Serial = last - int64(len(creating)-1-i)
	}
	return err
}

func (s *server) writeCall(shard int, writes []*storekit.Write) call {
	c := call{keys: s.shardKeys(shard), args: []any{format, storekit.Term.Milliseconds()}}
	for _, w := range writes {
		c.keys = append(c.keys, s.streamKey(w.Log))
		c.args = append(c.args, string(w.Op), w.Log.Kind, w.Log.Name, w.Epoch,
			w.Batch.ID, w.Batch.Start, w.Batch.Stop, w.Batch.Packed,
			w.Summary.Status, w.Summary.Label, sortableTime(w.Summary.Wake), sortable(w.Serial), w.Lenient, packEntry(w.Entry))
	}
	return c
}
