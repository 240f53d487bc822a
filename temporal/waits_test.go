package temporal

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

func testTimeouts(r *rig) {
	const length = 1500 * time.Millisecond
	r.agent.Tools = append(r.agent.Tools,
		belay.WaitTool("sleep", "", route.Wait{Kind: route.Sleep, Duration: length}),
		belay.WaitTool("await", "", route.Wait{Kind: route.Signal, Name: "private", Timeout: length}),
		belay.WaitTool("ask", "", route.Wait{Kind: route.Ask, Question: "private", Timeout: length}))
	r.agent.Models = []model.Model{belaytest.Turns(belaytest.Call("sleep", "{}"), belaytest.Call("await", "{}"), belaytest.Call("ask", "{}"),
		belaytest.Call("charge", "{}"), belaytest.Say("done"))}
	r.work(r.Fleet)
	r.submit()
	r.ends(belay.StatusSucceeded, 1)
	if timers := strings.Count(strings.Join(r.history(), "\n"), `"status":"paused","due":`); timers < 3 {
		r.Errorf("the workflow was told of %d times to wake, want 3", timers)
	}
	r.keptPrivate()
}

func TestAWaitThatHasJustEndedIsNotLeftToTheSlowRecheck(t *testing.T) {
	result := &belay.Result{Pending: []belay.Pending{{Kind: belay.PendingApproval}, {Kind: belay.PendingSignal, Until: time.Now().Add(-time.Millisecond)}}}
	if due := untilDue(result); due != overdueRecheck {
		t.Errorf("it is due in %v", due)
	}
}

func testWorkflow(r *rig) {
	order := belay.NewWorkflow("order", func(ctx context.Context, flow *belay.Flow, item string) (string, error) {
		paid, err := belay.WaitForSignal[string](ctx, flow, "paid", 0)
		if err != nil {
			return "", err
		}
		size, err := flow.Ask(ctx, "Which size?", 0)
		return item + " " + paid + " " + size, err
	})
	ctx, stop := context.WithCancel(r.ctx)
	var worker sync.WaitGroup
	defer func() { stop(); worker.Wait() }()
	worker.Go(func() {
		if err := r.on(r.store).WorkAll(ctx, r.agent, order.Agent); err != nil {
			r.Error(err)
		}
	})
	r.run(belay.StatusSucceeded)

	_, err := order.Submit(r.ctx, r.Runtime, belay.Input{RunID: "o"}, "shirt")
	r.ok(err)
	follow := func(want belay.PendingKind) belay.Pending {
		r.Helper()
		result, err := r.Fleet.Run(r.ctx, order.Agent, belay.Input{RunID: "o", IfDue: true})
		if result == nil || len(result.Pending) != 1 || result.Pending[0].Kind != want {
			r.Fatalf("got %+v and %v, want a pause for a %s", result, err, want)
		}
		return result.Pending[0]
	}
	r.ok(r.Wake(r.ctx, "o"))
	follow(belay.PendingSignal)
	r.ok(r.Runtime.SendSignal(r.ctx, "o", belay.Signal{Name: "for no wait"}))
	follow(belay.PendingSignal)
	r.ok(r.Runtime.SendSignal(r.ctx, "o", belay.Signal{Name: "paid", Value: json.RawMessage(`"by card"`)}))
	r.ok(r.Runtime.Answer(r.ctx, "o", follow(belay.PendingQuestion).Step, "large"))
	result, err := r.Fleet.Run(r.ctx, order.Agent, belay.Input{RunID: "o", IfDue: true})
	r.ok(err)
	if out, err := order.OutputOf(result); out != "shirt by card large" {
		r.Errorf("got %q and %v", out, err)
	}
}

func testUndo(r *rig) {
	var refunds atomic.Int32
	r.tool.Undo = belay.UndoWith("refund", func(context.Context, struct{}, string) error { refunds.Add(1); return nil })
	r.work(r.Fleet)
	r.submit()
	r.ends(belay.StatusSucceeded, 1)
	r.ok(r.Runtime.Undo(r.ctx, "r1"))
	r.ok(r.Wake(r.ctx, "r1"))
	if r.ends(belay.StatusCancelled, 1); refunds.Load() != 1 {
		r.Errorf("got %d refunds", refunds.Load())
	}
}

func testRewind(r *rig) {
	r.agent.Tools = append(r.agent.Tools, belay.WaitTool("await", "", route.Wait{Kind: route.Signal, Name: "never"}))
	var mended atomic.Bool
	r.agent.Models = []model.Model{belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		switch {
		case !strings.Contains(belaytest.Transcript(req), "receipt"):
			return belaytest.Call("charge", "{}")
		case mended.Load():
			return belaytest.Say("done")
		}
		return belaytest.Call("await", "{}")
	})}
	r.work(r.Fleet)
	r.run(belay.StatusPaused)
	r.sleeps()
	mended.Store(true)
	_, err := r.Runtime.Rewind(r.ctx, "r1", "2", "r2")
	r.ok(err)
	r.ends(belay.StatusCancelled, 1) // Nobody has woken either run.
	r.in.RunID = "r2"
	r.ends(belay.StatusSucceeded, 1)
}
