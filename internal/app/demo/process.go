package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
)

// task is what a child process is asked to do.
type task struct {
	URL string
	// Journal is empty for the plain loop.
	Journal string
	Bill    Bill
	// Ships gives the agent a tool that ships the order.
	Ships bool
	// Encore selects the encore's agent.
	Encore bool
}

var (
	chargeTool = model.Tool{Name: "charge", Description: "Charge an invoice.", Parameters: belay.SchemaOf[Bill]()}
	shipTool   = model.Tool{Name: "ship", Description: "Ship the order.", Parameters: belay.SchemaOf[struct{}]()}
)

// agentProcess holds what the plain loop and the agent under Belay both need.
type agentProcess struct {
	task
	model               model.Model
	charge, ship, story route.Route
}

// Act is the child process: it reads its task from stdin and runs the agent once.
// It gives up when stdin ends, so that it does not outlive the demo.
func Act(ctx context.Context, stdin io.Reader) error {
	var a agentProcess
	if err := json.NewDecoder(io.LimitReader(stdin, maxRequest)).Decode(&a.task); err != nil {
		return fmt.Errorf("only the demo itself can start its agent: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, stdin)
		cancel()
	}()

	if err := a.connect(); err != nil {
		return err
	}
	if a.Journal == "" {
		return a.runPlain(ctx)
	}
	return a.runBelayed(ctx)
}

func (a *agentProcess) connect() (err error) {
	if a.model, err = openai.Chat(model.Config{Model: "scripted", BaseURL: a.URL + "/v1"}); err != nil {
		return err
	}
	if a.charge, err = rest.New(rest.Config{URL: a.URL + "/charges"}); err != nil {
		return err
	}
	if a.ship, err = rest.New(rest.Config{URL: a.URL + "/parcels"}); err != nil {
		return err
	}
	a.story, err = rest.New(rest.Config{URL: a.URL + "/story"})
	return err
}
