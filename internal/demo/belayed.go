package demo

import (
	"context"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
	"github.com/belay/belay/store/sqlite"
)

// runBelayed runs the agent under Belay. It is the same code on a first start
// and after a failure or a crash.
func (a *actor) runBelayed(ctx context.Context) error {
	check, err := rest.New(rest.Config{Method: http.MethodGet, URL: a.URL + "/charges/{invoice}"})
	if err != nil {
		return err
	}
	agent := &belay.Agent{
		Name:   "billing",
		Models: []model.Model{a.model},
		Retry:  belay.Retry{Attempts: Attempts},
		Tools: []*belay.Tool{{
			Name: chargeTool.Name, Description: chargeTool.Description, Parameters: chargeTool.Parameters,
			Effect: belay.Write, Routes: []route.Route{a.charge}, Check: check,
		}},
	}
	store, err := sqlite.Open(ctx, a.Journal)
	if err != nil {
		return err
	}
	defer store.Close()
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return err
	}
	_, err = rt.Run(ctx, agent, belay.Input{RunID: a.Bill.runID(), Prompt: a.Bill.prompt()})
	return err
}
