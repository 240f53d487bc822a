package upkeep

import (
	"context"
	"errors"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// unknownRun is named by a reservation that replaces a damaged one. No run has this nonce, so
// the new store holds the once_by value as in doubt.
var unknownRun = engine.Reservation{Run: "(unknown)", Nonce: "(unknown)"}

// damaged reports whether a record of the log is garbled.
func (p logCopy) damaged() bool {
	return len(p.records) > 0 && errors.Is(p.inspect(), journal.ErrDamaged)
}

// replaceDamaged returns what an export holds in place of a damaged log, so that the new store
// repeats nothing that the log stood for. It adds the loss to the report.
func (k *Keeper) replaceDamaged(ctx context.Context, head journal.Head, report *belaytype.ExportReport) (_ *logCopy, err error) {
	leftOut := func() *belaytype.LeftOut {
		if report.LeftOut == nil {
			report.LeftOut = &belaytype.LeftOut{Runs: []string{}, Reservations: []string{}}
		}
		return report.LeftOut
	}
	p := &logCopy{Log: head.Log, summary: head.Summary}
	var values []any // A cache has none, because no guarantee rests on it.
	switch head.Log.Kind {
	case step.RunKind:
		leftOut().Runs = append(leftOut().Runs, head.Log.Name)
		p.Log, p.summary = step.TombstoneOf(head.Log.Name), journal.Summary{Status: head.Status, Label: head.Label}
		fallthrough
	case tombstoneKind, forgottenKind:
		values = append(values, tombstone{Length: head.Length, Pruned: head.Updated.UTC()})
	case engine.ReservationKind:
		leftOut().Reservations = append(leftOut().Reservations, head.Log.Name)
		values = append(values, unknownRun)
	case sessionKind:
		pointers, err := k.rebuildSession(ctx, head.Log.Name)
		if err != nil {
			return nil, err
		}
		for _, pointer := range pointers {
			values = append(values, pointer)
		}
	}
	p.records, err = event.EncodeAll(values)
	return p, err
}
