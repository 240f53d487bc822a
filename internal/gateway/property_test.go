package gateway_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The property tests run generated programs behind two gateways. To run one seed again:
//
//	go test ./internal/gateway -run 'TestNoWriteRunsTwice/seed=1234$' -seeds 1235
var seeds = flag.Uint64("seeds", 60, "how many programs each property test generates")

func seedCount() uint64 {
	if testing.Short() {
		return min(*seeds, 10)
	}
	return *seeds
}

func forEachProgram(t *testing.T, test func(t *testing.T, p *program, seed uint64)) {
	t.Parallel()
	for seed := range seedCount() {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, drawProgram(rand.New(rand.NewPCG(seed, 0))), seed) })
		})
	}
}

func TestWithNoFaultAProgramBehavesAsItDoesWithoutAGateway(t *testing.T) {
	forEachProgram(t, func(t *testing.T, p *program, seed uint64) {
		without, with := newWorld(t, p, seed), newWorld(t, p, seed)
		without.direct = true
		for _, w := range []*world{without, with} {
			if err := w.start(1); err != nil {
				t.Fatal(err)
			}
			w.finish()
			// Workers that run at once have no order.
			slices.Sort(w.requests)
			slices.Sort(w.answers)
		}
		for what, diff := range map[string]string{"requests": cmp.Diff(without.requests, with.requests),
			"answers": cmp.Diff(without.answers, with.answers), "calls": cmp.Diff(without.calls, with.calls)} {
			if diff != "" {
				t.Errorf("the %s (-without +with):\n%s", what, diff)
			}
		}
	})
}

// The program itself checks each answer and call that it gets, and the provider each history.
func TestNoWriteRunsTwiceAndNoJobGetsAnothersAnswer(t *testing.T) {
	forEachProgram(t, func(t *testing.T, p *program, seed uint64) {
		w := newWorld(t, p, seed)
		w.faults, w.odds, w.reusesIDs = 1+w.rng.IntN(8), oneOf(w.rng, 8, 20, 50), w.rng.IntN(4) == 0
		w.runToTheEnd(1)
		// A scheduler may start even a program that has succeeded again.
		w.runToTheEnd(30)
	})
}

// runToTheEnd starts the program until it succeeds. Its starts are numbered from first.
func (w *world) runToTheEnd(first int) {
	for number := first; w.start(number) != nil; number++ {
		if number == first+28 {
			w.Fatal("the program never finishes")
		}
		time.Sleep(oneOf(w.rng, time.Second, time.Minute))
		w.settle()
	}
	w.finish()
}

// finish lets the gateways end their work, and wants each planned write to have run once.
func (w *world) finish() {
	time.Sleep(time.Hour)
	want := map[string]int{}
	for _, part := range w.program.Parts {
		for _, j := range part.Jobs {
			for _, key := range j.writes() {
				want[key] = 1
			}
		}
	}
	if diff := cmp.Diff(want, w.ledger); diff != "" {
		w.Fatalf("how often each write ran (-want +got):\n%s", diff)
	}
}
