package test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
)

func TestARepeatedWriteIsNotRun(t *testing.T) {
	on, off, look := call("switch", `{"on":true,"n":10}`), call("switch", `{"on":false}`), call("look", args{})
	onAgain := call("switch", `{ "n": 1.0e1, "on": true }`)
	onThenOff := on.And("switch", `{"on":false}`)
	type replies = []belaytest.Reply
	for name, c := range map[string]struct {
		answers replies
		edit    func(*belay.Tool)
		calls   int
	}{
		"however it is spelt":           {replies{on, onAgain}, nil, 1},
		"after a read":                  {replies{on, look, on}, nil, 1},
		"after an untrusted read":       {replies{on, call("peek", args{}), on}, nil, 1},
		"beside a different write":      {replies{on, off.And("switch", on.Calls[0].Arguments)}, nil, 2},
		"after a simultaneous write":    {replies{onThenOff, on}, nil, 2},
		"but after a different write":   {replies{on, off, on}, nil, 3},
		"but after a sequential write":  {replies{onThenOff, on}, func(t *belay.Tool) { t.Sequential = true }, 3},
		"but within one answer":         {replies{on.And("switch", on.Calls[0].Arguments)}, nil, 2},
		"but for another large integer": {replies{call("switch", `{"n":9007199254740993}`), call("switch", `{"n":9007199254740992}`)}, nil, 2},
		"but for a poll":                {replies{on, on}, func(t *belay.Tool) { t.Poll = true }, 2},
		"but with run":                  {replies{on, on}, func(t *belay.Tool) { t.OnRepeat = belay.RepeatRun }, 2},
		"with never":                    {replies{on, off, on}, func(t *belay.Tool) { t.OnRepeat = belay.RepeatNever }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := new(service)
				tool := s.tool("switch", belay.Write)
				if c.edit != nil {
					tool = with(tool, c.edit)
				}
				peek := with(new(service).tool("peek", belay.Write), func(t *belay.Tool) { t.ReadOnlyHint = true })
				r.run(agentOf(turns(append(c.answers, done)...), tool, peek, new(service).tool("look", belay.Read)), belay.StatusSucceeded)
				r.equal("calls", s.count(), c.calls)
			})
		})
	}
}

func TestTheModelIsGivenTheEarlierResultOfAResolvedWrite(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(charge, charge, done), new(service)
		agent := agentOf(m, pay.tool("charge", belay.Write, belaytest.LostReply))
		r.pending(agent, belay.PendingUnknown)
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0", "rcpt-9"))
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
		r.contains(lastSeen(m), "already made. Its result was:\nrcpt-9")
	})
}

func TestOnRepeatAskPausesForApproval(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, charge, done), with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.OnRepeat = belay.RepeatAsk }))
		r.ok(r.Approve(r.Context(), "r1", r.pending(agent, belay.PendingApproval).Step))
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 2)
	})
}

func once(tool *belay.Tool) *belay.Tool {
	return with(tool, func(t *belay.Tool) { t.OnceBy = []string{"invoice"} })
}

func TestOnceByHoldsAcrossRuns(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := taking(10 * time.Second)
		var waits []func() (*belay.Result, error)
		var models []*belaytest.Model
		for n := range 4 {
			r.in.RunID = fmt.Sprint(n)
			answer := call("charge", args{"invoice": "17", "note": n})
			m := turns(answer.And("charge", answer.Calls[0].Arguments), done)
			models, waits = append(models, m), append(waits, r.background(r.Context(), r.process(r.store), agentOf(m, once(pay.tool("charge", belay.Write)))))
		}
		for i, wait := range waits {
			result, err := wait()
			r.outcome(result, err, belay.StatusSucceeded)
			r.contains(lastSeen(models[i]), "rcpt-1")
		}
		r.equal("charges", pay.count(), 1)

		r.in.RunID = "other invoice, and none"
		r.run(agentOf(turns(call("charge", args{}), call("charge", args{"invoice": "18"}), done), once(pay.tool("charge", belay.Write))), belay.StatusSucceeded)
		r.equal("charges", pay.count(), 2)
	})
}

func TestOnceByWaitsOnDoubtInAnotherRun(t *testing.T) {
	for want, resolve := range map[int]func(*rig) error{
		1: func(r *rig) error { return r.ResolveDone(r.Context(), "r1", "1.0", "rcpt-9") },
		2: func(r *rig) error { return r.ResolveNotRun(r.Context(), "r1", "1.0", 0) },
	} {
		t.Run(fmt.Sprint(want), func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := new(service)
				agent := agentOf(turns(charge, done), once(pay.tool("charge", belay.Write)))
				r.crashAt(5, agent)
				r.in.RunID = "r2"
				r.contains(r.pending(agent, belay.PendingWaiting).Reason, `step 1.0 of run "r1"`)
				r.ok(resolve(r))
				r.run(agent, belay.StatusSucceeded)
				r.in.RunID = "r1"
				r.run(agent, belay.StatusSucceeded)
				r.equal("calls", pay.count(), want)
			})
		})
	}
}

func TestOnceByIsFreeAgainAfterAFailure(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(belay.Fail(errors.New("declined")), "rcpt-1")
		for _, id := range []string{"declined", "charged", "skipped"} {
			r.in.RunID = id
			r.run(agentOf(turns(charge, done), once(pay.tool("charge", belay.Write))), belay.StatusSucceeded)
		}
		r.equal("calls", pay.count(), 2)
	})
}

func TestOnceByIsHeldWhileAPersonMayDoTheWrite(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(classed(failure.Quota), "rcpt-1")
		tool := with(once(pay.tool("charge", belay.Write)), func(t *belay.Tool) { t.OnExhausted = belay.ExhaustedEscalate })
		r.pending(agentOf(turns(charge, done), tool), belay.PendingEscalated)
		r.in.RunID = "r2"
		asNumber := agentOf(turns(call("charge", args{"invoice": 17}), done), tool)
		r.pending(asNumber, belay.PendingWaiting)
		r.ok(r.ResolveDone(r.Context(), "r1", "1.0", "by hand"))
		r.run(asNumber, belay.StatusSucceeded)
		r.equal("calls", pay.count(), 1)
	})
}
