package test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

// slowCommits takes a millisecond over each commit, as a disk would, and keeps what it has committed.
type slowCommits struct {
	journal.Store
	// before, if set, is called ahead of each commit.
	before func(batch string)

	mu      sync.Mutex
	batches []string
}

func (r *rig) slowCommits() *slowCommits {
	s := &slowCommits{Store: r.store}
	r.Runtime = r.process(s)
	return s
}

func (s *slowCommits) Append(ctx context.Context, batch journal.Batch) error {
	text := string(slices.Concat(batch.Records...))
	if time.Sleep(time.Millisecond); s.before != nil {
		s.before(text)
	}
	err := s.Store.Append(ctx, batch)
	if err == nil && batch.Log.Kind == "run" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.batches = append(s.batches, text)
	}
	return err
}

func (s *slowCommits) committed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.batches)
}

func (s *slowCommits) has(text string) bool {
	return strings.Contains(strings.Join(s.committed(), ""), text)
}

func TestParallelStepsShareCommits(t *testing.T) {
	scenario(t, func(r *rig) {
		store, pay, all := r.slowCommits(), new(service), belaytest.Reply{}
		for n := range 100 {
			all = all.And("charge", args{"invoice": n})
		}
		pay.reply = func(_ context.Context, _ int, in args) (string, error) {
			if !store.has(fmt.Sprintf(`"step":"1.%v","intent"`, in["invoice"])) {
				r.Errorf("invoice %v was charged before its intent was committed", in["invoice"])
			}
			return "rcpt-1", nil
		}
		r.run(agentOf(turns(all, done), pay.tool("charge", belay.Write)), belay.StatusSucceeded)
		r.equal("charges", pay.count(), 100)
		if commits := len(store.committed()); commits > 50 {
			r.Errorf("100 writes beside each other took %d commits", commits)
		}
	})
}

func TestAWriteTakesNoMoreCommitsThanARead(t *testing.T) {
	for _, effect := range []belay.Effect{belay.Read, belay.Write} {
		t.Run(fmt.Sprint(effect), func(t *testing.T) {
			scenario(t, func(r *rig) {
				store, pay := r.slowCommits(), new(service)
				pay.reply = func(context.Context, int, args) (string, error) {
					r.equal("the answer is committed before its call leaves", store.has(`"answer"`), true)
					return "rcpt-1", nil
				}
				var told []string
				r.Observe(func(e belay.Event) {
					if e.Kind == belay.EventStepEnded && !store.has(`"step":"`+e.Step.ID+`","attempt"`) {
						r.Errorf("an observer heard that step %s had ended before that was committed", e.Step.ID)
					}
					if e.Step != nil {
						told = append(told, fmt.Sprint(e.Step.ID, " ", e.Step.Status))
					} else {
						told = append(told, string(e.Mark.Kind))
					}
				})
				r.run(agentOf(turns(charge, done), pay.tool("charge", effect)), belay.StatusSucceeded)
				r.equal("commits", len(store.committed()), 4)
				r.equal("events", told, []string{"started", "1 open", "1 succeeded", "1.0 open", "1.0 succeeded", "2 open", "2 succeeded", "succeeded"})
			})
		})
	}
}

func TestAnAnswerIsCommittedBeforeTheUsersCodeSeesIt(t *testing.T) {
	scenario(t, func(r *rig) {
		store, seen := r.slowCommits(), 0
		sees := func(text string) {
			seen++
			r.equal("committed: "+text, store.has(text), true)
		}
		guarded, approved := new(service).tool("charge", belay.Write), new(service).tool("refund", belay.Write)
		guarded.Guardrails = []belay.Guardrail{func(context.Context, string) error { sees(`"charge"`); return nil }}
		approved.NeedsApproval = func(context.Context, json.RawMessage) bool { sees(`"refund"`); return false }
		agent := agentOf(turns(charge, call("refund", args{}), done), guarded, approved)
		agent.OutputGuardrails = []belay.Guardrail{func(context.Context, string) error { sees(`"done"`); return nil }}
		r.run(agent, belay.StatusSucceeded)
		r.equal("checks", seen, 3)
	})
}

// paced is a route that takes one call a minute.
type paced struct{ route.Route }

func (p paced) Info() route.Info {
	return route.Info{ID: "paced", Limits: route.Limits{Rate: 1.0 / 60}}
}

func TestAnAnswerIsCommittedWhileItsWriteWaits(t *testing.T) {
	scenario(t, func(r *rig) {
		store := r.slowCommits()
		tool := &belay.Tool{Name: "charge", Effect: belay.Write, Routes: []route.Route{paced{new(service).route("pay")}}}
		wait := r.background(r.Context(), r.Runtime, agentOf(turns(charge, call("charge", args{"invoice": "18"}), done), tool))
		time.Sleep(time.Second)
		r.equal("the second answer, and its intent", []bool{store.has(`\"18\"`), store.has(`"step":"2.0"`)}, []bool{true, false})
		result, err := wait()
		r.outcome(result, err, belay.StatusSucceeded)
	})
}

func TestACancelThatOvertakesAnAnswerStopsItsWrite(t *testing.T) {
	scenario(t, func(r *rig) {
		store, pay := r.slowCommits(), new(service)
		store.before = func(batch string) {
			if strings.Contains(batch, `"intent"`) {
				r.ok(r.process(r.store).Cancel(r.Context(), "r1"))
			}
		}
		result := r.run(agentOf(turns(charge, done), pay.tool("charge", belay.Write)), belay.StatusCancelled)
		r.equal("charges, pending", []int{pay.count(), len(result.Pending)}, []int{0, 0})
		r.equal("the answer is kept", r.show().Steps[0].Status, belay.StepSucceeded)
	})
}

func TestNoSpanTellsOfAnAnswerThatIsLost(t *testing.T) {
	for name, answer := range map[string]belaytest.Reply{"a write": charge, "the last": done} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				spans := r.traced(false)
				r.crashAt(2, agentOf(turns(answer), new(service).tool("charge", belay.Write)))
				r.equal("steps in the journal", len(r.show().Steps), 0)
				r.lacks(strings.Join(spans.tree(), "\n"), "succeeded", "execute_tool")
			})
		})
	}
}

func TestNobodyHearsOfAnAnswerThatTheStoreRefuses(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		rt := r.process(belaytest.CrashBefore(r.store, 2))
		rt.Observe(func(e belay.Event) {
			if e.Step != nil && (e.Kind != belay.EventStepStarted || e.Step.ID != "1") {
				r.Errorf("an observer heard of step %s: %s", e.Step.ID, e.Kind)
			}
		})
		result, err := rt.Run(r.Context(), agentOf(turns(charge, done), pay.tool("charge", belay.Write)), r.in)
		r.refused(err, belaytest.ErrCrashed)
		r.equal("a result, and charges", []any{result != nil, pay.count()}, []any{false, 0})
	})
}

func TestAnOwnerReportsACancelledUndoAsTheJournalHasIt(t *testing.T) {
	scenario(t, func(r *rig) {
		look := &service{reply: func(_ context.Context, n int, _ args) (string, error) {
			if n == 2 {
				r.ok(r.UndoFrom(r.Context(), "r1", "2"))
				r.ok(r.Cancel(r.Context(), "r1"))
			}
			return "seen", nil
		}}
		m := turns(charge, call("look", args{"n": 1}), call("charge", args{"invoice": "18"}), call("look", args{"n": 2}), done)
		result := r.run(agentOf(m, new(service).tool("charge", belay.Write), look.tool("look", belay.Read)), belay.StatusCancelled)
		r.equal("the result", result, &r.show().Result)
	})
}

// busyAgent reads, writes, repeats that write, hands over and asks an inner agent, mostly one call to a turn.
func busyAgent(pay *service) *belay.Agent {
	refunded := with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.Undo = &belay.Undo{Route: new(service).route("refund")} })
	look := with(lookTool(), func(t *belay.Tool) { t.MustCall, t.Required = true, true })
	m := priced(turns(call("look", args{"n": 1}), charge, call("look", args{"n": 2}), charge, call("transfer_to_second", args{}),
		call("clerk", args{"prompt": "Check."}).And("look", args{"n": 3}), call("charge", args{"invoice": "18"}), done))
	inner := agentOf(priced(turns(looking(1)...)), look)
	inner.Name = "clerk"
	first, second := agentOf(m, look, refunded), agentOf(m, look, refunded, inner.Tool())
	first.Handoffs, second.Name = []*belay.Agent{second}, "second"
	return capped(first, 1000)
}

func TestWhateverComesBeforeACommitTheOwnerAgreesWithTheJournal(t *testing.T) {
	for name, interfere := range map[string]func(*rig, *stalling){
		"a signal":       func(r *rig, _ *stalling) { r.signal("1", "") },
		"a cancellation": func(r *rig, _ *stalling) { r.ok(r.Cancel(r.Context(), "r1")) },
		"an undo":        func(r *rig, _ *stalling) { r.ok(r.Undo(r.Context(), "r1")) },
		"a lost lease":   func(r *rig, s *stalling) { s.lapse(r.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for at, reached := 2, true; reached && !t.Failed(); at++ {
				synctest.Test(t, func(t *testing.T) {
					r, pay, commits := newRig(t, journal.NewMemory()), new(service), 0
					leases := r.stalling()
					owner := r.process(&slowCommits{Store: leases, before: func(string) {
						if commits++; commits == at {
							interfere(r, leases)
						}
					}})
					result, _ := owner.Run(r.Context(), busyAgent(pay), r.in)
					if reached = commits >= at; !reached {
						r.equal("the status of a run that is left alone", result.Status, belay.StatusSucceeded)
					}
					r.equal(fmt.Sprint("the result, if it comes before commit ", at), result, &r.show().Result)

					var made []args
					for _, step := range r.show().Steps {
						if step.Tool == "charge" && step.Kind == belay.KindTool && step.Status == belay.StepSucceeded {
							made = append(made, parse(step.Arguments))
						}
					}
					if len(result.Pending) == 0 {
						r.equal("the charges in the journal, against those at the service", made, pay.calls)
					}
					if result.Status == belay.StatusSucceeded {
						r.equal("charges", pay.calls, []args{{"invoice": "17"}, {"invoice": "18"}})
						for _, err := range r.Runs(r.Context(), belay.RunFilter{Search: `"18"`}) {
							r.ok(err)
							return
						}
						r.Error("a search does not find the run by its last write")
					}
				})
			}
		})
	}
}
