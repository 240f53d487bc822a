package belaytype

import (
	"errors"

	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/model"
)

// Cost is what model requests have cost, in the unit of their [model.Price], and by the prices
// that held when they were made. An amount is nil if it is unknown.
type Cost struct {
	// Spent is all that is known to have been spent.
	Spent *float64 `json:"spent"`
	// Recovery is the part of Spent that went on failed attempts, on turns that follow a
	// correction, on reflection and on the interpreter.
	Recovery *float64 `json:"recovery"`
	// Saved is the cost of the answers that were taken from the journal in place of asking
	// for them again. Each counts once. It is zero for a step or an attempt.
	Saved *float64 `json:"saved"`

	// Partial is set if the amounts may be too low. UnknownAttempts counts the attempts that
	// make them so: their model had no price, their provider did not report all their tokens,
	// or they have not ended.
	Partial         bool `json:"partial"`
	UnknownAttempts int  `json:"unknown_attempts"`
	// AtMost is what a partial Spent can come to in all, if that can be told.
	AtMost *float64 `json:"at_most,omitempty"`
}

// minCost is the smallest amount that is counted, and maxCost the highest limit.
const minCost, maxCost = 1e-9, 1e9

func (l Limits) validateCost() error {
	if l.Cost != 0 && !(l.Cost >= minCost && l.Cost <= maxCost) {
		return errors.New("its limit on cost is out of range; give one from a billionth to a billion, or zero for none")
	}
	return nil
}

func (a *Agent) validateCostWithin(run Limits) error {
	if own := a.Limits.Cost; own != 0 && (run.Cost == 0 || run.Cost > own) {
		return refuse.Usagef("agent %q: its limit on cost would not hold, since that limit covers a whole run; give it to the outermost agent", a.Name)
	}
	for _, models := range [][]model.Model{a.Models, a.ReflectModels, {a.Interpreter}} {
		for _, m := range models {
			if m == nil {
				continue
			}
			info := m.Info()
			if err := info.Price.Validate(); err != nil {
				return refuse.Usagef("agent %q: model %s: %w", a.Name, info.ID, err)
			}
			if run.Cost != 0 && info.Price == nil {
				return refuse.Usagef("agent %q: limits.cost cannot be kept, because model %s has no price; give it one", a.Name, info.ID)
			}
		}
	}
	return nil
}
