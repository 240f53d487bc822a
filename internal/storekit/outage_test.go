package storekit

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/journal"
)

var (
	errRefused = errors.New("connection refused")
	errDenied  = errors.New("permission denied")
	someLog    = journal.Log{Kind: "run", Name: "a"}
	someBatch  = journal.Batch{Log: someLog, ID: "id", Records: [][]byte{nil}}
)

// scripted is a server for tests of timing, which real ones would make last minutes.
type scripted struct {
	Server
	apply func(context.Context, []*Write) error
}

func (s scripted) Apply(ctx context.Context, writes []*Write) error { return s.apply(ctx, writes) }
func (scripted) Diagnose(err error) (bool, error)                   { return !errors.Is(err, errDenied), err }
func (scripted) Close()                                             {}

func onScripted(t *testing.T, apply func(context.Context, []*Write) error, test func(*testing.T, *Remote)) {
	synctest.Test(t, func(t *testing.T) {
		store, err := Open(t.Context(), Address{}, scripted{apply: apply}, func(context.Context) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		test(t, store.(*Remote))
	})
}

// outages are the two ways in which a server is away.
var outages = map[string]func(context.Context, []*Write) error{
	"refusing": func(context.Context, []*Write) error { return errRefused },
	"silent": func(ctx context.Context, _ []*Write) error {
		<-ctx.Done()
		return ctx.Err()
	},
}

func wantAfter(t *testing.T, least, most time.Duration, call func() error, want ...error) {
	t.Helper()
	start := time.Now()
	err := call()
	if took := time.Since(start); took < least || took > most {
		t.Errorf("it took %v, want %v to %v", took, least, most)
	}
	for _, target := range want {
		if !errors.Is(err, target) {
			t.Errorf("got %v, want %v", err, target)
		}
	}
	for _, foreign := range []error{context.DeadlineExceeded, context.Canceled} {
		if len(want) == 1 && errors.Is(err, foreign) {
			t.Errorf("%v passes for an error of the caller's context", err)
		}
	}
}

func TestWaitingIsBounded(t *testing.T) {
	t.Parallel()
	for name, away := range outages {
		t.Run(name, func(t *testing.T) {
			onScripted(t, away, func(t *testing.T, r *Remote) {
				var announced atomic.Int32
				r.OnOutage(func(error) { announced.Add(1) })
				lease := journal.Lease{Log: someLog, Epoch: 1}
				ctx, cancel := context.WithCancel(t.Context())
				appending := func() error { return r.Append(ctx, someBatch) }

				wantAfter(t, patience, patience+11*time.Second, appending, journal.ErrUnavailable)
				if announced.Load() != 1 {
					t.Errorf("the outage was announced %d times", announced.Load())
				}
				wantAfter(t, 0, 5*time.Second, func() error { return r.Release(ctx, lease) }, journal.ErrUnavailable)
				wantAfter(t, 0, 5*time.Second, func() error { _, err := r.Renew(ctx, lease); return err }, journal.ErrUnavailable)

				time.AfterFunc(30*time.Second, cancel)
				wantAfter(t, 30*time.Second, 31*time.Second, appending, journal.ErrUnavailable, context.Canceled)

				ctx = context.Background()
				time.AfterFunc(30*time.Second, func() { _ = r.Close() })
				wantAfter(t, 30*time.Second, 31*time.Second, appending, journal.ErrUnavailable, ErrClosed)
			})
		})
	}
}

func TestOnlyAnOutageIsWaitedOut(t *testing.T) {
	t.Parallel()
	onScripted(t, func(context.Context, []*Write) error { return errDenied }, func(t *testing.T, r *Remote) {
		wantAfter(t, 0, 0, func() error { return r.Append(t.Context(), someBatch) }, errDenied)
	})
}

func TestOwnersGetTimeToRenewAfterAnOutage(t *testing.T) {
	t.Parallel()
	var back time.Time
	onScripted(t, func(_ context.Context, writes []*Write) error {
		if time.Now().Before(back) {
			return errRefused
		}
		writes[0].Outcome.Verdict = map[bool]Verdict{true: Held, false: TookOver}[writes[0].Lenient]
		return nil
	}, func(t *testing.T, r *Remote) {
		back = time.Now().Add(time.Minute)
		for _, pause := range []time.Duration{2 * time.Second, 3 * time.Second} {
			if _, err := r.Acquire(t.Context(), someLog); !errors.Is(err, journal.ErrHeld) {
				t.Errorf("%v after the outage: got %v", time.Since(back), err)
			}
			time.Sleep(pause)
		}
		if lease, err := r.Acquire(t.Context(), someLog); err != nil || !lease.Lapsed {
			t.Errorf("later: got %+v, %v", lease, err)
		}
	})
}

func TestRenewalsSpreadOverASecondShareCommits(t *testing.T) {
	t.Parallel()
	commits := 0
	onScripted(t, func(context.Context, []*Write) error { commits++; return nil }, func(t *testing.T, r *Remote) {
		var owners sync.WaitGroup
		for range 1000 {
			owners.Go(func() {
				if _, err := r.Renew(t.Context(), journal.Lease{Log: someLog}); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		if owners.Wait(); commits > 55 {
			t.Errorf("1000 renewals took %d commits", commits)
		}
	})
}

func TestAGroupIsSentInBoundedParts(t *testing.T) {
	t.Parallel()
	var parts []int
	onScripted(t, func(_ context.Context, writes []*Write) error {
		parts = append(parts, len(writes))
		return nil
	}, func(t *testing.T, r *Remote) {
		half := &Write{Batch: Batch{Packed: []byte(strings.Repeat("x", maxRequest/2))}}
		if err := r.commit([]*Write{half, half, half}); err != nil || len(parts) != 2 || parts[0] != 2 {
			t.Errorf("got parts of %v, %v", parts, err)
		}
	})
}
