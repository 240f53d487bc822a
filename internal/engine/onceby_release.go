package engine

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// This file frees once_by values: when their writes are undone, and when a person asks for it.

// onceLogOf returns the log of a write's once_by value, and reports whether it has one. The journal
// knows better than today's tool, but does not for a write that a person has made.
func onceLogOf(c *turn.Call, scope string) (journal.Log, bool) {
	switch {
	case c.Intent != nil && c.Intent.Once != "":
		return journal.Log{Kind: ReservationKind, Name: c.Intent.Once}, true
	case c.Definition != nil && len(c.Definition.OnceBy) > 0:
		return reservationLog(c, scope), true
	}
	return journal.Log{}, false
}

// reservationOf returns the reservation that a write holds, and the length of its log. The length is
// zero if the write holds none.
func (eng *Engine) reservationOf(ctx context.Context, start event.Start, c *turn.Call) (Reservation, int, error) {
	log, reserved := onceLogOf(c, start.Scope)
	if !reserved {
		return Reservation{}, 0, nil
	}
	last, length, err := step.ReadLast[Reservation](ctx, eng.store, log)
	// The write may have come to this run through a rewind, from a run with the same nonce.
	if err != nil || last.Nonce != start.Nonce || state.Original(last.Step) != state.Original(c.ID) {
		return Reservation{}, 0, err
	}
	return last, length, nil
}

// reopenReservation drops the copy of a write's result from its reservation. Other steps with that value
// then look into this run, and find out whether the write has been undone. It returns the run that
// has used the result so far, if another has.
func (o *owner) reopenReservation(ctx context.Context, c *turn.Call) (takenBy string, err error) {
	log, reserved := onceLogOf(c, o.x.About.Scope)
	if !reserved {
		return "", nil
	}
	held, err := o.holdValue(ctx, log)
	if err != nil {
		return "", err
	}
	defer held.Release()
	last, length, err := o.reservationOf(ctx, step.View(o.log, (*state.Run).Copy).Start, c)
	if length == 0 || last.Result == nil && last.Run == o.in.RunID && last.Step == c.ID {
		return last.TakenBy, err
	}
	last.Run, last.Step, last.Result = o.in.RunID, c.ID, nil
	return last.TakenBy, held.Append(ctx, length, journal.Summary{}, last)
}

// ReleaseOnce implements the method of belay.Runtime that has this name.
func (eng *Engine) ReleaseOnce(ctx context.Context, scope, tool string, values json.RawMessage) error {
	object := schema.Object(string(values))
	if len(object) == 0 {
		return refuse.Usagef(`give the once_by arguments as a JSON object, such as {"invoice": "17"}`)
	}
	if err := refuse.BadID("tool's name", tool); err != nil {
		return err
	}
	held, err := eng.holdValue(ctx, valueLog(tool, slices.Collect(maps.Keys(object)), object, scope))
	if err != nil {
		return err
	}
	defer held.Release()
	last, length, err := step.ReadLast[Reservation](ctx, eng.store, held.Log)
	switch {
	case errors.Is(err, journal.ErrDamaged):
		return lease.Replace(ctx, held, journal.Summary{}, []Reservation{{}})
	case err != nil:
		return err
	case length == 0:
		return refuse.NotFoundf("no call of %s has used these values; give exactly its once_by arguments, and its run's scope if that has one", tool)
	case last.Run == "":
		return nil
	}
	if err := eng.checkSettled(ctx, last); err != nil {
		return err
	}
	return held.Append(ctx, length, journal.Summary{}, Reservation{})
}

// checkSettled refuses to free a value whose run can still find out what became of its write.
func (eng *Engine) checkSettled(ctx context.Context, last Reservation) error {
	if last.Result != nil {
		return nil
	}
	run, err := eng.Load(ctx, last.Run, nil)
	if errors.Is(err, refuse.ErrNotFound) || errors.Is(err, journal.ErrDamaged) {
		return nil // Only a person can ever free it.
	}
	if err != nil || run.Start.Nonce != last.Nonce {
		return err
	}
	if _, open := last.Outcome(run); open {
		return refuse.Usagef("step %s of run %q holds this value, and is not settled; settle that step first", last.Step, last.Run)
	}
	return nil
}
