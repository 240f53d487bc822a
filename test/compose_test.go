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
	"github.com/belay/belay/route"
)

var delegate = call("clerk", args{"prompt": "Charge it."})

func clerk(m *belaytest.Model, tools ...*belay.Tool) *belay.Agent {
	agent := agentOf(m.Named("clerk"), tools...)
	agent.Name, agent.Instructions = "clerk", "You are the clerk."
	return agent
}

func TestACrashInsideAnInnerAgentContinuesInsideIt(t *testing.T) {
	scenario(t, func(r *rig) {
		outer, inner, pay := turns(delegate, done), turns(charge, say("charged")), new(service)
		agent := agentOf(outer, clerk(inner, pay.tool("charge", belay.Write)).Tool())
		r.crashAt(5, agent)
		r.equal("step", r.pending(agent, belay.PendingUnknown).Step, "1.0/1.0")
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0/1.0", "rcpt-1"))
		r.run(agent, belay.StatusSucceeded)
		r.equal("outer requests, inner requests, charges", []int{len(outer.Requests()), len(inner.Requests()), pay.count()}, []int{2, 2, 1})
		r.contains(lastSeen(inner), "user: Charge it.")
		r.contains(lastSeen(outer), "result: charged")
	})
}

func TestAnInnerFailureFailsTheTryAndTheNextContinuesInside(t *testing.T) {
	for name, failing := range map[string]belaytest.Reply{"model": belaytest.Failure(failure.Auth), "corrections": call("nope", args{})} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				outer, pay := turns(delegate, done), new(service)
				inner := clerk(script(charge, failing, done), pay.tool("charge", belay.Write))
				inner.Limits.Corrections = belay.None
				agent := agentOf(outer, inner.Tool())
				r.equal("the call that failed", r.run(agent, belay.StatusFailed).Unrecovered[0].Tool, "clerk")
				r.equal("outer requests", len(outer.Requests()), 1)
				r.equal("unrecovered", r.run(agent, belay.StatusSucceeded).Unrecovered, []belay.Problem{})
				r.equal("outer requests, charges", []int{len(outer.Requests()), pay.count()}, []int{2, 1})
			})
		})
	}
}

func TestARepeatIsCaughtAcrossTheTree(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		tool := pay.tool("charge", belay.Write)
		r.run(agentOf(turns(delegate, delegate, charge, done), tool, clerk(turns(charge, done), tool).Tool()), belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
	})
}

func TestAnAgentThatHasBegunKeepsItsCall(t *testing.T) {
	scenario(t, func(r *rig) {
		rest, pay := replying(classed(failure.Transient), classed(failure.Transient), classed(failure.Transient), "from rest"), new(service)
		inner := clerk(turns(charge, say("from the clerk")), pay.tool("charge", belay.Write, belaytest.LostReply))
		outer := turns(delegate, delegate, done)
		agent := agentOf(outer, &belay.Tool{Name: "clerk", Effect: belay.Write, Routes: []route.Route{rest.route("rest"), inner.Route()}})
		r.pending(agent, belay.PendingUnknown)
		r.restart()
		r.pending(agent, belay.PendingUnknown)
		_, err := r.Runtime.Run(r.Context(), agentOf(outer), r.in)
		r.misuse(err, "put it back")
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0/1.0", "rcpt-1"))
		r.run(agent, belay.StatusSucceeded)
		r.equal("calls of the other route", rest.count(), 3)
		r.contains(lastSeen(outer), "from the clerk")
	})
}

func TestAgentsCannotNestWithoutEnd(t *testing.T) {
	scenario(t, func(r *rig) {
		m := turns(delegate, done)
		agent := clerk(m)
		agent.Tools = []*belay.Tool{agent.Tool()}
		r.run(agent, belay.StatusSucceeded)
		r.equal("requests", len(m.Requests()), 18)
	})
}

func TestAHandoffSurvivesACrash(t *testing.T) {
	scenario(t, func(r *rig) {
		first, second, pay := script(call("transfer_to_clerk", "")), turns(done, charge, say("charged")), new(service)
		agent := agentOf(first)
		agent.Handoffs = []*belay.Agent{clerk(second, pay.tool("charge", belay.Write))}
		r.crashAt(7, agent)
		_, err := r.Runtime.Run(r.Context(), agentOf(first), r.in)
		r.misuse(err, `handed over to agent "clerk"`)
		r.equal("output", r.run(agent, belay.StatusSucceeded).Output, "charged")
		r.equal("first's requests, charges, instructions", []any{len(first.Requests()), pay.count(), second.Requests()[0].Instructions},
			[]any{1, 1, "You are the clerk."})
		r.contains(lastSeen(second), "Charge invoice 17.")
	})
}

type list struct{ Items []string }

// adding returns a tool that adds to the list, slowly, and then returns what it is told to.
func adding(outcomes map[string]error) *belay.Tool {
	return belay.NewTool("add", "", belay.Idempotent, func(ctx context.Context, in struct{ Item string }) (int, error) {
		state, err := belay.State[list](ctx)
		if err != nil {
			return 0, err
		}
		state.Items = append(state.Items, in.Item)
		time.Sleep(time.Second)
		return len(state.Items), outcomes[in.Item]
	})
}

func add(items ...string) (answer belaytest.Reply) {
	for _, item := range items {
		answer = answer.And("add", args{"Item": item})
	}
	return answer
}

func (r *rig) items() []string {
	var state list
	r.ok(r.SessionState(r.Context(), r.in.Session, &state))
	return state.Items
}

func TestStateIsCommittedWithAResultOrACorrection(t *testing.T) {
	scenario(t, func(r *rig) {
		r.in.Session, r.in.State = "kitchen", list{Items: []string{"salt"}}
		tool := adding(map[string]error{"eggs": belay.Correct(errors.New("more")), "gone": belay.Fail(errors.New("no")), "lost": errors.New("reset")})
		agent := agentOf(turns(add("eggs"), add("gone", "lost"), add("tea", "tea", "tea"), done), tool)
		r.crashAt(3, agent)
		r.run(agent, belay.StatusSucceeded)
		r.equal("items", r.items(), []string{"salt", "eggs", "tea", "tea", "tea"})
	})
}

func TestASessionCarriesHistoryAndStateAcrossProcesses(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(add("milk"), say("Noted: milk."), add("jam"), belaytest.Failure(failure.Auth), done)
		agent := agentOf(m, adding(nil))
		for _, next := range []struct {
			id   string
			want belay.Status
		}{{"first", belay.StatusSucceeded}, {"second", belay.StatusFailed}, {"third", belay.StatusSucceeded}} {
			r.restart()
			r.in = belay.Input{RunID: next.id, Prompt: "The " + next.id + ".", Session: "kitchen", State: list{Items: []string{next.id}}}
			r.run(agent, next.want)
		}
		r.equal("items", r.items(), []string{"first", "milk", "jam"})
		r.contains(lastSeen(m), "The first.", "Noted: milk.", "The second.", `add({"Item":"jam"})`, "The third.")
		r.wellFormed(m)

		_, err := r.Runtime.Run(r.Context(), agent, belay.Input{RunID: "second"})
		r.misuse(err, `moved on to run "third"`)
		r.misuse(r.SessionState(r.Context(), "garage", new(list)), `no session "garage"`)
	})
}

func TestAnUnfinishedRunBlocksItsSession(t *testing.T) {
	scenario(t, func(r *rig) {
		r.in.Session = "books"
		m := script(delegate, done)
		inner := clerk(turns(call("mail", args{}), charge), replying("sent-1").tool("mail", belay.Write), new(service).tool("charge", belay.Write, belaytest.LostReply))
		agent, next := agentOf(m, inner.Tool()), belay.Input{RunID: "r2", Prompt: "And now?", Session: "books"}
		r.pending(agent, belay.PendingUnknown)
		_, err := r.Runtime.Run(r.Context(), agent, next)
		r.refused(err, belay.ErrBusy, `blocked by run "r1", which is paused`)
		r.ok(r.Cancel(r.Context(), "r1"))
		_, err = r.Runtime.Run(r.Context(), agent, next)
		r.refused(err, belay.ErrBusy, `blocked by run "r1"`, "may or may not have run")

		r.ok(r.ResolveDone(r.Context(), "r1", "1.0/2.0", "rcpt-9"))
		r.in = next
		r.run(agent, belay.StatusSucceeded)
		r.contains(lastSeen(m), "sent-1", "rcpt-9")
		r.wellFormed(m)
	})
}

func TestASessionsRunsGoOneAtATime(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(add("a"), done, add("b"), done)
		agent := agentOf(m, adding(nil))
		r.in.Session = "kitchen"
		first := r.background(r.Context(), r.Runtime, agent)
		r.in.RunID = "r2"
		r.run(agent, belay.StatusSucceeded)
		_, err := first()
		r.ok(err)
		r.equal("items", r.items(), []string{"a", "b"})
	})
}

func TestRunsInOneProcessKeepSeparateCounts(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(looks(3), replying(invalid).tool("look", belay.Read))
		r.equal("unrecovered", r.crowd(20, agent), 60)
	})
}

func TestTotalCorrectionsCoverInnerAgents(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(counting("clerk"), with(clerk(turns(call("nope", args{}), done)).Tool(), func(t *belay.Tool) { t.Parameters = nil }))
		agent.Limits.TotalCorrections = 2
		r.equal("corrections", r.run(agent, belay.StatusFailed).Corrections, 3)
	})
}

func TestASessionOfManyWritesOutlivesOverflow(t *testing.T) {
	scenario(t, func(r *rig) {
		n := 0
		m := belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
			switch last := req.Messages[len(req.Messages)-1]; {
			case len(req.Messages) > 20:
				return belaytest.Failure(failure.ContextOverflow)
			case last.Role == model.User:
				return call("charge", args{"invoice": n})
			}
			return done
		})
		for ; n < 30; n++ {
			r.in = belay.Input{Prompt: "Next.", Session: "books"}
			r.run(agentOf(m, new(service).tool("charge", belay.Write)), belay.StatusSucceeded)
		}
		for n := range 30 {
			r.contains(lastSeen(m), fmt.Sprintf(`charge({"invoice":%d})`, n))
		}
		r.wellFormed(m)
	})
}
