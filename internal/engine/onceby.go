package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// A tool with once_by succeeds at most once for each value of those arguments, over all runs.
// Each value has a log of its own. Before a step sends the write, it takes that log's lease and
// appends a reservation that points at itself. So the last reservation names the only step that
// may have made the write, and that step's run knows whether it did.

// ReservationKind is the kind of the logs that hold reservations.
const ReservationKind = "once"

// Reservation is a record in the log of one once_by value. One that names no run frees the value.
type Reservation struct {
	Run   string `json:"run"`
	Nonce string `json:"nonce"`
	Step  string `json:"step"`
	// Result is copied here once the write has succeeded, so that it outlives the run.
	Result *event.Result `json:"result,omitempty"`
}

func (r Reservation) sameStep(other Reservation) bool {
	return r.Nonce == other.Nonce && r.Step == other.Step
}

// Outcome finds out from its run what became of a reservation. It returns the reservation with
// its result if the write has succeeded, and reports whether the write may have been made or
// may yet be. If neither holds, the value is free.
func (r Reservation) Outcome(run *state.Run) (_ Reservation, open bool) {
	switch s := run.Step(r.Step); {
	case s.Result != nil && s.Result.Outcome == event.Succeeded:
		r.Result = keptResult(s.Result)
		return r, false
	case s.MayHaveRun():
		return r, true
	case s.Result != nil || run.Status == event.StatusCancelled:
		return r, false
	case s.Hold != nil:
		return r, s.Hold.Kind == event.Escalated // A person may be making the write by hand.
	}
	// A gateway hands a call to its client some time after reserving it, without looking again.
	return r, run.Start.Door == event.Gateway
}

func keptResult(result *event.Result) *event.Result {
	return &event.Result{Outcome: result.Outcome, Sealed: mask.Sealed{Text: result.Text}, Media: result.Media}
}

func reservationLog(c *turn.Call) journal.Log {
	key := map[string]any{}
	for _, name := range c.Definition.OnceBy {
		key[name] = c.Values[name]
		// The number 17 and the string "17" name the same invoice.
		if number, ok := key[name].(json.Number); ok {
			key[name] = schema.Exact(number)
		}
	}
	return journal.Log{Kind: ReservationKind, Name: c.Definition.Name + "/" + schema.Digest(key)}
}

// executeOnce makes a step while it holds the lease of its once_by value, so that other steps
// with that value wait for its outcome.
func (o *owner) executeOnce(ctx context.Context, c *turn.Call, spec *step.Spec) error {
	held, err := lease.Wait(ctx, o.store, reservationLog(c))
	if err != nil {
		return err
	}
	defer held.Release()
	records, err := step.ReadAll[Reservation](ctx, o.store, held.Log)
	if err != nil {
		return err
	}
	record := func(next Reservation) error {
		records = append(records, next)
		return held.Append(ctx, len(records)-1, journal.Summary{}, next)
	}

	mine := Reservation{Run: o.in.RunID, Nonce: o.x.Nonce, Step: c.ID}
	var last Reservation
	if len(records) > 0 {
		last = records[len(records)-1]
	}
	if last.Result == nil && !last.sameStep(mine) {
		if last, spec.Once.InDoubt, err = o.lookUp(ctx, last); err != nil {
			return err
		}
		if last.Result != nil {
			err = record(last)
		} else if spec.Once.InDoubt == "" {
			err = record(mine)
		}
		if err != nil {
			return err
		}
	}

	spec.Once.Result, spec.Once.Confirm = last.Result, held.Confirm
	if err := o.x.Run(ctx, spec); err != nil {
		return err
	}
	if result := o.log.Step(c.ID).Result; result.Outcome == event.Succeeded && last.Result == nil {
		mine.Result = keptResult(result)
		_ = record(mine) // If this is lost, the next step with this value finds the result in the run.
	}
	return nil
}

// lookUp is [Reservation.Outcome] for a run in the store. If the write may have been made, it
// says where.
func (o *owner) lookUp(ctx context.Context, last Reservation) (_ Reservation, inDoubt string, err error) {
	if last.Run == "" {
		return last, "", nil
	}
	run, err := o.Load(ctx, last.Run, nil)
	if errors.Is(err, refuse.ErrNotFound) || err == nil && run.Start.Nonce != last.Nonce {
		return last, fmt.Sprintf("run %q, which is no longer in the store", last.Run), nil
	}
	if err != nil {
		return last, "", err
	}
	last, open := last.Outcome(run)
	if open {
		inDoubt = fmt.Sprintf("step %s of run %q", last.Step, last.Run)
	}
	return last, inDoubt, nil
}
