package gateway_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/journal"
)

type readCounter struct {
	journal.Store
	reads atomic.Int64
}

func (s *readCounter) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	if log.Kind == "run" { // A route's stated wait is also looked up, once a second.
		s.reads.Add(1)
	}
	return s.Store.Read(ctx, log, from)
}

func TestOpenScopesAreNotReadAgainForEachStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	store := &readCounter{Store: r.store}
	r.store, r.config.Program, r.ended = store, "another", make(chan struct{}, 2000)
	r.start()
	var scopes []*caller
	for n := range 300 {
		other := *r
		other.url = strings.TrimSuffix(r.url, "r1") + fmt.Sprint("job-", n)
		scopes = append(scopes, other.scope())
	}
	charge := new(till).function(belay.Write, nil)
	for n := range 2 {
		store.reads.Store(0)
		for _, l := range scopes {
			l.step(charge, bill(n))
		}
	}
	r.equal("the reads", store.reads.Load(), int64(0))
}
