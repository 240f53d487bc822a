package test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/journal"
)

// stalling is a store whose leases can be made to lapse, as those of a stopped process do.
type stalling struct {
	journal.Store
	// woken ends the stall. If inCommit is set, the first intent's commit returns only then.
	woken    chan struct{}
	inCommit bool
	once     sync.Once

	mu     sync.Mutex
	leases map[journal.Log]journal.Lease
	lapsed map[journal.Log]bool
}

func (r *rig) stalling() *stalling {
	s := &stalling{Store: r.store, woken: make(chan struct{}), leases: map[journal.Log]journal.Lease{}, lapsed: map[journal.Log]bool{}}
	r.store = s
	r.restart()
	return s
}

func (s *stalling) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lease, err := s.Store.Acquire(ctx, log)
	if err == nil {
		lease.Lapsed, s.lapsed[log], s.leases[log] = s.lapsed[log], false, lease
	}
	return lease, err
}

func (s *stalling) Append(ctx context.Context, batch journal.Batch) error {
	err := s.Store.Append(ctx, batch)
	first := false
	if s.inCommit && strings.Contains(string(slices.Concat(batch.Records...)), `"intent"`) {
		s.once.Do(func() { first = true })
	}
	if first {
		<-s.woken
	}
	return err
}

// lapse lets ten seconds pass, and takes every lease from its owner.
func (s *stalling) lapse(ctx context.Context) {
	time.Sleep(10 * time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	for log, lease := range s.leases {
		_ = s.Release(ctx, lease)
		s.lapsed[log] = true
	}
}

// tool returns a write whose first call stalls after Belay's last check. Like any client of a
// service, it then sends nothing if its deadline has passed.
func (s *stalling) tool(pay *service, effect belay.Effect, timeout time.Duration) *belay.Tool {
	var once sync.Once
	tool := belay.NewTool("charge", "", effect, func(ctx context.Context, in args) (string, error) {
		first := false
		if once.Do(func() { first = true }); first {
			select {
			case <-s.woken:
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}
		return pay.serve(ctx, in)
	})
	tool.Timeout = timeout
	return tool
}

func TestAnOwnerThatStalledWhileItsIntentCommittedSendsNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		store, pay := r.stalling(), new(service)
		store.inCommit = true
		agent := agentOf(turns(charge, done), with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.Timeout = time.Minute }))
		stalled := r.background(r.Context(), r.process(store), agent)
		store.lapse(r.Context())
		pause := r.pending(agent, belay.PendingUnknown)
		r.contains(pause.Reason, "may still be running")
		r.lacks(pause.Reason, "died")
		r.ok(r.ResolveNotRun(r.Context(), "r1", pause.Step, 0))

		resumed := r.background(r.Context(), r.Runtime, agent)
		close(store.woken)
		for _, wait := range []func() (*belay.Result, error){resumed, stalled} {
			result, err := wait()
			r.outcome(result, err, belay.StatusSucceeded)
		}
		r.equal("charges", pay.count(), 1)
	})
}

func TestAWriteIsNotSentAgainWhileAStalledOwnerStillCanSendIt(t *testing.T) {
	for name, wakes := range map[string]bool{"it wakes in time": true, "it wakes too late": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				store, pay := r.stalling(), new(service)
				agent := agentOf(turns(charge, done), store.tool(pay, belay.Write, time.Minute))
				stalled := r.background(r.Context(), r.process(store), agent)
				store.lapse(r.Context())
				r.ok(r.ResolveNotRun(r.Context(), "r1", r.pending(agent, belay.PendingUnknown).Step, 0))

				resumed := r.background(r.Context(), r.Runtime, agent)
				time.Sleep(45 * time.Second)
				r.equal("charges before the deadline", pay.count(), 0)
				if wakes {
					close(store.woken)
				}
				result, err := resumed()
				if _, _ = stalled(); !wakes && result.Status == belay.StatusPaused {
					// The stalled owner has reported a timeout, and that is a new doubt.
					r.ok(r.ResolveNotRun(r.Context(), "r1", "1.0", 0))
					result, err = r.Runtime.Run(r.Context(), agent, r.in)
				}
				r.outcome(result, err, belay.StatusSucceeded)
				r.equal("charges", pay.count(), 1)
			})
		})
	}
}

func TestALongWaitForAStalledOwnerPausesTheRun(t *testing.T) {
	scenario(t, func(r *rig) {
		store, pay, began := r.stalling(), new(service), time.Now()
		agent := agentOf(turns(charge, done), store.tool(pay, belay.Write, time.Hour))
		stalled := r.background(r.Context(), r.process(store), agent)
		store.lapse(r.Context())
		r.ok(r.ResolveNotRun(r.Context(), "r1", r.pending(agent, belay.PendingUnknown).Step, 0))
		r.restart()
		r.equal("the wait outlasts the deadline", r.pending(agent, belay.PendingWaiting).Until.After(began.Add(time.Hour)), true)

		close(store.woken)
		result, err := stalled()
		r.outcome(result, err, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
	})
}

func TestAKeyedWriteNeedNotWaitForAStalledOwner(t *testing.T) {
	scenario(t, func(r *rig) {
		store, pay := r.stalling(), new(service)
		agent := agentOf(turns(charge, done), store.tool(pay, belay.Keyed, time.Hour))
		stalled := r.background(r.Context(), r.process(store), agent)
		store.lapse(r.Context())
		r.run(agent, belay.StatusSucceeded)
		close(store.woken)
		_, _ = stalled()
		r.equal("calls, keys", []int{pay.count(), pay.distinctKeys()}, []int{2, 1})
	})
}

func TestAnotherRunDoesNotTakeAOnceByValueThatAStalledOwnerStillCanSend(t *testing.T) {
	for name, wakes := range map[string]bool{"it wakes in time": true, "it never wakes": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				store, pay := r.stalling(), new(service)
				tool := store.tool(pay, belay.Write, time.Minute)
				tool.OnceBy = []string{"invoice"}
				agent := agentOf(turns(charge, done), tool)
				// A process that never wakes reports nothing either. Its fifth append would be that report.
				view := journal.Store(store)
				if !wakes {
					view = crashes[0](store, 5)
				}
				stalled := r.background(r.Context(), r.process(view), agent)
				store.lapse(r.Context())
				r.ok(r.Cancel(r.Context(), "r1"))
				r.ok(r.ResolveNotRun(r.Context(), "r1", "1.0", 0))

				r.in.RunID = "r2"
				pause := r.pending(agent, belay.PendingWaiting)
				if wakes {
					close(store.woken)
				}
				_, _ = stalled()
				time.Sleep(time.Until(pause.Until))
				r.run(agent, belay.StatusSucceeded)
				r.equal("charges", pay.count(), 1)
			})
		})
	}
}
