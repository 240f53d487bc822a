package stats

import (
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/money"
)

// Expense is an attempt of a model request that may have been paid for, whether or not its end was recorded.
type Expense struct {
	Route string
	At    time.Time
	// Charge is nil if the model had no price. Recovery is then what the charge would say.
	Charge   *money.Charge
	Recovery bool
	// Replayed is when its answer was first taken from the journal.
	Replayed time.Time
	// Cause is the tool whose failure has caused the request, if one has.
	Cause string

	step     string
	answered bool
}

// AddTo adds what was spent to a sum.
func (e Expense) AddTo(sum *money.Sum) {
	if e.Charge != nil {
		sum.Add(*e.Charge)
	} else {
		sum.AddUnpriced(e.Recovery)
	}
}

// AddSavingTo adds the answer's cost to what replay has saved.
func (e Expense) AddSavingTo(sum *money.Sum) {
	if e.Charge != nil {
		sum.Saved.Add(e.Charge.Figure())
		sum.Priced = true
	} else {
		sum.Saved.Unknown++
	}
}

func (r *Reader) visitExpense(run *state.Run, e *event.Event) {
	expense := Expense{At: e.At, step: e.Step, answered: e.Result != nil && e.Result.Answer != nil}
	switch {
	case e.Earmark != nil:
		expense.Route, expense.Charge = e.Earmark.Route, &e.Earmark.Charge
		r.earmarks[e.Step] = len(r.expenses)
	case e.Attempt != nil && e.Attempt.Cost != nil:
		expense.Route, expense.Charge = e.Attempt.Route, e.Attempt.Cost
		if i, ok := r.earmarks[e.Step]; ok {
			r.expenses[i] = expense
			delete(r.earmarks, e.Step)
			return
		}
	case run.IsUnpriced(e):
		expense.Route, expense.Recovery = e.Attempt.Route, e.Attempt.Failure != nil || run.ForRecovery(e.Step)
	default:
		return
	}
	r.expenses = append(r.expenses, expense)
}

// Expenses returns those of a run whose events have all been visited.
func (r *Reader) Expenses(run *state.Run) []Expense {
	for i := range r.expenses {
		expense := &r.expenses[i]
		if expense.Cause, _ = causeOf(run, run.Step(expense.step)); expense.answered {
			expense.Replayed = r.trail(expense.step).replayed
		}
	}
	return r.expenses
}
