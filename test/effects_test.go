package test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

var notFound = &failure.Error{Class: failure.InvalidRequest, Status: http.StatusNotFound, NotRun: true}

func checked(tool *belay.Tool, ledger *service) *belay.Tool {
	return with(tool, func(t *belay.Tool) { t.Check = belay.Func("ledger", ledger.serve) })
}

func TestAnUnknownWriteIsNeverSentAgainNorCalledAFailure(t *testing.T) {
	panics := &service{reply: func(context.Context, int, args) (string, error) { panic("nil map") }}
	for name, c := range map[string]struct {
		pay   *service
		fault belaytest.Fault
	}{
		"lost reply":      {new(service), belaytest.LostReply},
		"timeout":         {new(service), belaytest.Timeout},
		"ignored timeout": {taking(time.Minute), belaytest.Pass},
		"plain error":     {replying(errors.New("oops")), belaytest.Pass},
		"panic":           {panics, belaytest.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, mirror := turns(charge, done), new(service)
				agent := agentOf(m, with(c.pay.tool("charge", belay.Write, c.fault), func(t *belay.Tool) {
					t.Routes = append(t.Routes, belay.Func("mirror", mirror.serve))
				}))
				for range 3 {
					pending := r.pending(agent, belay.PendingUnknown)
					r.equal("charges", c.pay.count(), 1)
					r.equal("step, arguments, key", []string{pending.Step, pending.Arguments, pending.Key},
						[]string{"1.0", `{"invoice":"17"}`, c.pay.keys[0]})
				}
				r.equal("mirrored, requests", []int{mirror.count(), len(m.Requests())}, []int{0, 1})
				time.Sleep(time.Minute)
			})
		})
	}
}

func TestACrashInsideAWritePausesUntilResolved(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(charge, done), new(service)
		agent := agentOf(m, pay.tool("charge", belay.Write))
		r.crashAt(4, agent)
		r.pending(agent, belay.PendingUnknown)
		r.misuse(r.Approve(r.Context(), "r1", "1.0"), "resolve it")
		r.misuse(r.ResolveDone(r.Context(), "r1", "9.9", ""), "waits on 1.0")
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0", "found-by-hand"))
		r.misuse(r.ResolveNotRun(r.Context(), "r1", "1.0", 0), "not pending")
		r.equal("requests before the run is continued", len(m.Requests()), 1)
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
		r.contains(lastSeen(m), "found-by-hand")
		r.equal("rule", r.show().Steps[1].Attempts[0].Rule, "crash")
	})
}

func TestAWriteResolvedAsNotRunIsSentAgainUnderItsKey(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(errors.New("oops"), "rcpt-1")
		agent := agentOf(turns(charge, done), pay.tool("charge", belay.Write))
		agent.Retry.Attempts = 1
		r.pending(agent, belay.PendingUnknown)
		r.ok(r.ResolveNotRun(r.Context(), "r1", "1.0", 0))
		r.run(agent, belay.StatusSucceeded)
		r.equal("calls, keys", []int{pay.count(), pay.distinctKeys()}, []int{2, 1})
	})
}

func TestAWriteThatProvablyDidNotRunIsRetried(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(belay.NotRun(errors.New("no connection")), "rcpt-1")
		r.run(agentOf(turns(charge, done), pay.tool("charge", belay.Write, belaytest.Unreachable, belaytest.Throttled(time.Second))), belay.StatusSucceeded)
		r.equal("calls", pay.count(), 2)
	})
}

func TestReadsAndIdempotentCallsAreRepeatedFreely(t *testing.T) {
	for _, effect := range []belay.Effect{belay.Read, belay.Idempotent} {
		t.Run(string(effect), func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := new(service)
				r.run(agentOf(turns(charge, charge, done), s.tool("charge", effect, belaytest.LostReply, belaytest.Timeout)), belay.StatusSucceeded)
				r.equal("calls", s.count(), 4)
			})
		})
	}
}

func TestEachStepHasOneKey(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, done), pay.tool("charge", belay.Keyed, belaytest.LostReply))
		r.crashAt(6, agent)
		r.run(agent, belay.StatusSucceeded)
		r.equal("calls, keys of one step", []int{pay.count(), pay.distinctKeys()}, []int{3, 1})

		r.in.RunID = "r2"
		agent = agentOf(turns(charge.And("charge", args{"invoice": "17"}), done), pay.tool("charge", belay.Keyed))
		r.run(agent, belay.StatusSucceeded)
		r.equal("keys of three steps", pay.distinctKeys(), 3)
	})
}

func TestAKeyedCallStaysInDoubtWhenItCannotBeResent(t *testing.T) {
	lost := errors.New("connection reset")
	for name, c := range map[string]struct {
		pay   *service
		calls int
	}{
		"out of attempts": {replying(lost), 4},
		"later rejection": {replying(lost, classed(failure.InvalidRequest)), 2},
		"later refusals":  {replying(lost, classed(failure.RateLimited)), 4},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, mirror := turns(charge, done), new(service)
				agent := agentOf(m, with(c.pay.tool("charge", belay.Keyed), func(t *belay.Tool) {
					t.Routes = append(t.Routes, belay.Func("mirror", mirror.serve))
				}))
				r.pending(agent, belay.PendingUnknown)
				r.pending(agent, belay.PendingUnknown)
				r.equal("calls, mirrored, requests", []int{c.pay.count(), mirror.count(), len(m.Requests())}, []int{c.calls, 0, 1})
			})
		})
	}
}

func TestAKeyIsNotTrustedPastItsTTL(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, done), pay.tool("charge", belay.Keyed))
		r.crashAt(4, agent)
		time.Sleep(24 * time.Hour)
		r.pending(agent, belay.PendingUnknown)
		r.equal("calls", pay.count(), 1)
	})
}

func TestAnUnsettledWriteKeepsItsIntent(t *testing.T) {
	pay := func(s *service, effect belay.Effect) []*belay.Tool { return []*belay.Tool{s.tool("charge", effect)} }
	for name, c := range map[string]struct {
		before belay.Effect
		after  func(*service) []*belay.Tool
		want   belay.Status
		calls  int
	}{
		"write made a read":  {belay.Write, func(s *service) []*belay.Tool { return pay(s, belay.Read) }, belay.StatusPaused, 1},
		"write made keyed":   {belay.Write, func(s *service) []*belay.Tool { return pay(s, belay.Keyed) }, belay.StatusPaused, 1},
		"keyed made a write": {belay.Keyed, func(s *service) []*belay.Tool { return pay(s, belay.Write) }, belay.StatusSucceeded, 2},
		"tool removed":       {belay.Write, func(*service) []*belay.Tool { return nil }, belay.StatusPaused, 1},
		"route replaced": {belay.Keyed, func(s *service) []*belay.Tool {
			return []*belay.Tool{{Name: "charge", Effect: belay.Keyed, Routes: []route.Route{belay.Func("elsewhere", s.serve)}}}
		}, belay.StatusPaused, 1},
		"schema tightened": {belay.Write, func(s *service) []*belay.Tool {
			return []*belay.Tool{with(s.tool("charge", belay.Write), func(t *belay.Tool) { t.Parameters = []byte(`{"required":["amount"]}`) })}
		}, belay.StatusPaused, 1},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, s := turns(charge, done), new(service)
				r.crashAt(4, agentOf(m, pay(s, c.before)...))
				r.run(agentOf(m, c.after(s)...), c.want)
				r.equal("calls, keys", []int{s.count(), s.distinctKeys()}, []int{c.calls, 1})
			})
		})
	}
}

func TestACheckThatFindsTheWriteSettlesIt(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(charge, done), new(service)
		ledger := replying(classed(failure.Transient), notFound, "[]", "seen in the ledger")
		r.run(agentOf(m, checked(pay.tool("charge", belay.Write, belaytest.LostReply), ledger)), belay.StatusSucceeded)
		r.equal("charges, the check's arguments and key", []any{pay.count(), ledger.calls[0], ledger.keys[0]}, []any{1, pay.calls[0], pay.keys[0]})
		r.contains(lastSeen(m), "result: seen in the ledger")
	})
}

func TestAbsenceIsProofOnlyAfterSettleAfter(t *testing.T) {
	for name, reply := range map[string]any{"404": notFound, "empty": "", "null": "null", "list": " [ ]\n", "found_when": `{"found":false}`} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				var resent time.Time
				pay := &service{reply: func(context.Context, int, args) (string, error) {
					resent = time.Now()
					return "rcpt-1", nil
				}}
				tool := checked(pay.tool("charge", belay.Write, belaytest.LostRequest), replying(reply))
				if name == "found_when" {
					tool.FoundWhen = func(result string) bool { return strings.Contains(result, "true") }
				}
				began := time.Now()
				r.run(agentOf(turns(charge, done), tool), belay.StatusSucceeded)
				r.equal("charges, time until the second sending", []any{pay.count(), resent.Sub(began)}, []any{1, 30 * time.Second})
			})
		})
	}
}

func TestAStalledOwnersDeadlineDelaysTheProof(t *testing.T) {
	scenario(t, func(r *rig) {
		store := &lapsing{Store: r.store}
		pay := new(service)
		agent := agentOf(turns(charge, done), checked(pay.tool("charge", belay.Write, belaytest.LostRequest), replying(notFound)))
		r.crashAt(4, agent)
		store.lapsed = true
		r.Runtime = r.process(store)
		began := time.Now()
		r.run(agent, belay.StatusSucceeded)
		r.equal("time, which is the timeout and settle_after", time.Since(began), time.Minute)
	})
}

func TestALongSettleAfterPausesAsWaiting(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		tool := checked(pay.tool("charge", belay.Write, belaytest.LostRequest), replying(notFound))
		tool.SettleAfter = time.Hour
		agent := agentOf(turns(charge, done), tool)
		r.equal("wait", time.Until(r.pending(agent, belay.PendingWaiting).Until), time.Hour)
		time.Sleep(time.Hour)
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
	})
}

func TestACheckThatFailsPausesAndIsAskedAgainOnResume(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, ledger := new(service), replying(classed(failure.Auth), "seen")
		agent := agentOf(turns(charge, done), checked(pay.tool("charge", belay.Write, belaytest.LostReply), ledger))
		r.contains(r.pending(agent, belay.PendingUnknown).Reason, "check failed too")
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
	})
}

func TestAFlakyCheckGetsTwiceTheAttemptsOfARoute(t *testing.T) {
	for failures, want := range map[int]belay.Status{7: belay.StatusSucceeded, 8: belay.StatusPaused} {
		t.Run(string(want), func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay, ledger := new(service), replying(append(slices.Repeat([]any{classed(failure.Transient)}, failures), "seen")...)
				r.run(agentOf(turns(charge, done), checked(pay.tool("charge", belay.Write, belaytest.LostReply), ledger)), want)
				r.equal("charges, checks", []int{pay.count(), ledger.count()}, []int{1, 8})
			})
		})
	}
}

func TestChecksDoNotRenewTheBudget(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(errors.New("reset"))
		result := r.run(agentOf(turns(charge, done), checked(pay.tool("charge", belay.Write), replying(notFound))), belay.StatusSucceeded)
		r.equal("calls, unrecovered", []int{pay.count(), len(result.Unrecovered)}, []int{4, 1})
	})
}

func TestCallsBesideAnUnknownWriteFinishFirst(t *testing.T) {
	scenario(t, func(r *rig) {
		mail, later := taking(20*time.Second), new(service)
		sequential := func(t *belay.Tool) { t.Sequential = true }
		agent := agentOf(turns(charge.And("mail", args{}).And("later", args{}), done), mail.tool("mail", belay.Write),
			with(new(service).tool("charge", belay.Write, belaytest.LostReply), sequential), with(later.tool("later", belay.Write), sequential))
		r.pending(agent, belay.PendingUnknown)
		r.equal("the mail, and calls in line behind the charge", []any{r.show().Steps[2].Status, later.count()}, []any{belay.StepSucceeded, 0})
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0", "ok"))
		r.run(agent, belay.StatusSucceeded)
		r.equal("mails, later calls", []int{mail.count(), later.count()}, []int{1, 1})
	})
}

// tasks is a service that accepts work under a handle, and is slow to finish it.
type tasks struct {
	started, polls int
	finish         func(polls int) error
}

func (*tasks) Info() route.Info { return route.Info{ID: "tasks"} }

func (s *tasks) Call(_ context.Context, call route.Call) (route.Result, error) {
	if call.Handle == "" {
		s.started++
		if err := call.SaveHandle("task-1"); err != nil {
			return route.Result{}, err
		}
	}
	s.polls++
	return route.Result{Text: "finished"}, s.finish(s.polls)
}

func TestAcceptedWorkIsPolledAndNotSentAgain(t *testing.T) {
	scenario(t, func(r *rig) {
		s := &tasks{finish: func(polls int) error {
			if polls < 6 {
				return errors.New("connection reset")
			}
			return nil
		}}
		agent := agentOf(turns(charge, done), &belay.Tool{Name: "charge", Effect: belay.Write, Routes: []route.Route{s}})
		r.crashAt(5, agent)
		r.pending(agent, belay.PendingUnknown)
		r.run(agent, belay.StatusSucceeded)
		r.equal("tasks started", s.started, 1)
	})
}

func TestAClassifiedSuccessIsNoError(t *testing.T) {
	scenario(t, func(r *rig) {
		ok := failure.Response{Status: 200, Body: []byte(`{"id": "ch_1"}`)}
		for name, wrap := range map[string]func(error) error{"plain": func(err error) error { return err }, "not-run": belay.NotRun, "fail": belay.Fail} {
			tool := belay.NewTool("charge", "", belay.Write, func(context.Context, args) (string, error) { return "ch_1", wrap(failure.Classify(ok)) })
			r.in.RunID = name
			r.run(&belay.Agent{Name: "billing", Models: []model.Model{turns(charge, done)}, Tools: []*belay.Tool{tool}}, belay.StatusSucceeded)
			r.equal(name, r.show().Steps[1].Text, "ch_1")
		}
	})
}

func TestARepeatedNotRunSendsNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		sent := 0
		tool := belay.NewTool("charge", "", belay.Write, func(context.Context, args) (string, error) { sent++; return "", errors.New("no reply") })
		agent := &belay.Agent{Name: "billing", Models: []model.Model{turns(charge, done)}, Tools: []*belay.Tool{tool}}
		first := r.pending(agent, belay.PendingUnknown)
		r.ok(r.ResolveNotRun(r.Context(), "r1", first.Step, first.Attempts))
		r.pending(agent, belay.PendingUnknown)
		r.misuse(r.ResolveNotRun(r.Context(), "r1", first.Step, first.Attempts), "attempt 2")
		r.equal("attempts, and sendings", []int{r.pending(agent, belay.PendingUnknown).Attempts, sent}, []int{2, 2})
	})
}
