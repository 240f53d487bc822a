package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/model"
)

func TestANonAnswerIsCorrectedAndThenGoesToTheNextModel(t *testing.T) {
	t.Parallel()
	for told, reply := range map[string]belaytest.Reply{
		"a call of charge that is written as text": say(`<invoke name="charge"><parameter name="invoice">17</parameter></invoke>`),
		"it was empty":                        say(" "),
		"only your reasoning":                 say("<think>I should charge it.</think>\n"),
		"you have not called the tool charge": say("Invoice 17 has been charged."),
		"only repeated one passage":           {Text: strings.Repeat("and so ", 20_000), Hang: true},
		"repeated itself until it was cut":    {Text: strings.Repeat("and so ", 200), Finish: model.Truncated},
	} {
		t.Run(told, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay, first, second := new(service), script(reply).Named("first"), script(reply, reply, reply, charge, done).Named("second")
				agent := agentOf(first, with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.MustCall = true }))
				agent.Models = append(agent.Models, second)
				result := r.run(agent, belay.StatusSucceeded)
				r.equal("the output", result.Output, "done")
				r.equal("the requests to each model, and the charges", []int{len(first.Requests()), len(second.Requests()), pay.count()}, []int{4, 5, 1})
				r.contains(lastSeen(first), told)
				r.contains(strings.Join(result.Warnings, "\n"), "first has given way to the next model")
			})
		})
	}
}

func TestTheLastModelThatCannotBeCorrectedFailsTheRun(t *testing.T) {
	t.Parallel()
	for _, crash := range []int{0, 9, 10, 11, 12} {
		t.Run(fmt.Sprint("crash before append ", crash), func(t *testing.T) {
			scenario(t, func(r *rig) {
				first, second := script(say("")).Named("first"), script(say("")).Named("second")
				agent := agentOf(first)
				agent.Models = append(agent.Models, second)
				if crash > 0 {
					r.crashAt(crash, agent)
				}
				r.contains(r.run(agent, belay.StatusFailed).Reason, "used up its 3 corrections for the final answer")
				var answers []string
				for _, step := range r.show().Steps {
					if step.Kind == belay.KindModel {
						answers = append(answers, step.Attempts[0].Route)
					}
				}
				r.equal("who answered", strings.Join(answers, " "), "first first first first second second second second")
			})
		})
	}
}

func TestAModelThatGaveWayIsAskedIfNoOtherAnswers(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(script(say(""), say(""), say(""), say(""), done).Named("first"))
		agent.Models = append(agent.Models, script(down).Named("second"))
		r.equal("the output", r.run(agent, belay.StatusSucceeded).Output, "done")
	})
}

func TestMustCallIsMetByACallThatReachesTheTool(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, m := replying(belay.Fail(errors.New("declined"))), script(call("charge", "{"), done, charge, say("It was declined."))
		result := r.run(agentOf(m, with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.MustCall = true })), belay.StatusSucceeded)
		r.equal("the output", result.Output, "It was declined.")
	})
}

func TestTypedOutputThatLooksLikeACallIsAnAnswer(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(say(`{"tool": "charge", "arguments": {}}`))
		agent := agentOf(m, new(service).tool("charge", belay.Write))
		agent.Output = json.RawMessage(`{"type": "object"}`)
		r.run(agent, belay.StatusSucceeded)
		r.equal("the requests", len(m.Requests()), 1)
	})
}

func TestAnInnerAnswerThatWasCutOffIsCorrected(t *testing.T) {
	scenario(t, func(r *rig) {
		inner := agentOf(script(belaytest.Reply{Text: "The total is 1", Finish: model.Truncated}, say("1000")))
		inner.Name = "clerk"
		outer := turns(call("clerk", args{"prompt": "Add it up."}), done)
		r.run(agentOf(outer, inner.Tool()), belay.StatusSucceeded)
		r.contains(lastSeen(outer), "result: 1000")
	})
}

func TestAModelWithoutCreditRestsWhileAnotherAnswers(t *testing.T) {
	t.Parallel()
	for _, class := range []failure.Class{failure.Quota, failure.Auth} {
		t.Run(string(class), func(t *testing.T) {
			scenario(t, func(r *rig) {
				first, second := script(belaytest.Failure(class), belaytest.Failure(class), say("first")).Named("first"), script(done, done, done, down).Named("second")
				agent := agentOf(first)
				agent.Models = append(agent.Models, second)
				ask := func() string {
					r.in.RunID += "x"
					return r.run(agent, belay.StatusSucceeded).Output
				}
				ask()
				ask()
				r.equal("the requests during the cooldown", len(first.Requests()), 1)
				time.Sleep(time.Minute)
				ask()
				r.equal("the requests after it", len(first.Requests()), 2)
				r.equal("who answers when the other cannot", ask(), "first")
			})
		})
	}
}

// endless returns a model whose nth answer is next(n), counted from 0.
func endless(next func(n int) belaytest.Reply) *belaytest.Model {
	n := -1
	return belaytest.ScriptFunc(func(*model.Request) belaytest.Reply {
		n++
		return next(n)
	})
}

func TestACycleOfEightIsSeenThroughFreshStamps(t *testing.T) {
	scenario(t, func(r *rig) {
		files := &service{reply: func(_ context.Context, n int, in args) (string, error) {
			return fmt.Sprintf(`{"file": %v, "request_id": "r%d", "read": "2026-01-01T10:00:%02dZ"}`, in["n"], n, n), nil
		}}
		m := endless(func(n int) belaytest.Reply { return call("read", args{"n": n % 8}) })
		agent := agentOf(m, files.tool("read", belay.Read))
		agent.Limits.Turns = 100
		r.contains(r.run(agent, belay.StatusFailed).Reason, "in a loop")
		r.equal("the reads, and the warnings to the model", []int{files.count(), strings.Count(lastSeen(m), "One more repetition")}, []int{32, 1})
	})
}

func TestOneErrorUnderNewArguments(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]belay.Status{
		"permission denied: /srv/%v":                belay.StatusFailed,
		"the browser is gone (tab %v)":              belay.StatusFailed,
		"card declined for invoice %v":              belay.StatusSucceeded,
		"ENOENT: no such file or directory, '%v'":   belay.StatusSucceeded,
		"item %v is out of stock":                   belay.StatusSucceeded,
		"customer %v does not exist in this system": belay.StatusSucceeded,
	} {
		t.Run(text, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &service{reply: func(_ context.Context, _ int, in args) (string, error) {
					return "", failure.FromText(fmt.Sprintf(text, in["name"]))
				}}
				m := endless(func(n int) belaytest.Reply {
					if n == 15 {
						return done
					}
					return call("look", args{"name": fmt.Sprint("file-", n, ".txt")})
				})
				result := r.run(agentOf(m, s.tool("look", belay.Read)), want)
				stopped := want == belay.StatusFailed
				r.equal("corrections", result.Corrections, 0)
				r.equal("stopped at ten, and warned at five", []bool{s.count() == 10, strings.Contains(belaytest.Transcript(m.Requests()[5]), "last five turns")}, []bool{stopped, stopped})
			})
		})
	}
}

// lateToolset lacks a tool that must be called, for its first listings.
type lateToolset struct {
	tool     *belay.Tool
	failures int
}

func (s *lateToolset) Tools(context.Context) ([]*belay.Tool, error) {
	if s.failures--; s.failures >= 0 {
		return nil, &turn.MissingTools{Names: []string{s.tool.Name}}
	}
	return []*belay.Tool{s.tool}, nil
}

func TestAClaimOfSuccessIsNoneWhileTheToolsServerIsDown(t *testing.T) {
	t.Parallel()
	for failures, want := range map[int]belay.Status{1: belay.StatusSucceeded, 9: belay.StatusFailed} {
		t.Run(string(want), func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := new(service)
				agent := agentOf(belaytest.Script(done, call("charge", args{}), done), new(service).tool("look", belay.Read))
				agent.Toolsets = []belay.Toolset{&lateToolset{with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.MustCall = true }), failures}}
				r.run(agent, want)
				r.equal("whether it was charged", pay.count() == 1, want == belay.StatusSucceeded)
			})
		})
	}
}
