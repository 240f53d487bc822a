package test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

var invalid = belay.Correct(errors.New("unknown column revenue"))

// counting returns a model that calls a tool with new arguments for ever.
func counting(tool string) *belaytest.Model {
	return belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply { return call(tool, args{"n": len(req.Messages)}) })
}

func TestAttemptsSurviveACrashAndANewTryGetsANewRound(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(down)
		r.crashAt(4, agentOf(m))
		r.contains(r.run(agentOf(m), belay.StatusFailed).Reason, "scripted failed 4 times (transient)", "base_url")
		r.equal("requests: four, and the one in flight", len(m.Requests()), 5)
		r.equal("try", r.run(agentOf(m), belay.StatusFailed).Try, 2)
		r.equal("requests", len(m.Requests()), 9)
	})
}

func TestTriesAreLimitedUnlessForced(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(down, down, down, done)
		agent := agentOf(m)
		agent.Retry.Attempts, agent.Limits.Tries = 1, 2
		for range 3 {
			r.run(agent, belay.StatusFailed)
		}
		r.contains(r.run(agent, belay.StatusFailed).Reason, "used its 2 tries")
		r.equal("requests", len(m.Requests()), 2)
		r.in.Force = true
		r.run(agent, belay.StatusFailed)
		r.run(agent, belay.StatusSucceeded)
	})
}

func TestCrashesWithoutProgressFailTheRun(t *testing.T) {
	scenario(t, func(r *rig) {
		m := counting("look")
		agent := agentOf(m, new(service).tool("look", belay.Read))
		r.crashAt(2, agent)
		for range 6 {
			r.crashAt(4, agent) // The crash and the new owner are recorded, and one step.
		}
		r.crashAt(3, agent)
		r.crashAt(3, agent)
		before := len(m.Requests())
		r.contains(r.run(agent, belay.StatusFailed).Reason, "died 3 times")
		r.equal("requests", len(m.Requests()), before)
		r.run(agentOf(script(done)), belay.StatusSucceeded)
	})
}

func TestBackoffHasFullJitter(t *testing.T) {
	scenario(t, func(r *rig) {
		ceilings := []int64{1000, 2000, 4000, 4000}
		lowest, highest := []int64{1e9, 1e9, 1e9, 1e9}, make([]int64, 4)
		for n := range 100 {
			r.in.RunID = fmt.Sprint(n)
			agent := agentOf(script(down).Named(r.in.RunID))
			agent.Retry = belay.Retry{Attempts: 5, Base: time.Second, Cap: 4 * time.Second}
			r.run(agent, belay.StatusFailed)
			attempts := r.show().Steps[0].Attempts
			for i, a := range attempts[:4] {
				lowest[i], highest[i] = min(lowest[i], a.WaitMS), max(highest[i], a.WaitMS)
				if waited := attempts[i+1].Started.Sub(a.Ended).Milliseconds(); waited < a.WaitMS {
					r.Errorf("waited %d ms of %d", waited, a.WaitMS)
				}
			}
		}
		for i, ceiling := range ceilings {
			if lowest[i] > ceiling/4 || highest[i] < ceiling*3/4 || highest[i] > ceiling {
				r.Errorf("wait %d ranged from %d to %d ms, want 0 to %d", i+1, lowest[i], highest[i], ceiling)
			}
		}
	})
}

func TestAStatedWaitIsObeyedAndCountsAsAnAttempt(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(belaytest.RateLimit(45 * time.Second))
		began := time.Now()
		r.run(agentOf(m), belay.StatusFailed)
		r.equal("requests, time", []any{len(m.Requests()), time.Since(began)}, []any{4, 135 * time.Second})
	})
}

func TestALongWaitPausesAndIsRemembered(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(belaytest.RateLimit(time.Hour), done)
		until := time.Now().Add(time.Hour)
		for range 2 {
			r.equal("until", r.pending(agentOf(m), belay.PendingWaiting).Until, until)
			r.restart()
			time.Sleep(29*time.Minute + 45*time.Second)
		}
		r.run(agentOf(m), belay.StatusSucceeded)
		r.equal("requests, time", []any{len(m.Requests()), time.Now()}, []any{2, until})
	})
}

func TestCorrectionsSurviveACrashAndANewTryAsksOnceMore(t *testing.T) {
	scenario(t, func(r *rig) {
		m, query := counting("query"), replying(invalid)
		agent := agentOf(m, query.tool("query", belay.Read))
		agent.Limits.Corrections = 2
		r.crashAt(4, agent)
		r.contains(r.run(agent, belay.StatusFailed).Reason, "2 corrections for query", "unknown column revenue")
		r.equal("queries", query.count(), 3)
		r.equal("corrections", r.run(agent, belay.StatusFailed).Corrections, 4)
		r.equal("queries", query.count(), 4)

		var notices []string
		for e := range r.Stream(r.Context(), agentOf(script(done)), r.in) {
			notices = append(notices, e.Text)
		}
		r.equal("notice", notices[0], "starting try 3; corrections used so far: 4 of 10")
	})
}

func TestCorrectionsAreCountedByTurn(t *testing.T) {
	n := 0
	bad := func() belaytest.Reply { n++; return call("query", args{"bad": n}) }
	good := func() belaytest.Reply { n++; return call("query", args{"good": n}) }
	type replies = []belaytest.Reply
	for name, c := range map[string]struct {
		answers replies
		limits  belay.Limits
		own     int
		want    belay.Status
	}{
		"failures of a turn count once":      {replies{bad().And("query", args{"bad": 0})}, belay.Limits{Corrections: 1, TotalCorrections: 1}, 0, belay.StatusSucceeded},
		"the next one fails":                 {replies{bad(), bad()}, belay.Limits{Corrections: 1}, 0, belay.StatusFailed},
		"a success clears":                   {replies{bad(), good(), bad()}, belay.Limits{Corrections: 1}, 0, belay.StatusSucceeded},
		"but not beside a failure":           {replies{good().And("query", args{"bad": 0}), bad()}, belay.Limits{Corrections: 1}, 0, belay.StatusFailed},
		"nor another tool's":                 {replies{bad(), call("look", args{}), bad()}, belay.Limits{Corrections: 1}, 0, belay.StatusFailed},
		"nor the total":                      {replies{bad(), good(), bad(), good(), bad()}, belay.Limits{TotalCorrections: 2}, 0, belay.StatusFailed},
		"a tool's own budget comes first":    {replies{bad(), bad()}, belay.Limits{Corrections: 1}, 2, belay.StatusSucceeded},
		"none":                               {replies{bad()}, belay.Limits{Corrections: belay.None}, 0, belay.StatusFailed},
		"unknown tools share one count":      {replies{call("a", args{}), call("b", args{})}, belay.Limits{Corrections: 1}, 0, belay.StatusFailed},
		"a plain failure is not the model's": {replies{call("query", args{"fail": 1}), call("query", args{"fail": 2})}, belay.Limits{Corrections: 1}, 0, belay.StatusSucceeded},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				query := belay.NewTool("query", "", belay.Read, func(_ context.Context, in args) (string, error) {
					switch {
					case in["bad"] != nil:
						return "", invalid
					case in["fail"] != nil:
						return "", belay.Fail(errors.New("closed"))
					}
					return "rows", nil
				})
				query.Corrections = c.own
				agent := agentOf(turns(append(c.answers, done)...), query, new(service).tool("look", belay.Read))
				agent.Limits = c.limits
				r.run(agent, c.want)
			})
		})
	}
}

func TestAToolKnowsItsAttemptAndCorrectionsLeft(t *testing.T) {
	scenario(t, func(r *rig) {
		var seen [][2]int
		s := &service{reply: func(ctx context.Context, _ int, _ args) (string, error) {
			seen = append(seen, [2]int{belay.AttemptNumber(ctx), belay.CorrectionsLeft(ctx)})
			return "", invalid
		}}
		r.run(agentOf(counting("query"), s.tool("query", belay.Read, belaytest.Unreachable)), belay.StatusFailed)
		r.equal("attempts and corrections left", seen, [][2]int{{2, 3}, {1, 2}, {1, 1}, {1, 0}})
	})
}

func TestTurnsAreLimited(t *testing.T) {
	scenario(t, func(r *rig) {
		m := counting("look")
		agent := agentOf(m, new(service).tool("look", belay.Read))
		agent.Limits.Turns = 3
		r.contains(r.run(agent, belay.StatusFailed).Reason, "3 turns", "limits.turns")
		r.equal("requests", len(m.Requests()), 3)
		r.run(agent, belay.StatusFailed)
		r.equal("requests after a new try", len(m.Requests()), 4)
	})
}

func TestTokensAreLimitedAcrossCrashes(t *testing.T) {
	scenario(t, func(r *rig) {
		m := counting("look")
		agent := agentOf(m, new(service).tool("look", belay.Read))
		agent.Limits.Tokens = 40
		r.crashAt(5, agent)
		r.contains(r.run(agent, belay.StatusFailed).Reason, "used 45 tokens", "limits.tokens")
		r.run(agent, belay.StatusFailed)
		r.equal("requests", len(m.Requests()), 3)
	})
}

func TestTimeIsLimitedAcrossCrashesAndPausesAreFree(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := taking(20 * time.Second)
		agent := agentOf(counting("charge"), pay.tool("charge", belay.Write))
		agent.Limits.Time = 50 * time.Second
		r.crashAt(9, agent) // Five ticks into the first write: 12.5 s.
		r.pending(agent, belay.PendingUnknown)
		time.Sleep(30 * 24 * time.Hour)
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0", "ok"))
		result := r.run(agent, belay.StatusFailed)
		r.contains(result.Reason, "limit of 50s", "limits.time")
		r.equal("charges, and writes cut short", []int{pay.count(), len(result.Pending)}, []int{3, 0})
	})
}

func TestALoopIsWarnedOnceAndThenStopped(t *testing.T) {
	for length := 1; length <= 3; length++ {
		t.Run(fmt.Sprint(length), func(t *testing.T) {
			scenario(t, func(r *rig) {
				n := 0
				m := belaytest.ScriptFunc(func(*model.Request) belaytest.Reply { n++; return call("look", args{"side": n % length}) })
				r.contains(r.run(agentOf(m, new(service).tool("look", belay.Read)), belay.StatusFailed).Reason, "loop", "look")
				requests := m.Requests()
				r.equal("requests", len(requests), 4*length)
				r.lacks(belaytest.Transcript(requests[3*length-1]), "same calls")
				r.contains(belaytest.Transcript(requests[3*length]), "same calls")
			})
		})
	}
}

func TestPollingAndProgressAreNoLoop(t *testing.T) {
	scenario(t, func(r *rig) {
		look := call("look", args{})
		answers := []belaytest.Reply{look, look, look, look, look, look, done}
		r.run(agentOf(turns(answers...), with(new(service).tool("look", belay.Read), func(t *belay.Tool) { t.Poll = true })), belay.StatusSucceeded)
		r.in.RunID = "progress"
		r.run(agentOf(turns(answers...), replying("1", "2", "3", "4", "5", "6").tool("look", belay.Read)), belay.StatusSucceeded)
	})
}

func TestARefusalFailsAndGoesToNoOtherModel(t *testing.T) {
	scenario(t, func(r *rig) {
		second := script(done).Named("second")
		agent := agentOf(script(belaytest.Failure(failure.Refused), done))
		agent.Models = append(agent.Models, second)
		r.contains(r.run(agent, belay.StatusFailed).Reason, "refused")
		r.run(agent, belay.StatusSucceeded)
		r.equal("requests to the second", len(second.Requests()), 0)
	})
}
