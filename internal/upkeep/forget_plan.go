package upkeep

import (
	"context"
	"crypto/rand"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/journal"
)

// planKind is that of the logs which list the runs that are about to be forgotten. Erasing destroys
// the links by which those were found, so a forgetting that is cut short leaves its plan for the next.
const planKind = "forgetting"

// readPlans returns the runs of unfinished plans. A request within a scope leaves those of others alone.
func (f *forgetter) readPlans(ctx context.Context) (targets []target, err error) {
	for plan, err := range readLogs[member](ctx, f.Keeper, journal.Query{Kind: planKind, Label: digestOf(f.Within)}) {
		if err != nil {
			return nil, err
		}
		f.plans, f.planned = append(f.plans, plan.Log), append(f.planned, plan.records...)
		for _, m := range plan.records {
			e, err := f.catalog.remember(ctx, m)
			if err != nil {
				return nil, err
			}
			targets = append(targets, target{e, "an earlier forgetting of it was cut short"})
		}
	}
	return targets, nil
}

func (f *forgetter) writePlan(ctx context.Context, plan []member) error {
	if len(plan) == 0 || f.DryRun {
		return nil
	}
	records, err := event.EncodeAll(plan)
	if err != nil {
		return err
	}
	batch := journal.Batch{Log: journal.Log{Kind: planKind, Name: rand.Text()}, ID: rand.Text(), Records: records, Summary: journal.Summary{Label: digestOf(f.Within)}}
	f.plans, f.planned = append(f.plans, batch.Log), append(f.planned, plan...)
	return f.store.Append(ctx, batch)
}

// closePlans deletes the plans. A run that had to stay when its erasing had already begun goes into a new one.
func (f *forgetter) closePlans(ctx context.Context) error {
	var halfDone []member
	seen := map[string]bool{}
	for _, m := range f.planned {
		if f.erased[m.ID] || seen[m.ID] {
			continue
		}
		seen[m.ID] = true
		if begun, err := journal.AnyExists(ctx, f.store, engine.ForgottenOf(m.ID)); err != nil {
			return err
		} else if begun {
			halfDone = append(halfDone, m)
		}
	}
	old := f.plans
	if err := f.writePlan(ctx, halfDone); err != nil {
		return err
	}
	for _, plan := range old {
		if err := lease.Delete(ctx, f.store, plan); err != nil {
			return err
		}
	}
	return nil
}
