package metrics_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

func TestAWaitIsCountedByWhatEndsIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: journal.NewMemory()}
		other, p := start(t, store.Store), start(t, store)
		for id, wait := range map[string]route.Wait{
			"sleep":  {Kind: route.Sleep, Duration: time.Hour},
			"signal": {Kind: route.Signal, Name: "paid"},
			"ask":    {Kind: route.Ask, Question: "Which size?", Timeout: time.Hour},
		} {
			agent := billing(belay.WaitTool("wait", "", wait), belaytest.Script(belaytest.Call("wait", "{}")))
			agent.Name = id
			other.run(id, agent, belay.StatusPaused)
		}
		for range 2 {
			time.Sleep(5 * time.Second)
			p.want("runs_paused", map[string]float64{"runs_paused sleep time": 1, "runs_paused signal signal": 1, "runs_paused ask person": 1})
		}
		if store.reads != 3 {
			t.Errorf("three runs took %d readings", store.reads)
		}
	})
}

func TestARunThatUndoesItselfCountsAsFailed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := start(t, journal.NewMemory())
		agent := billing(p.tool(), belaytest.Turns(charge, belaytest.Call("ship", "{}")))
		agent.Tools[0].Undo, agent.OnFailure = belay.NothingToUndo(), belay.FailureUndo
		agent.Tools = append(agent.Tools, belay.NewTool("ship", "", belay.Write, func(context.Context, args) (string, error) {
			return "", belay.Stop(errors.New("out of stock"))
		}))
		p.run("r", agent, belay.StatusCancelled)
		if _, err := p.Rewind(t.Context(), "r", "1", "again"); err != nil {
			t.Fatal(err)
		}
		p.want("(runs|undos|rewinds|repeats_prevented)_total", map[string]float64{
			"runs_total billing failed": 1, "runs_total billing cancelled": 1, "undos_total billing": 1, "rewinds_total billing": 1})
	})
}
