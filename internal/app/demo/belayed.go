package demo

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
	"github.com/belay/belay/store/sqlite"
)

// runBelayed runs the agent under Belay. It is the same code on a first start
// and after a failure or a crash.
func (a *agentProcess) runBelayed(ctx context.Context) error {
	agent, err := a.agent()
	if err != nil {
		return err
	}
	return withRuntime(ctx, a.Journal, func(rt *belay.Runtime) error {
		result, err := rt.Run(ctx, agent, a.Bill.input())
		if errors.Is(err, belay.ErrCancelled) && result.Undoing {
			return nil // The run has failed and is undone, so another start would do nothing.
		}
		return err
	})
}

// withRuntime calls use with a runtime on the SQLite file at path.
func withRuntime(ctx context.Context, path string, use func(*belay.Runtime) error) error {
	store, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	defer store.Close()
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return err
	}
	return use(rt)
}

// findTool is the tool that only the encore's agent has.
const findTool = "find_invoice"

// agent can check on a charge. The encore's cannot, and finds invoices instead.
func (a *agentProcess) agent() (*belay.Agent, error) {
	var problems []error
	get := func(path string) route.Route {
		r, err := rest.New(rest.Config{Method: http.MethodGet, URL: a.URL + path})
		problems = append(problems, err)
		return r
	}
	charge := &belay.Tool{
		Name: chargeTool.Name, Description: chargeTool.Description, Parameters: chargeTool.Parameters,
		Effect: belay.Write, Routes: []route.Route{a.charge},
	}
	agent := &belay.Agent{Name: "billing", Models: []model.Model{a.model}, Retry: belay.Retry{Attempts: Attempts}, Tools: []*belay.Tool{charge}}
	if a.Encore {
		agent.Tools = append(agent.Tools, &belay.Tool{
			Name: findTool, Description: "Find an invoice.", Effect: belay.Read, Retry: belay.Retry{Attempts: 3},
			Parameters: json.RawMessage(`{"type": "object", "properties": {"invoice": {"type": "string"}}}`),
			Routes:     []route.Route{get("/invoices"), get("/replica/invoices")},
		})
	} else {
		charge.Check = get("/charges/{invoice}")
	}
	if a.Ships {
		refund, err := rest.New(rest.Config{URL: a.URL + "/charges/{$result.id}/refund"})
		problems = append(problems, err)
		charge.Undo, agent.OnFailure = &belay.Undo{Route: refund}, belay.FailureUndo
		agent.Tools = append(agent.Tools, &belay.Tool{
			Name: shipTool.Name, Description: shipTool.Description, Parameters: shipTool.Parameters,
			Effect: belay.Write, Routes: []route.Route{a.ship}, Required: true,
		})
	}
	return agent, errors.Join(problems...)
}
