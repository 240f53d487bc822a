package step

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

func start(nonce string) *event.Event {
	return &event.Event{Type: event.Started, Start: &event.Start{Agent: "a", Door: event.Gateway, Nonce: nonce}}
}

// startEarly returns the log of a run that has started early, and a way to count its records.
func startEarly(t *testing.T) (log *Log, stored func() int) {
	t.Helper()
	shared := NewShared(journal.NewMemory(), breaker.Settings{Failures: 3, Cooldown: time.Second})
	held, err := lease.Try(t.Context(), shared.Store, LogOf("r"))
	if err == nil {
		t.Cleanup(held.Release)
		log, err = shared.Own(t.Context(), held, func(error) {})
	}
	if err == nil {
		shared.OnCommit = func(string, string, *event.Event) { log.Step("1") } // An observer may look at the run.
		err = log.CommitSoon(start("early"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return log, func() int {
		head, _ := shared.Store.Head(t.Context(), LogOf("r"))
		return head.Length
	}
}

func TestAnEarlyStartIsCommittedOnce(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*Log)
		want int
	}{
		"in time":             {func(*Log) { time.Sleep(earlyFor); synctest.Wait() }, 1},
		"with the next event": {func(log *Log) { _ = log.Commit(&event.Event{Type: event.Ticked}) }, 2},
		"on closing":          {func(log *Log) { log.Close() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log, stored := startEarly(t)
				before := stored()
				test.then(log)
				after := stored()
				time.Sleep(2 * earlyFor)
				if later := stored(); before != 0 || after != test.want || later != test.want {
					t.Errorf("the store has %d, %d and then %d records, want 0 and then %d", before, after, later, test.want)
				}
			})
		})
	}
}

func TestAnEarlyStartAddsNothingToARunThatCameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, stored := startEarly(t)
		importer, err := log.shared.Visit(t.Context(), "r")
		if err = errors.Join(err, importer.Commit(start("imported"))); err != nil {
			t.Fatal(err)
		}
		if err := log.Commit(&event.Event{Type: event.Ticked}); !errors.Is(err, journal.ErrConflict) {
			t.Errorf("got %v, want a conflict", err)
		}
		if log.Close() != nil || stored() != 1 {
			t.Errorf("the state is kept, or the store has %d records and not 1", stored())
		}
	})
}

func TestAGuestsAppendGoesBeforeEventsThatAreNotYetCommitted(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*Log) error
		want int
	}{
		"in time":             {func(*Log) error { time.Sleep(earlyFor); synctest.Wait(); return nil }, 3},
		"with the next event": {func(log *Log) error { return log.Commit(&event.Event{Type: event.Ticked}) }, 4},
		"before a check": {func(log *Log) error {
			if err := log.CommitIf(NotCancelled, &event.Event{Type: event.Ticked}); !errors.Is(err, ErrCancelled) {
				return errors.Join(errors.New("the check has not seen the guest's event"), err)
			}
			return nil
		}, 3},
		"on closing": {func(*Log) error { return nil }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log, _ := startEarly(t)
				time.Sleep(2 * earlyFor)
				err := log.CommitSoon(&event.Event{Type: event.Requested, Step: "1", Place: new(event.Place), Request: new(event.Request)})
				guest, visitErr := log.shared.Visit(t.Context(), "r")
				if err = errors.Join(err, visitErr, guest.Commit(&event.Event{Type: event.Cancelled}), test.then(log)); err != nil {
					t.Fatal(err)
				}
				kept := log.Close()
				stored, err := log.shared.Visit(t.Context(), "r")
				head, headErr := log.shared.Store.Head(t.Context(), LogOf("r"))
				if err = errors.Join(err, headErr); err != nil || head.Status != string(event.StatusCancelled) {
					t.Fatalf("the log is listed as %s, with the error %v", head.Status, err)
				}
				for _, run := range []*state.Run{kept, stored.run} {
					if run.Length != test.want || run.Status != event.StatusCancelled || run.Step("1").Asked != 2 {
						t.Errorf("the run is %s after %d events, and its request is event %d", run.Status, run.Length, run.Step("1").Asked)
					}
				}
			})
		})
	}
}

func TestTheLockHasOneHolderAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := newLock(), time.Now()
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				for range 3 {
					l.Lock()
					time.Sleep(time.Second)
					l.Unlock()
				}
			})
		}
		all.Wait()
		if took := time.Since(began); took != 15*time.Second || len(l.handOver) > 0 {
			t.Errorf("15 turns of a second took %v, and left %d hand-overs", took, len(l.handOver))
		}
	})
}

// slowStore takes a second over each append.
type slowStore struct{ journal.Store }

func (s slowStore) Append(ctx context.Context, batch journal.Batch) error {
	time.Sleep(time.Second)
	return s.Store.Append(ctx, batch)
}

func TestCommitsBeyondTheCapWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, began := NewShared(slowStore{journal.NewMemory()}, breaker.Settings{}), time.Now()
		var all sync.WaitGroup
		for n := range maxCommits + 1 {
			all.Go(func() {
				log := shared.newLog(state.New(strconv.Itoa(n)))
				refused := log.CommitIf(func(*state.Run) error { return ErrCancelled }, start("refused"))
				if err := log.Commit(start("n")); err != nil || !errors.Is(refused, ErrCancelled) {
					t.Errorf("got %v, and %v from the check", err, refused)
				}
			})
		}
		all.Wait()
		if took := time.Since(began); took != 2*time.Second || len(shared.commits) > 0 {
			t.Errorf("the commits took %v and not two rounds, and kept %d tokens", took, len(shared.commits))
		}
	})
}
