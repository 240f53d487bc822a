package engine

import (
	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/money"
)

// checkCostsOf fails the try if an inner agent cannot be kept within the limits on cost. One that
// comes from a flow's code or a toolset was not in sight when the run was validated.
func (o *owner) checkCostsOf(inner *belaytype.Agent) error {
	if err := belaytype.ValidateCostWithin(inner, o.limits); err != nil {
		return &step.Failure{Reason: err.Error()}
	}
	return nil
}

// tellSaved tells the observers what replay has saved since they were last told.
func (o *owner) tellSaved() {
	saved := step.View(o.log, func(run *state.Run) money.Amount {
		told := o.saved
		o.saved = max(told, run.Costs.Saved.Amount)
		return o.saved - told
	})
	if saved > 0 {
		o.observers.tell(belaytype.Event{Kind: belaytype.EventReplayed, RunID: o.in.RunID, Agent: o.agent.Name, Saved: saved.Float()})
	}
}

func costOf(run *state.Run) *belaytype.Cost { return run.Costs.Report() }
