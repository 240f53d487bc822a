package upkeep

import (
	"context"
	"slices"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// An export may be older than a forgetting in this store, and must not bring back what that has erased.

// dropForgotten takes out of a log what is about runs that this store has forgotten. It may leave no record.
func (k *Keeper) dropForgotten(ctx context.Context, p *logCopy) error {
	switch p.Kind {
	case step.RunKind:
		if forgotten, err := k.endedHere(ctx, p, engine.ForgottenOf(p.Name)); !forgotten {
			return err
		}
		p.records = nil
	case tombstoneKind:
		return k.dropIfHas(ctx, p, engine.ForgottenOf(p.Name))
	case lessonKind:
		var lesson struct{ From string }
		if event.Decode(p.records[0], &lesson) == nil && lesson.From != "" {
			return k.dropIfHas(ctx, p, journal.Log{Kind: forgottenKind, Name: lesson.From})
		}
	case sessionKind:
		return rewriteCopy(ctx, k, p, func(next engine.SessionPointer) []string { return []string{next.Run} },
			func(pointers []engine.SessionPointer, gone map[string]bool) []engine.SessionPointer {
				return slices.DeleteFunc(pointers, func(next engine.SessionPointer) bool { return gone[next.Run] })
			})
	case engine.ReservationKind:
		return rewriteCopy(ctx, k, p, func(r engine.Reservation) []string { return []string{r.Run, r.TakenBy} },
			func(reservations []engine.Reservation, gone map[string]bool) []engine.Reservation {
				if gone[reservations[len(reservations)-1].Run] {
					return nil // The store knows what became of the value.
				}
				return reservationsWithout(reservations, gone)
			})
	}
	return nil
}

func (k *Keeper) dropIfHas(ctx context.Context, p *logCopy, tombstone journal.Log) error {
	forgotten, err := journal.AnyExists(ctx, k.store, tombstone)
	if forgotten {
		p.records = nil
	}
	return err
}

// rewriteCopy has without edit the records of a log, if one of the runs that they name has been forgotten.
func rewriteCopy[T any](ctx context.Context, k *Keeper, p *logCopy, runsOf func(T) []string, without func([]T, map[string]bool) []T) error {
	var values []T
	gone := map[string]bool{}
	err := decodeEach(p, func(value *T) error {
		values = append(values, *value)
		for _, id := range runsOf(*value) {
			if forgotten, err := journal.AnyExists(ctx, k.store, engine.ForgottenOf(id)); err != nil {
				return err
			} else if forgotten {
				gone[id] = true
			}
		}
		return nil
	})
	if err != nil || len(gone) == 0 {
		return err
	}
	p.records, err = event.EncodeAll(without(values, gone))
	return err
}

// checkNotHere refuses the tombstone of a forgotten run if the store has that run, which could still
// be read here, or do the rest of its work again.
func (k *importer) checkNotHere(ctx context.Context, p *logCopy) error {
	if p.Kind != forgottenKind {
		return nil
	}
	if k.runs == nil {
		k.runs = map[string]string{}
		for head, err := range k.Heads(ctx, journal.Query{Kind: step.RunKind}) {
			if err != nil {
				return err
			}
			k.runs[engine.ForgottenOf(head.Log.Name).Name] = head.Log.Name
		}
	}
	if id, here := k.runs[p.Name]; here {
		return refuse.Usagef("run %q has been forgotten where it was exported, and this store has a run with that id; forget it here first", id)
	}
	return nil
}
