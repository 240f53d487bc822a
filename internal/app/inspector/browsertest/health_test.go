package browsertest

import (
	"context"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

func TestHealthShowsEachToolWithItsRoutes(t *testing.T) {
	s := newSite(t, &site{loseReplies: 1, more: "breaker: {failures: 1}"})
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.sees(status, "paused")
	b.visit("#/health")
	b.sees(".stats .route", "/charges", "open", "1 of 1")
	b.sees(".breakers", "used by charge")
}

func TestAFailureHasAPartForEachModel(t *testing.T) {
	s := newSite(t, &site{})
	s.seed(func(ctx context.Context, rt *belay.Runtime) {
		broke := belaytest.Turns(belaytest.Reply{Err: &failure.Error{Class: failure.Quota, Message: "there is no credit left"}})
		locked := belaytest.Turns(belaytest.Reply{Err: &failure.Error{Class: failure.Auth, Message: "the key has expired"}})
		agent := &belay.Agent{Name: "support", Retry: belay.Retry{Base: time.Millisecond}, Models: []model.Model{broke.Named("first"), locked.Named("second")}}
		_, _ = rt.Run(ctx, agent, belay.Input{RunID: "r", Prompt: "Help."})
	})
	b := open(t, s.url+"/#/runs/r")
	b.sees(".reason li:nth-child(1)", "irst failed once (quota)", "no credit left")
	b.sees(".reason li:nth-child(2)", "econd failed once (auth)", "key has expired")
	b.looks("reasons")
}

func TestTimeInTheQueueForARouteIsShown(t *testing.T) {
	s := newSite(t, &site{})
	s.seed(func(ctx context.Context, rt *belay.Runtime) {
		// Three runs open the breaker, so that the last must wait for its turn to probe.
		for _, runID := range []string{"a", "b", "c", "last"} {
			agent := &belay.Agent{Name: "reconcile", Retry: belay.Retry{Attempts: 1, Base: time.Second}}
			_, _ = rt.RunFlow(ctx, agent, belay.Input{RunID: runID}, func(ctx context.Context, f *belay.Flow) (string, error) {
				return belay.Do(ctx, f, belay.Task{Name: "match", Effect: belay.Read}, 1, func(context.Context, int) (string, error) {
					return "", &failure.Error{Class: failure.Transient, Message: "the ledger is down"}
				})
			})
		}
	})
	b := open(t, s.url+"/#/runs/last")
	b.sees(".row.attempt", "queued ")
	b.sees(".detail", "Queued", "behind the route’s breaker")
	b.looks("queued")
}

func TestCostsAreShownWhereThereIsAPrice(t *testing.T) {
	s := newSite(t, &site{price: ", price: {input: 1000, output: 2000}"})
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.sees(status, "succeeded")
	b.sees(".summary", "Spent\n0.28", "Of that on recovery\n0", "Saved by replay\n0")
	b.sees(".detail", "Cost\n0.14")
	b.looks("cost")
	b.visit("#/health")
	b.sees(".figures", "Spent\n0.28")
	b.sees(".stats", "spent 0.28")
	b.looks("health-cost")
}
