package demo

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/belay/belay"
)

// Encore is a run that waits for a person to say whether its charge was made.
type Encore struct {
	// Agent continues the run, for as long as the stage is open.
	Agent    *belay.Agent
	RunID    string
	Bill     Bill
	services *services
}

// Ledger returns what the payment service has booked for the bill so far.
func (e *Encore) Ledger() []Charge { return e.services.outcome().Ledger }

// Encore adds two runs to the journal, on which rt must be. The first is made in rt,
// whose breakers then have something to show. The second is killed inside its charge,
// and left paused. It may be called once, after [Stage.Play].
func (s *Stage) Encore(ctx context.Context, rt *belay.Runtime) (*Encore, error) {
	a := agentProcess{task: task{URL: s.belay.url, Journal: s.Journal(), Bill: undecided.bill, Encore: true}}
	if err := a.connect(); err != nil {
		return nil, err
	}
	agent, err := a.agent()
	if err != nil {
		return nil, err
	}
	s.belay.begin(rerouted)
	if _, err := rt.Run(ctx, agent, rerouted.bill.input()); err != nil {
		return nil, err
	}

	s.belay.begin(undecided)
	cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	if err := runProcess(cmd, s.belay, a.task); cmd.ProcessState == nil {
		return nil, fmt.Errorf("the demo cannot start its agent: %w", err)
	}
	_, err = rt.Run(ctx, agent, belay.Input{RunID: a.Bill.runID()})
	if _, paused := errors.AsType[*belay.PausedError](err); !paused {
		return nil, errors.Join(errors.New("the demo's last run did not pause"), err)
	}
	return &Encore{Agent: agent, RunID: a.Bill.runID(), Bill: a.Bill, services: s.belay}, nil
}
