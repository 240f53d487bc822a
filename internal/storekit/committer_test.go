package storekit

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

// rig is a committer whose commits last until the test ends them.
type rig struct {
	*Committer[int]
	t       *testing.T
	groups  chan []int
	results chan error
}

func inBubble(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t: t, groups: make(chan []int, 1), results: make(chan error)}
		r.Committer = NewCommitter(func(group []int) error {
			r.groups <- group
			return <-r.results
		})
		test(r)
	})
}

func (r rig) start(ctx context.Context, write int) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- r.Commit(ctx, write) }()
	synctest.Wait()
	return outcome
}

// finish ends the commit in progress, which must be of the wanted group.
func (r rig) finish(result error, want ...int) {
	r.t.Helper()
	if got := <-r.groups; !slices.Equal(got, want) {
		r.t.Errorf("committed %v, want %v", got, want)
	}
	r.results <- result
	synctest.Wait()
}

func (r rig) wantOutcome(outcome <-chan error, want error) {
	r.t.Helper()
	if err := <-outcome; !errors.Is(err, want) {
		r.t.Errorf("Commit gave %v, want %v", err, want)
	}
}

func TestWritesThatWaitShareACommit(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r rig) {
		ctx, full := r.t.Context(), errors.New("full")
		first := r.start(ctx, 1)
		if len(r.groups) == 0 {
			r.t.Fatal("a lone write was kept waiting")
		}
		second, third := r.start(ctx, 2), r.start(ctx, 3)
		r.finish(nil, 1)
		r.wantOutcome(first, nil)
		r.finish(full, 2, 3)
		r.wantOutcome(second, full)
		r.wantOutcome(third, full)
	})
}

func TestOnlyAQueuedWriteCanBeCancelled(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r rig) {
		ctx, cancel := context.WithCancel(r.t.Context())
		r.start(ctx, 1)
		committing := r.start(ctx, 2)
		r.finish(nil, 1)
		queued := r.start(ctx, 3)
		r.start(r.t.Context(), 4)

		cancel()
		r.wantOutcome(queued, context.Canceled)
		r.finish(nil, 2)
		r.wantOutcome(committing, nil)
		r.finish(nil, 4)
	})
}

func TestWritesLeaveTheirGroupInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, withdrawn := range [][]int{{0, 2}, {3, 0, 1}, {1, 3, 2, 0}} {
		inBubble(t, func(r rig) {
			r.start(r.t.Context(), -1)
			var cancels []context.CancelFunc
			var outcomes []<-chan error
			for write := range 4 {
				ctx, cancel := context.WithCancel(r.t.Context())
				cancels, outcomes = append(cancels, cancel), append(outcomes, r.start(ctx, write))
			}
			for _, write := range withdrawn {
				cancels[write]()
				r.wantOutcome(outcomes[write], context.Canceled)
			}
			r.finish(nil, -1)
			if left := slices.DeleteFunc([]int{0, 1, 2, 3}, func(write int) bool { return slices.Contains(withdrawn, write) }); len(left) > 0 {
				r.finish(nil, left...)
			}
			r.Close() // It would wait for the commit of an empty group.
		})
	}
}

func TestAGroupIsBounded(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r rig) {
		for range 1 + maxGroup + 1 {
			r.start(r.t.Context(), 0)
		}
		for _, size := range []int{1, maxGroup, 1} {
			r.finish(nil, make([]int, size)...)
		}
	})
}

func TestCloseWaitsForAcceptedWrites(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r rig) {
		r.start(r.t.Context(), 1)
		queued := r.start(r.t.Context(), 2)
		closed := make(chan error, 1)
		go func() {
			r.Close()
			closed <- nil
		}()
		synctest.Wait()
		r.wantOutcome(r.start(r.t.Context(), 3), ErrClosed)

		r.finish(nil, 1)
		if len(closed) > 0 {
			r.t.Error("Close returned during a commit")
		}
		r.finish(nil, 2)
		r.wantOutcome(queued, nil)
		r.wantOutcome(closed, nil)
	})
}
