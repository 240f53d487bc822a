package metrics_test

import (
	"context"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

type countingStore struct {
	journal.Store
	reads int
}

func (s *countingStore) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	s.reads++
	return s.Store.Read(ctx, log, from)
}

func TestACancelledRunWithAWriteInDoubtWaitsForAPerson(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: journal.NewMemory()}
		other, p := start(t, store.Store), start(t, store)
		other.run("good", billing(other.tool(), belaytest.Script(done)), belay.StatusSucceeded)
		other.run("r", billing(other.tool(belaytest.LostReply), belaytest.Script(charge)), belay.StatusPaused)
		if err := other.Cancel(t.Context(), "r"); err != nil {
			t.Fatal(err)
		}
		for range 3 {
			time.Sleep(5 * time.Second)
			p.want("runs_paused", map[string]float64{"runs_paused billing person": 1})
		}
		if store.reads != 2 {
			t.Errorf("two runs took %d readings", store.reads)
		}
		if err := other.ResolveNotRun(t.Context(), "r", "1.0", 0); err != nil {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Second)
		p.want("runs_paused", map[string]float64{})
	})
}
