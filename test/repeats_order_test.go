package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
)

// desk is a set of tools whose calls finish only when the test lets them.
type desk struct {
	mu      sync.Mutex
	made    []string
	waiting map[string]chan struct{}
}

// deskRoute is a tool of a desk, which says that it is on a server.
type deskRoute struct {
	*desk
	name, server string
}

func (d deskRoute) Info() route.Info { return route.Info{ID: d.name, Server: d.server} }

func (d deskRoute) Call(_ context.Context, call route.Call) (route.Result, error) {
	gate := make(chan struct{})
	d.mu.Lock()
	d.made, d.waiting[d.name+" "+call.Key] = append(d.made, d.name), gate
	d.mu.Unlock()
	<-gate
	if d.name == "broken" {
		return route.Result{}, classed(failure.Permanent)
	}
	return route.Result{Text: call.Key}, nil
}

// newDesk returns tools as servers would list them. Those named far are on a second server, and
// glance and broken are on none.
func newDesk(edit func(*belay.Tool)) (*desk, []*belay.Tool) {
	d := &desk{waiting: map[string]chan struct{}{}}
	var tools []*belay.Tool
	for name, effect := range map[string]belay.Effect{"press": belay.Write, "other": belay.Write, "peek": belay.Write, "save": belay.Idempotent,
		"look": belay.Read, "glance": belay.Read, "broken": belay.Read, "far": belay.Write, "farlook": belay.Read} {
		server := "near"
		if strings.HasPrefix(name, "far") {
			server = "far"
		} else if name == "glance" || name == "broken" {
			server = ""
		}
		tool := &belay.Tool{Name: name, Effect: effect, Undeclared: true, ReadOnlyHint: name == "peek", Routes: []route.Route{deskRoute{d, name, server}}}
		if edit != nil && name == "press" {
			edit(tool)
		}
		tools = append(tools, tool)
	}
	return d, tools
}

// drive runs an agent. Whenever it is blocked, the waiting call whose name sorts first is let
// through, or with reverse the one that sorts last. It returns the names that waited each time.
func (d *desk) drive(r *rig, rt *belay.Runtime, agent *belay.Agent, reverse bool) (rounds []string, _ *belay.Result, _ error) {
	wait := r.background(r.Context(), rt, agent)
	for ; len(d.waiting) > 0; synctest.Wait() {
		var keys, names []string
		for key := range d.waiting {
			keys = append(keys, key)
		}
		slices.Sort(keys)
		for _, key := range keys {
			names = append(names, strings.Fields(key)[0])
		}
		if rounds = append(rounds, strings.Join(names, "+")); reverse {
			slices.Reverse(keys)
		}
		gate := d.waiting[keys[0]]
		delete(d.waiting, keys[0])
		close(gate)
	}
	result, err := wait()
	return rounds, result, err
}

func (d *desk) presses() int {
	return len(slices.DeleteFunc(slices.Clone(d.made), func(name string) bool { return name != "press" }))
}

// answers scripts a model from text such as "press+look press", in which a space ends an answer.
func answers(text string) *belaytest.Model {
	var replies []belaytest.Reply
	for answer := range strings.FieldsSeq(text) {
		var reply belaytest.Reply
		for name := range strings.SplitSeq(answer, "+") {
			if reply = reply.And(name, args{}); name == "left" || name == "right" {
				reply.Calls[len(reply.Calls)-1].Arguments = `{"prompt":"Go."}`
			}
		}
		replies = append(replies, reply)
	}
	return turns(append(replies, done)...)
}

func helper(name, text string, tools []*belay.Tool) *belay.Tool {
	agent := agentOf(answers(text), tools...)
	agent.Name = name
	return agent.Tool()
}

func never(t *belay.Tool) { t.OnRepeat = belay.RepeatNever }

func TestCallsToOneServerKeepTheirOrder(t *testing.T) {
	for name, c := range map[string]struct {
		answer, rounds string
		edit           func(*belay.Tool)
	}{
		"writes":                 {"press+other+press", "press other press", nil},
		"reads around a write":   {"look+save+look", "look save look", nil},
		"an untrusted read":      {"peek+look", "peek look", nil},
		"but not reads alone":    {"look+look+far", "far+look+look look+look look", nil},
		"but not across servers": {"press+far+other+farlook", "far+press farlook+press press other", nil},
		"but not if concurrent":  {"press+press+look", "look+press+press press+press press", func(t *belay.Tool) { t.Concurrent = true }},
		"also if sequential":     {"other+press+look", "other press look", func(t *belay.Tool) { t.Sequential = true }},
		"by a second route": {"far+other+press+farlook", "far other press farlook", func(t *belay.Tool) {
			t.Routes = append(t.Routes, deskRoute{name: "spare", server: "far"})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				d, tools := newDesk(c.edit)
				rounds, result, err := d.drive(r, r.Runtime, agentOf(answers(c.answer), tools...), false)
				r.outcome(result, err, belay.StatusSucceeded)
				r.equal("calls in flight", strings.Join(rounds, " "), c.rounds)
			})
		})
	}
}

func TestCallsToOneServerKeepTheirOrderAcrossACrash(t *testing.T) {
	scenario(t, func(r *rig) {
		d, tools := newDesk(nil)
		agent := agentOf(answers("press+look+look"), tools...)
		if _, _, err := d.drive(r, r.process(belaytest.CrashBefore(r.store, 5)), agent, false); !errors.Is(err, belaytest.ErrCrashed) {
			r.Fatal(err)
		}
		rounds, result, err := d.drive(r, r.Runtime, agent, false)
		r.outcome(result, err, belay.StatusSucceeded)
		r.equal("calls in flight", rounds, []string{"look", "look"})
	})
}

// pressing is a story, and how often it must press whichever of its calls finishes first.
type pressing struct {
	outer, left, right string
	edit               func(*belay.Tool)
	presses            int
}

func testPressing(t *testing.T, stories map[string]pressing) {
	for name, c := range stories {
		for _, reverse := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", reverse), func(t *testing.T) {
				scenario(t, func(r *rig) {
					d, tools := newDesk(c.edit)
					agent := agentOf(answers(c.outer), append(tools[:len(tools):len(tools)], helper("left", c.left, tools), helper("right", c.right, tools))...)
					_, result, err := d.drive(r, r.Runtime, agent, reverse)
					r.outcome(result, err, belay.StatusSucceeded)
					r.equal("presses", d.presses(), c.presses)
				})
			})
		}
	}
}

func TestAnUndeclaredWriteRunsAgainAfterOtherWork(t *testing.T) {
	testPressing(t, map[string]pressing{
		"an idempotent call":               {outer: "press save press", presses: 2},
		"an idempotent call and a failure": {outer: "press save broken press", presses: 2},
		"reads":                            {outer: "press look press look press", presses: 3},
		"an untrusted read":                {outer: "press peek press", presses: 2},
		"a read in the first answer":       {outer: "press+look press", presses: 2},
		"a read in the second answer":      {outer: "press look+press", presses: 2},
		"an inner agent's read":            {outer: "press left press", left: "look", presses: 2},
		"a read, with an old failure":      {outer: "broken press look press", presses: 2},
		"a read, once trouble is past":     {outer: "press broken save press look press", presses: 3},
		"but not after nothing":            {outer: "press press", presses: 1},
		"but not after an earlier read":    {outer: "look+press press+look", presses: 1},
		"but not after an idle agent":      {outer: "press left press", presses: 1},
		"but not after its own agent":      {outer: "left left", left: "press", presses: 1},
		"but not after a failure":          {outer: "press look broken press", presses: 1},
		"but not after an inner failure":   {outer: "press left press", left: "broken look", presses: 1},
		"but not if declared":              {outer: "press save look press", edit: func(t *belay.Tool) { t.Undeclared = false }, presses: 1},
		"but not if OnRepeat is set":       {outer: "press save look press", edit: func(t *belay.Tool) { t.OnRepeat = belay.RepeatSkip }, presses: 1},
	})
}

func TestFinishingOrderDecidesNoRepeat(t *testing.T) {
	testPressing(t, map[string]pressing{
		"a read beside the first":            {outer: "press+glance press", presses: 1},
		"a read beside the second":           {outer: "press glance+press", presses: 1},
		"a write beside the first one's row": {outer: "press+far+farlook press", presses: 1},
		"a write beside the second's row":    {outer: "press far+look+press", edit: func(t *belay.Tool) { t.Undeclared = false }, presses: 1},
		"a write beside a sequential one":    {outer: "press far+left", left: "glance press", edit: func(t *belay.Tool) { t.Undeclared, t.Sequential = false, true }, presses: 1},
		"a failure beside the first":         {outer: "press+broken look press", presses: 1},
		"a failure beside the second":        {outer: "press broken+look+press", presses: 2},
		"an agent beside the first":          {outer: "press+left press", left: "glance save other", presses: 1},
		"a repeat inside one of them":        {outer: "left+right", left: "press press", right: "other save press", presses: 2},
		"one of them ends with the write":    {outer: "left+right press", left: "press save", right: "glance press", presses: 2},
		"both of them go on":                 {outer: "left+right press", left: "press save", right: "press look", presses: 3},
		"equal calls after a read":           {outer: "press look press+press", presses: 3},
	})
}

func TestAnInnerAgentDoesNotRepeatWhatOneBesideItHasMade(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		slow := belay.NewTool("look", "", belay.Read, func(context.Context, args) (string, error) {
			time.Sleep(time.Second)
			return "seen", nil
		})
		tools := []*belay.Tool{pay.tool("charge", belay.Write), slow}
		r.run(agentOf(answers("left+right"), helper("left", "charge", tools), helper("right", "look charge", tools)), belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
	})
}

func TestNeverAllowsOneSuccess(t *testing.T) {
	testPressing(t, map[string]pressing{
		"in one answer":        {outer: "press+other+press", edit: never, presses: 1},
		"in concurrent calls":  {outer: "press+press", edit: func(t *belay.Tool) { never(t); t.Concurrent = true }, presses: 1},
		"in agents":            {outer: "left+right+press", left: "press", right: "glance press", edit: never, presses: 1},
		"after all other work": {outer: "press save other look press", edit: never, presses: 1},
	})
	t.Run("after a failure", func(t *testing.T) {
		scenario(t, func(r *rig) {
			pay := replying(belay.Fail(errors.New("declined")), "rcpt-1")
			r.run(agentOf(answers("charge+charge+charge"), with(pay.tool("charge", belay.Write), never)), belay.StatusSucceeded)
			r.equal("calls", pay.count(), 2)
		})
	})
}

func TestNeverWaitsForAnEqualWriteInDoubt(t *testing.T) {
	for _, outer := range []string{"charge+charge", "left+right"} {
		t.Run(outer, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := new(service)
				tools := []*belay.Tool{with(pay.tool("charge", belay.Write, belaytest.LostReply), never)}
				agent := agentOf(answers(outer), tools[0], helper("left", "charge", tools), helper("right", "charge", tools))
				r.run(agent, belay.StatusPaused)
				r.restart()
				for _, pending := range r.run(agent, belay.StatusPaused).Pending {
					if pending.Kind == belay.PendingUnknown {
						r.ok(r.ResolveDone(r.Context(), "r1", pending.Step, "rcpt-9"))
					}
				}
				r.run(agent, belay.StatusSucceeded)
				r.equal("charges", pay.count(), 1)
			})
		})
	}
}

func undeclared(s *service, faults ...belaytest.Fault) *belay.Tool {
	return with(s.tool("press", belay.Write, faults...), func(t *belay.Tool) { t.Undeclared = true })
}

func TestAfterACrashAReadLetsNoWriteRepeat(t *testing.T) {
	// The appends are the start, an answer, an intent, a result, an answer, a result, an answer and an intent.
	for effect, want := range map[belay.Effect]map[int]int{belay.Read: {2: 2, 5: 1, 6: 1, 7: 1, 8: 1}, belay.Idempotent: {5: 2, 6: 2, 7: 2, 8: 2}} {
		for n, presses := range want {
			t.Run(fmt.Sprint(effect, n), func(t *testing.T) {
				scenario(t, func(r *rig) {
					keys := new(service)
					agent := agentOf(answers("press between press"), undeclared(keys), new(service).tool("between", effect))
					r.crashAt(n, agent)
					r.run(agent, belay.StatusSucceeded)
					r.equal("presses", keys.count(), presses)
				})
			})
		}
	}
}

func TestAWriteThatWasLetThroughIsNoRepeatAfterItsOwnTrouble(t *testing.T) {
	scenario(t, func(r *rig) {
		keys := new(service)
		agent := agentOf(answers("press look press"), undeclared(keys, belaytest.Pass, belaytest.Unreachable), new(service).tool("look", belay.Read))
		r.crashAt(10, agent)
		r.run(agent, belay.StatusSucceeded)
		r.equal("presses", keys.count(), 2)
	})
}

func TestAModelsFailureLetsNoWriteRepeat(t *testing.T) {
	scenario(t, func(r *rig) {
		keys, press := new(service), call("press", args{})
		r.run(agentOf(script(press, call("look", args{}), down, press, done), undeclared(keys), new(service).tool("look", belay.Read)), belay.StatusSucceeded)
		r.equal("presses", keys.count(), 1)
	})
}

func TestTheOrderOfAnAnswerOutlivesAPersonsDecision(t *testing.T) {
	scenario(t, func(r *rig) {
		keys, sequential := new(service), func(t *belay.Tool) { t.Sequential = true }
		agent := agentOf(answers("press+save press"), with(undeclared(keys, belaytest.LostReply), sequential), with(new(service).tool("save", belay.Idempotent), sequential))
		r.ok(r.ResolveDone(r.Context(), "r1", r.pending(agent, belay.PendingUnknown).Step, "pressed"))
		r.run(agent, belay.StatusSucceeded)
		r.equal("presses", keys.count(), 2)
	})
}

func TestASkippedRepeatIsAWarning(t *testing.T) {
	scenario(t, func(r *rig) {
		m := turns(charge, charge, done)
		agent := agentOf(m, new(service).tool("charge", belay.Write))
		for range 2 { // The second start returns the stored result.
			warnings := r.run(agent, belay.StatusSucceeded).Warnings
			r.equal("warnings", len(warnings), 1)
			r.contains(strings.Join(warnings, ""), "step 2.0 (charge)", "on_repeat: run")
		}
		r.contains(lastSeen(m), "Not run again")
		r.lacks(lastSeen(m), "on_repeat")

		for _, id := range []string{"first", "second"} {
			r.in.RunID = id
			r.equal("warnings with once_by", r.run(agentOf(turns(charge, done), once(agent.Tools[0])), belay.StatusSucceeded).Warnings, []string{})
		}
	})
}
