package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

var look = call("look", args{})

func routed(routes ...route.Route) *belay.Tool {
	return &belay.Tool{Name: "look", Effect: belay.Read, Routes: routes}
}

func (s *service) route(name string) route.Route { return belay.Func(name, s.serve) }

func looks(n int) *belaytest.Model {
	var answers []belaytest.Reply
	for i := range n {
		answers = append(answers, call("look", args{"n": i}))
	}
	return turns(append(answers, done)...)
}

func TestRecoveryOfAModelByClass(t *testing.T) {
	for class, requests := range map[failure.Class]int{
		failure.Transient: 2, failure.RateLimited: 2, failure.Quota: 1, failure.Auth: 1,
		failure.InvalidRequest: 1, failure.ContextOverflow: 1, failure.Permanent: 1,
	} {
		t.Run(string(class), func(t *testing.T) {
			scenario(t, func(r *rig) {
				first, second, pay := script(charge, belaytest.Failure(class)), script(done).Named("second"), new(service)
				agent := agentOf(first, pay.tool("charge", belay.Write))
				agent.Models, agent.Retry.Attempts = append(agent.Models, second), 2
				r.run(agent, belay.StatusSucceeded)
				r.equal("failed requests, charges", []int{len(first.Requests()) - 1, pay.count()}, []int{requests, 1})
				r.contains(lastSeen(second), "rcpt-1")
				r.equal("origin of the answer", second.Requests()[0].Messages[1].Origin, "scripted")
			})
		})
	}
}

func TestRecoveryOfAToolByClass(t *testing.T) {
	for class, want := range map[failure.Class]string{
		failure.Transient:       "retry next_route succeeded",
		failure.RateLimited:     "retry next_route succeeded",
		failure.Quota:           "next_route succeeded",
		failure.Auth:            "next_route succeeded",
		failure.InvalidRequest:  "correct correction",
		failure.ContextOverflow: "correct correction",
		failure.Refused:         "tell failed",
		failure.Permanent:       "tell failed",
	} {
		t.Run(string(class), func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, primary, mirror := turns(look, done), replying(classed(class)), new(service)
				agent := agentOf(m, routed(primary.route("primary"), mirror.route("mirror")))
				agent.Retry.Attempts = 2
				r.run(agent, belay.StatusSucceeded)
				step := r.show().Steps[1]
				var path []string
				for _, attempt := range step.Attempts[:primary.count()] {
					path = append(path, string(attempt.Decision))
				}
				r.equal("path", strings.Join(append(path, string(step.Status)), " "), want)
				r.equal("whether the model heard of it", strings.Contains(lastSeen(m), "Work out why"), mirror.count() == 0)
			})
		})
	}
}

func TestALongRateLimitMovesOnAndHoldsForAllRuns(t *testing.T) {
	scenario(t, func(r *rig) {
		first, second := script(belaytest.RateLimit(2*time.Hour), done), turns(look, done).Named("second")
		agent := agentOf(first, new(service).tool("look", belay.Read))
		agent.Models = append(agent.Models, second)
		began := time.Now()
		for _, id := range []string{"r1", "same process", "another process"} {
			if r.in.RunID = id; id == "another process" {
				r.restart()
			}
			r.run(agent, belay.StatusSucceeded)
		}
		r.equal("requests, time", []any{len(first.Requests()), time.Since(began)}, []any{1, time.Duration(0)})

		time.Sleep(2 * time.Hour)
		r.in.RunID = "later"
		r.run(agent, belay.StatusSucceeded)
		r.equal("requests", len(first.Requests()), 2)
	})
}

func TestABreakerSkipsARouteUntilItsProbeSucceeds(t *testing.T) {
	scenario(t, func(r *rig) {
		lost := classed(failure.Transient)
		primary, mirror := replying(lost, lost, lost, lost, "up"), new(service)
		agent := agentOf(looks(3), routed(primary.route("primary"), mirror.route("mirror")))
		for i, want := range [][]int{{3, 3}, {4, 6}, {7, 6}} {
			r.in.RunID = fmt.Sprint(i)
			r.run(agent, belay.StatusSucceeded)
			r.equal("calls of primary and mirror", []int{primary.count(), mirror.count()}, want)
			time.Sleep(30 * time.Second)
		}
	})
}

func TestTheModelsMistakesOpenNoBreaker(t *testing.T) {
	scenario(t, func(r *rig) {
		primary, mirror := replying(invalid, invalid, invalid, "rows"), new(service)
		r.run(agentOf(looks(4), routed(primary.route("primary"), mirror.route("mirror"))), belay.StatusSucceeded)
		r.equal("calls of the mirror", mirror.count(), 0)
	})
}

// crowd runs many runs at once, and returns how many calls failed for good.
func (r *rig) crowd(n int, agent *belay.Agent) (unrecovered int) {
	results := make([]*belay.Result, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * time.Millisecond)
			results[i], _ = r.Runtime.Run(r.Context(), agent, belay.Input{Prompt: "Look."})
		})
	}
	wg.Wait()
	for _, result := range results {
		unrecovered += len(r.outcome(result, nil, belay.StatusSucceeded).Unrecovered)
	}
	return unrecovered
}

func TestAThousandRunsDoNotComeBackAsAHerd(t *testing.T) {
	const outage = 10 * time.Second
	for name, refuse := range map[string]func(left time.Duration) error{
		"outage": func(time.Duration) error { return classed(failure.Transient) },
		"stated wait": func(left time.Duration) error {
			return &failure.Error{Class: failure.RateLimited, NotRun: true, RetryAfter: left}
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				began := time.Now()
				var mu sync.Mutex
				refused, perTenth := 0, make([]int, 1000)
				s := &service{reply: func(context.Context, int, args) (string, error) {
					mu.Lock()
					defer mu.Unlock()
					if left := outage - time.Since(began); left > 0 {
						refused++
						return "", refuse(left)
					}
					perTenth[time.Since(began)/(100*time.Millisecond)]++
					return "up", nil
				}}
				r.equal("unrecovered", r.crowd(1000, agentOf(turns(look, done), routed(s.route("only")))), 0)
				if peak := slices.Max(perTenth); refused > 30 || peak > 60 {
					r.Errorf("%d calls reached the service while it was down, and %d in its worst 100 ms afterwards", refused, peak)
				}
			})
		})
	}
}

func TestRunsBehindARouteThatStaysDownStillEnd(t *testing.T) {
	scenario(t, func(r *rig) {
		s, began := replying(classed(failure.Transient)), time.Now()
		r.equal("unrecovered", r.crowd(100, agentOf(turns(look, done), routed(s.route("only")))), 100)
		if s.count() > 50 || time.Since(began) > 5*time.Minute {
			r.Errorf("it took %d calls and %v", s.count(), time.Since(began))
		}
	})
}

type limited struct {
	route.Route
	limits route.Limits
}

func (l limited) Info() route.Info { return route.Info{ID: "limited", Limits: l.limits} }

func TestARoutesLimitsHoldAcrossRunsAndCostNoTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		limits route.Limits
		want   time.Duration
	}{
		"rate":        {route.Limits{Rate: 0.1}, 110 * time.Second},
		"concurrency": {route.Limits{Concurrency: 2}, 100 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s, began := taking(20*time.Second), time.Now()
				r.crowd(10, agentOf(turns(look, done), routed(limited{s.route("only"), c.limits})))
				r.equal("calls, time", []any{s.count(), time.Since(began).Round(time.Second)}, []any{10, c.want})
			})
		})
	}
}

func TestTheResultListsWhatDidNotWork(t *testing.T) {
	scenario(t, func(r *rig) {
		closed := belay.Fail(errors.New("closed"))
		m := turns(look.And("mail", args{}).And("pay", args{}), call("pay", args{}), done)
		result := r.run(agentOf(m, routed(replying(classed(failure.Auth)).route("live"), route.Static("last known rate")),
			replying(closed).tool("mail", belay.Write), replying(closed, "paid").tool("pay", belay.Write)), belay.StatusSucceeded)
		r.equal("unrecovered", result.Unrecovered, []belay.Problem{{Step: "1.1", Tool: "mail", Message: "closed"}})
		r.equal("degraded", []any{len(result.Degraded), result.Degraded[0].Step}, []any{1, "1.0"})
		r.contains(lastSeen(m), "stand-in", "last known rate")
	})
}

func TestARunCannotClaimSuccessPastARequiredTool(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(look, say("The rate is 1.07."), look, done)
		tool := with(replying(belay.Fail(errors.New("closed")), "1.08").tool("look", belay.Read), func(t *belay.Tool) { t.Required = true })
		result := r.run(agentOf(m, tool), belay.StatusFailed)
		r.equal("output, unrecovered", []any{result.Output, len(result.Unrecovered)}, []any{"", 1})
		r.run(agentOf(script(done)), belay.StatusFailed) // The tool's absence lifts nothing.
		r.equal("unrecovered in a new try", r.run(agentOf(m, tool), belay.StatusSucceeded).Unrecovered, []belay.Problem{})
		r.contains(lastSeen(m), "look is required")
	})
}

func TestAToolOutOfRoutesCanEscalate(t *testing.T) {
	for want, settle := range map[string]func(*rig) error{
		"by hand":     func(r *rig) error { return r.ResolveDone(r.Context(), "r1", "1.0", "by hand") },
		"repaired":    func(r *rig) error { return r.ResolveNotRun(r.Context(), "r1", "1.0", 0) },
		"do not wait": func(r *rig) error { return r.Deny(r.Context(), "r1", "1.0", "do not wait") },
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, s := turns(look, done), replying(classed(failure.Quota), "repaired")
				agent := agentOf(m, with(s.tool("look", belay.Write), func(t *belay.Tool) { t.OnExhausted = belay.ExhaustedEscalate }))
				r.pending(agent, belay.PendingEscalated)
				r.pending(agentOf(m), belay.PendingEscalated)
				r.ok(settle(r))
				r.run(agent, belay.StatusSucceeded)
				r.contains(lastSeen(m), want)
			})
		})
	}
}

func TestTheInterpreterPlacesWhatNoRuleCan(t *testing.T) {
	for verdict, want := range map[string]int{"Permanent.": 1, "<think>transient?</think> arguments": 1, "transient or permanent": 2, "": 2} {
		t.Run(verdict, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.config.Secrets = []string{"hunter2"}
				interpreter := script(say(verdict)).Named("small")
				if verdict == "" {
					interpreter = script(down).Named("small")
				}
				for _, id := range []string{"17", "18"} {
					r.restart()
					r.in.RunID = id
					s := replying(errors.New("job " + id + " frobnication by hunter2 " + strings.Repeat("x ", 5000)))
					agent := agentOf(turns(look, done), s.tool("look", belay.Read))
					agent.Interpreter, agent.Retry.Attempts = interpreter, 2
					r.run(agent, belay.StatusSucceeded)
					r.equal("calls", s.count(), want)
				}
				r.lacks(lastSeen(interpreter), "hunter2", strings.Repeat("x ", 600))
				if want == 1 {
					r.equal("requests, rule", []any{len(interpreter.Requests()), r.show().Steps[1].Attempts[0].Rule}, []any{1, "interpreter-cached"})
				}
			})
		})
	}
}

func TestTheInterpreterCannotDeclareThatAWriteDidNotRun(t *testing.T) {
	insideA200 := &failure.Error{Class: failure.Permanent, Guessed: true, NotRun: true, Status: 200, Message: "hiccup"}
	for verdict, err := range map[string]error{"arguments": errors.New("odd"), "permanent": errors.New("odd"), "transient": insideA200} {
		t.Run(verdict, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := replying(err)
				agent := agentOf(turns(charge, done), pay.tool("charge", belay.Write))
				agent.Interpreter = script(say(verdict)).Named("small")
				r.pending(agent, belay.PendingUnknown)
				r.equal("calls", pay.count(), 1)
			})
		})
	}
}

// toolset is down until it is given tools.
type toolset struct {
	tools []*belay.Tool
	err   error
}

func (s *toolset) Tools(context.Context) ([]*belay.Tool, error) { return s.tools, s.err }

func TestAToolsetThatIsDownIsOnlyAFailedRoute(t *testing.T) {
	scenario(t, func(r *rig) {
		server, s := &toolset{err: classed(failure.Transient)}, new(service)
		m := belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
			if len(req.Messages) == 3 {
				server.tools, server.err = []*belay.Tool{s.tool("look", belay.Read), {Name: "no good"}}, nil
			}
			if s.count() > 0 {
				return done
			}
			return look
		})
		agent := agentOf(m)
		agent.Toolsets, agent.Limits.Corrections = []belay.Toolset{server}, belay.None
		result := r.run(agent, belay.StatusSucceeded)
		r.contains(strings.Join(result.Warnings, "\n"), "transient failure", `"no good"`)

		r.in.RunID = "misconfigured"
		server.tools, server.err = nil, classed(failure.Permanent)
		r.contains(r.run(agent, belay.StatusFailed).Reason, "no tools", "permanent failure")
	})
}

// BenchmarkOpenBreaker reports the time of a call behind an open breaker over that
// of a call to the fallback alone. The primary takes 50 ms to fail.
func BenchmarkOpenBreaker(b *testing.B) {
	rt, _ := belay.New(belay.Config{Store: journal.NewMemory(), Breaker: belay.Breaker{Cooldown: time.Hour}})
	dead := belay.Func("primary", func(context.Context, args) (string, error) {
		time.Sleep(50 * time.Millisecond)
		return "", classed(failure.Transient)
	})
	fallback := belay.Func("fallback", func(context.Context, args) (string, error) {
		time.Sleep(time.Millisecond)
		return "ok", nil
	})
	timed := func(routes ...route.Route) time.Duration {
		began := time.Now()
		if _, err := rt.Run(b.Context(), agentOf(looks(10), routed(routes...)), belay.Input{Prompt: "Look."}); err != nil {
			b.Fatal(err)
		}
		return time.Since(began)
	}
	timed(dead, fallback)
	var behind, alone time.Duration
	for b.Loop() {
		behind, alone = behind+timed(dead, fallback), alone+timed(fallback)
	}
	b.ReportMetric(float64(behind)/float64(alone), "behind/alone")
}

func TestErrorWhenReadsAGoFunctionsResult(t *testing.T) {
	scenario(t, func(r *rig) {
		s := replying(`{"state":"busy"}`, `{"state":"ok"}`)
		tool := with(s.tool("look", belay.Read), func(t *belay.Tool) {
			t.ErrorWhen = []failure.Rule{failure.Equals("state", "busy", failure.Transient)}
		})
		r.run(agentOf(turns(look, done), tool), belay.StatusSucceeded)
		r.equal("calls", s.count(), 2)
	})
}
