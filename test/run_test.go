package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// taking returns a service whose calls take this long, whatever their context says.
func taking(d time.Duration) *service {
	return &service{reply: func(context.Context, int, args) (string, error) {
		time.Sleep(d)
		return "rcpt-1", nil
	}}
}

func TestOnlyTheFailedStepIsRepeated(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := script(charge, down, down, done), new(service)
		result := r.run(agentOf(m, pay.tool("charge", belay.Write)), belay.StatusSucceeded)
		r.equal("output, charges, requests", []any{result.Output, pay.count(), len(m.Requests())}, []any{"done", 1, 4})
		r.equal("usage", result.Usage, model.Usage{InputTokens: 20, OutputTokens: 10})
	})
}

func TestAFinishedRunReturnsItsResult(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := script(charge, done), new(service)
		agent := agentOf(m, pay.tool("charge", belay.Write))
		first := r.run(agent, belay.StatusSucceeded)
		before := r.stored()
		r.restart()
		r.equal("result", r.run(agent, belay.StatusSucceeded), first)
		r.in.Prompt = ""
		r.equal("result without a prompt", r.run(agent, belay.StatusSucceeded), first)
		r.equal("charges, requests, journal", []any{pay.count(), len(m.Requests()), r.stored()}, []any{1, 2, before})
	})
}

func TestAnIDIsNotReusedForOtherWork(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(script(done))
		r.run(agent, belay.StatusSucceeded)
		other := *agent
		other.Name = "refunds"
		for _, c := range []struct {
			agent *belay.Agent
			in    belay.Input
			want  string
		}{
			{agent, belay.Input{RunID: "r1", Prompt: "Refund it."}, `"r1" was started with another prompt`},
			{agent, belay.Input{RunID: "r1", Prompt: r.in.Prompt, Media: []model.Media{{Type: "image/png"}}}, "another prompt"},
			{&other, r.in, `"r1" belongs to agent "billing"`},
			{agent, belay.Input{RunID: "r1", Session: "s"}, `not part of session "s"`},
			{agent, belay.Input{RunID: "r2"}, `no run "r2"`},
			{agent, belay.Input{}, "prompt is empty"},
			{agent, belay.Input{RunID: "a\nb", Prompt: "x"}, "control character"},
			{agent, belay.Input{RunID: strings.Repeat("x", 201), Prompt: "x"}, "limit is 200"},
			{agent, belay.Input{Prompt: strings.Repeat("x", 4<<20+1)}, "limit is 4 MiB"},
		} {
			_, err := r.Runtime.Run(r.Context(), c.agent, c.in)
			r.misuse(err, c.want)
		}
	})
}

func TestEditsApplyFromTheNextAttempt(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(charge, done), new(service)
		agent := agentOf(m, pay.tool("charge", belay.Write))
		r.crashAt(5, agent)
		edited := agentOf(m)
		edited.Instructions = "Be brief."
		r.run(edited, belay.StatusSucceeded)
		r.equal("charges, instructions", []any{pay.count(), m.Requests()[2].Instructions}, []any{1, "Be brief."})
		r.contains(lastSeen(m), "rcpt-1")
	})
}

func TestStepsAreNamedByPosition(t *testing.T) {
	scenario(t, func(r *rig) {
		both := call("slow", args{}).And("fast", args{})
		both.Calls[0].ID, both.Calls[1].ID = "same", "same"
		m, fast := turns(both, done), replying("from fast")
		slow := &service{reply: func(context.Context, int, args) (string, error) {
			time.Sleep(time.Second)
			return "from slow", nil
		}}
		agent := agentOf(m, slow.tool("slow", belay.Read), fast.tool("fast", belay.Write))
		r.crashAt(5, agent)
		r.run(agent, belay.StatusSucceeded)

		r.equal("slow calls, fast calls", []int{slow.count(), fast.count()}, []int{2, 1})
		r.contains(lastSeen(m), "result: from slow\nresult: from fast\n")
		history := m.Requests()[1].Messages
		calls := model.Calls(history[1].Parts)
		if calls[0].ID == calls[1].ID || history[2].Parts[1].Result.CallID != calls[1].ID {
			r.Errorf("the calls %+v are not told apart", calls)
		}
	})
}

func TestCallsRunSideBySideUnlessSequential(t *testing.T) {
	scenario(t, func(r *rig) {
		free, ordered := taking(time.Second), taking(time.Second)
		answer := belaytest.Reply{}
		for n := range 3 {
			answer = answer.And("free", args{}).And("ordered", args{"n": fmt.Sprint(n)})
		}
		began := time.Now()
		r.run(agentOf(turns(answer, done), free.tool("free", belay.Read),
			with(ordered.tool("ordered", belay.Write), func(t *belay.Tool) { t.Sequential = true })), belay.StatusSucceeded)
		r.equal("time", time.Since(began), 3*time.Second)
		r.equal("order", ordered.calls, []args{{"n": "0"}, {"n": "1"}, {"n": "2"}})
	})
}

func TestStartersOfOneIDShareOneOutcome(t *testing.T) {
	for want, last := range map[belay.Status]belaytest.Reply{belay.StatusSucceeded: done, belay.StatusFailed: down} {
		t.Run(string(want), func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, pay := turns(charge, last), taking(25*time.Second)
				agent := agentOf(m, pay.tool("charge", belay.Write))
				agent.Retry.Attempts = 1
				var waits []func() (*belay.Result, error)
				for range 5 {
					waits = append(waits, r.background(r.Context(), r.process(r.store), agent))
				}
				for _, wait := range waits {
					result, err := wait()
					r.equal("try", r.outcome(result, err, want).Try, 1)
				}
				r.equal("charges, requests", []int{pay.count(), len(m.Requests())}, []int{1, 2})
			})
		})
	}
}

// lapsing lets a test take a lease away from an owner that is still alive.
type lapsing struct {
	journal.Store
	mu     sync.Mutex
	last   journal.Lease
	lapsed bool
}

func (s *lapsing) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lease, err := s.Store.Acquire(ctx, log)
	if err == nil {
		s.last, lease.Lapsed, s.lapsed = lease, s.lapsed, false
	}
	return lease, err
}

func (s *lapsing) lapse() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lapsed = s.Release(context.Background(), s.last) == nil
}

func TestAReplacedOwnerReportsItsWriteAndStartsNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		store := &lapsing{Store: r.store}
		r.store = store
		r.restart()
		m, pay := turns(charge, done), taking(500*time.Millisecond)
		agent := agentOf(m, pay.tool("charge", belay.Write))
		stalled := r.background(r.Context(), r.process(store), agent)

		store.lapse()
		r.pending(agent, belay.PendingUnknown)
		result, err := stalled()
		r.outcome(result, err, belay.StatusSucceeded)
		r.equal("charges, requests", []int{pay.count(), len(m.Requests())}, []int{1, 2})
		r.contains(lastSeen(m), "rcpt-1")
	})
}

func TestNothingRunsOnceTheJournalFails(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(charge, done), new(service)
		agent := agentOf(m, pay.tool("charge", belay.Write))
		r.crashAt(1, agent)
		r.equal("requests without a start", len(m.Requests()), 0)
		r.crashAt(3, agent)
		r.equal("charges without an intent", pay.count(), 0)
	})
}

// slowIntents takes a minute over each commit of an intent.
type slowIntents struct{ journal.Store }

func (s slowIntents) Append(ctx context.Context, batch journal.Batch) error {
	if strings.Contains(string(slices.Concat(batch.Records...)), `"intended"`) {
		time.Sleep(time.Minute)
	}
	return s.Store.Append(ctx, batch)
}

func TestAWriteIsNotSentAfterItsDeadline(t *testing.T) {
	scenario(t, func(r *rig) {
		r.Runtime = r.process(slowIntents{r.store})
		pay := new(service)
		result := r.run(agentOf(turns(charge, done), pay.tool("charge", belay.Write)), belay.StatusSucceeded)
		r.equal("charges, unrecovered", []int{pay.count(), len(result.Unrecovered)}, []int{0, 1})
	})
}

func TestAnInterruptLetsAWriteFinishAndIsNoCrash(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay, look := turns(charge.And("look", args{}), done), taking(5*time.Second), new(service)
		agent := agentOf(m, pay.tool("charge", belay.Write), look.tool("look", belay.Read, belaytest.Timeout))
		agent.Limits.Crashes, agent.Retry.Attempts = 1, 1
		ctx, interrupt := context.WithCancel(r.Context())
		wait := r.background(ctx, r.Runtime, agent)
		began := time.Now()
		interrupt()
		result, err := wait()
		if !errors.Is(err, context.Canceled) || result.Status != belay.StatusRunning || time.Since(began) != 5*time.Second {
			r.Fatalf("got %+v and %v after %v", result, err, time.Since(began))
		}
		r.equal("unrecovered", r.run(agent, belay.StatusSucceeded).Unrecovered, []belay.Problem{})
		r.equal("charges, looks, requests", []int{pay.count(), look.count(), len(m.Requests())}, []int{1, 2, 2})
	})
}

func TestCancelStopsALiveOwnerAndRecordsItsWrite(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(charge, call("charge", args{"invoice": "18"}), done), taking(5*time.Second)
		agent := agentOf(m, pay.tool("charge", belay.Write))
		wait := r.background(r.Context(), r.process(r.store), agent)
		r.ok(r.Cancel(r.Context(), "r1"))
		result, err := wait()
		r.equal("pending", r.outcome(result, err, belay.StatusCancelled).Pending, []belay.Pending{})
		r.ok(r.Cancel(r.Context(), "r1"))
		r.run(agent, belay.StatusCancelled)
		r.equal("charges, requests, the write", []any{pay.count(), len(m.Requests()), r.show().Steps[1].Status}, []any{1, 1, belay.StepSucceeded})
	})
}

func TestCancelEndsAModelRequestAndKeepsDoubtInView(t *testing.T) {
	scenario(t, func(r *rig) {
		wait := r.background(r.Context(), r.Runtime, agentOf(script(belaytest.Reply{Hang: true})))
		began := time.Now()
		r.ok(r.Cancel(r.Context(), "r1"))
		result, err := wait()
		r.outcome(result, err, belay.StatusCancelled)
		r.equal("time to stop", time.Since(began), time.Second)

		r.in.RunID = "r2"
		r.crashAt(4, agentOf(turns(charge), new(service).tool("charge", belay.Write)))
		r.ok(r.Cancel(r.Context(), "r2"))
		r.equal("kind", r.show().Pending[0].Kind, belay.PendingUnknown)
		r.ok(r.ResolveDone(r.Context(), "r2", "1.0", "seen"))
		r.equal("status", r.show().Status, belay.StatusCancelled)

		r.in.RunID = "r3"
		r.run(agentOf(script(done)), belay.StatusSucceeded)
		r.misuse(r.Cancel(r.Context(), "r3"), "already succeeded")
		r.misuse(r.Cancel(r.Context(), "r4"), `no run "r4"`)
	})
}

func TestASchedulerStartsNoTryAndWaitsForNoOwner(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(belaytest.RateLimit(time.Hour), charge, belaytest.Failure(failure.Auth), done)
		agent, first := agentOf(m, taking(time.Second).tool("charge", belay.Write)), r.in
		submit := func(want belay.Status) {
			result, err := r.Submit(r.Context(), agent, first)
			r.ok(err)
			r.equal("status", result.Status, want)
		}
		submit(belay.StatusRunning)
		submit(belay.StatusRunning)
		r.equal("requests", len(m.Requests()), 0)

		r.in = belay.Input{RunID: "r1", IfDue: true}
		r.pending(agent, belay.PendingWaiting)
		before := r.stored()
		r.pending(agent, belay.PendingWaiting)
		submit(belay.StatusPaused)
		r.equal("journal", r.stored(), before)

		time.Sleep(time.Hour)
		wait := r.background(r.Context(), r.Runtime, agent)
		if _, err := r.Runtime.Run(r.Context(), agent, r.in); !errors.Is(err, belay.ErrBusy) {
			r.Errorf("beside a live owner: %v", err)
		}
		_, _ = wait()
		r.equal("try", r.run(agent, belay.StatusFailed).Try, 1)
		submit(belay.StatusRunning)
		r.equal("try", r.run(agent, belay.StatusSucceeded).Try, 2)
		r.lacks(r.stored(), "crashed")
	})
}

func TestRunsListsNewestFirstAcrossPages(t *testing.T) {
	scenario(t, func(r *rig) {
		for n := range 205 {
			r.in.RunID = fmt.Sprint(n)
			r.run(agentOf(script(done)), belay.StatusSucceeded)
		}
		r.in.RunID = "waits"
		until := r.pending(agentOf(script(belaytest.RateLimit(time.Hour))), belay.PendingWaiting).Until
		list := func(filter belay.RunFilter) (runs []belay.RunSummary) {
			for run, err := range r.Runs(r.Context(), filter) {
				r.ok(err)
				runs = append(runs, run)
			}
			return runs
		}
		all := list(belay.RunFilter{Agent: "billing"})
		r.equal("count, last", []any{len(all), all[len(all)-1].RunID}, []any{206, "0"})
		r.equal("wake", list(belay.RunFilter{Status: belay.StatusPaused})[0].Wake, until)
	})
}

func TestANewerJournalIsRefused(t *testing.T) {
	for name, record := range map[string]string{"format": "\x09{}", "event": "\x01" + `{"type":"teleported"}`} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m := script(done)
				r.crashAt(2, agentOf(m))
				r.ok(r.store.Append(r.Context(), journal.Batch{Log: journal.Log{Kind: "run", Name: "r1"}, ID: "x", Length: 1, Records: [][]byte{[]byte(record)}}))
				if _, err := r.Runtime.Run(r.Context(), agentOf(m), r.in); !errors.Is(err, journal.ErrNewerFormat) {
					r.Errorf("got %v, want ErrNewerFormat", err)
				}
				r.equal("requests", len(m.Requests()), 1)
			})
		})
	}
}

// metered counts the bytes that pass to and from a store.
type metered struct {
	journal.Store
	bytes atomic.Int64
}

func (s *metered) Append(ctx context.Context, batch journal.Batch) error {
	s.bytes.Add(int64(len(batch.Records[0])))
	return s.Store.Append(ctx, batch)
}

func longRun(length int, onTurn func(n int)) *belay.Agent {
	n := 0
	agent := agentOf(belaytest.ScriptFunc(func(*model.Request) belaytest.Reply {
		if n++; n > length {
			return done
		}
		onTurn(n)
		return call("put", args{"n": 100000 + n})
	}), belay.NewTool("put", "", belay.Write, func(context.Context, args) (string, error) { return strings.Repeat("x", 1024), nil }))
	agent.Limits.Turns = length + 1
	return agent
}

func TestAStepsBytesDoNotGrowWithTheRun(t *testing.T) {
	scenario(t, func(r *rig) {
		store := &metered{Store: r.store}
		r.Runtime = r.process(store)
		at := map[int]int64{}
		r.run(longRun(500, func(n int) { at[n] = store.bytes.Load() }), belay.StatusSucceeded)
		if early, late := at[11]-at[10], at[500]-at[499]; late > early+16 {
			r.Errorf("turn 10 stored %d bytes, and turn 499 stored %d", early, late)
		}
	})
}

// BenchmarkLateStep reports the time of a run's last 500 turns over that of an
// early 500, without a disk to hide it.
func BenchmarkLateStep(b *testing.B) {
	var early, late time.Duration
	for b.Loop() {
		rt, _ := belay.New(belay.Config{Store: journal.NewMemory()})
		at := make([]time.Time, 10_001)
		if _, err := rt.Run(b.Context(), longRun(10_000, func(n int) { at[n] = time.Now() }), belay.Input{Prompt: "Go."}); err != nil {
			b.Fatal(err)
		}
		early, late = early+at[600].Sub(at[100]), late+at[10_000].Sub(at[9500])
	}
	b.ReportMetric(float64(late)/float64(early), "late/early")
}
