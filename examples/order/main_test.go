package main

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

const undone = "reserved the stock for A1\ncharged ch_A1\nrefunded ch_A1\nfreed the stock for A1\n"

func TestOnlyAnOrderThatCannotBeShippedIsRefunded(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		city, acts string
		err        error
	}{
		{"Atlantis", undone, belay.ErrCancelled},
		{"Lisbon", "reserved the stock for A1\ncharged ch_A1\nshipped A1 to Lisbon\n", nil},
	} {
		var acts strings.Builder
		store := journal.NewMemory()
		for range 2 {
			if _, err := fill(t.Context(), store, &services{&acts}, order{"A1", c.city}); !errors.Is(err, c.err) || acts.String() != c.acts {
				t.Fatalf("%s: got %v after:\n%s", c.city, err, &acts)
			}
		}
	}
}

// A crash leaves the order either undone, or paused on a call in doubt. No service acts twice.
func TestACrashAtAnyCommitRepeatsNothing(t *testing.T) {
	t.Parallel()
	for commits, crashed := 1, true; crashed; commits++ {
		synctest.Test(t, func(t *testing.T) {
			var acts strings.Builder
			store, s, o := journal.NewMemory(), &services{&acts}, order{"A1", "Atlantis"}
			_, err := fill(t.Context(), belaytest.CrashBefore(store, commits), s, o)
			crashed = errors.Is(err, belaytest.ErrCrashed)
			result, err := fill(t.Context(), store, s, o)
			if result == nil {
				t.Fatalf("commit %d: %v", commits, err)
			}
			inDoubt := len(result.Pending) == 1 && result.Pending[0].Kind == belay.PendingUnknown && strings.HasPrefix(undone, acts.String())
			if !inDoubt && (len(result.Undone) != 2 || acts.String() != undone) {
				t.Fatalf("commit %d: got %v after:\n%s", commits, err, &acts)
			}
		})
	}
}
