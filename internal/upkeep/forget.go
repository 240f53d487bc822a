package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// Forget implements the method of belay.Runtime that has this name.
func (k *Keeper) Forget(ctx context.Context, options belaytype.ForgetOptions) (*belaytype.ForgetReport, error) {
	if err := checkForgetOptions(options); err != nil {
		return nil, err
	}
	upkeep, err := k.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer upkeep.Release()
	began := time.Now()
	f := &forgetter{Keeper: k, ForgetOptions: options, now: func() time.Time { return upkeep.Now.Add(time.Since(began)) },
		erased: map[string]bool{}, kept: map[string]bool{}, rewritten: map[journal.Log]bool{},
		report: &belaytype.ForgetReport{Forgotten: []belaytype.ForgottenRun{}, Kept: []belaytype.KeptRun{}}}
	if f.catalog, err = k.newCatalog(ctx, f.now()); err != nil {
		return nil, err
	}
	if f.learned, err = k.Learned(ctx, options.DryRun); err != nil {
		return nil, err
	}
	targets, err := f.findTargets(ctx)
	if err != nil {
		return nil, err
	}
	err = f.forget(ctx, targets)
	f.report.Lessons = len(f.learned.Found)
	switch kept := f.report.Kept; {
	case err != nil:
		return f.report, fmt.Errorf("the forgetting is not finished; repeat it: %w", err)
	case len(kept) == 1:
		return f.report, refuse.Busyf("run %q was not forgotten: %s", kept[0].RunID, kept[0].Reason)
	case len(kept) > 1:
		return f.report, refuse.Busyf("%d runs were not forgotten; the first is %q: %s", len(kept), kept[0].RunID, kept[0].Reason)
	}
	return f.report, nil
}

func checkForgetOptions(o belaytype.ForgetOptions) error {
	switch all := o.RunID + o.Session + o.Scope; {
	case all == "" || !slices.Contains([]string{o.RunID, o.Session, o.Scope}, all):
		return refuse.Usagef("name one run, one session or one scope to forget")
	case o.Scope != "" && o.Within != "" && o.Scope != o.Within:
		return refuse.NotFoundf("there is no scope %q within the scope %q", o.Scope, o.Within)
	}
	return cmp.Or(refuse.BadOptionalID("run id", o.RunID), refuse.BadOptionalID("session id", o.Session), refuse.BadOptionalID("scope", o.Scope))
}

type forgetter struct {
	*Keeper
	belaytype.ForgetOptions
	// now tells the time by the store's clock.
	now     func() time.Time
	catalog *catalog
	learned *engine.Learned
	// plans are the logs of this forgetting, and of those that it finishes. planned holds their runs.
	plans   []journal.Log
	planned []member
	// erased and kept hold the ids of the runs in the report, and rewritten the logs that it counts.
	erased, kept map[string]bool
	rewritten    map[journal.Log]bool
	report       *belaytype.ForgetReport
}

// target is a run to forget. The reason is empty if it is one of those that were asked for.
type target struct {
	*listing
	reason string
}

// findTargets returns the runs that were asked for, oldest first, and then those of unfinished plans.
func (f *forgetter) findTargets(ctx context.Context) (targets []target, err error) {
	unfinished, err := f.readPlans(ctx)
	if err != nil {
		return nil, err
	}
	var asked []*listing
	switch {
	case f.RunID != "":
		asked, err = f.namedRun(ctx)
	case f.Session != "":
		asked, err = f.catalog.inSession(ctx, f.Session)
	default:
		asked, err = f.catalog.all(ctx)
	}
	for _, e := range asked {
		switch {
		case f.reaches(e):
			targets = append(targets, target{listing: e})
		case e.startLost && f.Scope != "" && f.Within == "":
			f.keep(e.ID, "its first record is damaged, so it may belong to the scope; cancel it, and forget it by its id")
		}
	}
	return append(targets, unfinished...), err
}

// reaches reports whether a run is in the scope that the request is for, if it is for one.
func (f *forgetter) reaches(e *listing) bool {
	scope := cmp.Or(f.Scope, f.Within)
	return scope == "" || e.scope == digestOf(scope)
}

// namedRun finds nothing, and no fault, for a run that has already been forgotten.
func (f *forgetter) namedRun(ctx context.Context) ([]*listing, error) {
	e, err := f.catalog.lookUp(ctx, f.RunID)
	if err != nil {
		return nil, err
	}
	if (e.exists() || f.catalog.hasReserved(e.ID)) && f.reaches(e) {
		return []*listing{e}, nil
	}
	if forgotten, err := journal.AnyExists(ctx, f.store, engine.ForgottenOf(f.RunID)); forgotten || err != nil {
		return nil, err
	}
	return nil, refuse.NotFoundf("there is no run %q in this store", f.RunID)
}

func (f *forgetter) forget(ctx context.Context, targets []target) (err error) {
	for len(targets) > 0 {
		var erased []*listing
		if erased, err = f.pass(ctx, targets); err != nil {
			return err
		}
		// A run may have taken a result through once_by just before that was erased.
		if targets, err = f.latecomers(ctx, erased); err != nil {
			return err
		}
	}
	if f.Scope != "" && len(f.kept) == 0 {
		err = f.learned.ForgetScope(ctx, f.Scope)
	}
	if err == nil {
		f.report.Alerts, err = f.forgetAlerts(ctx, f.erased, f.DryRun)
	}
	if err != nil || f.DryRun {
		return err
	}
	if err := f.forgetRewinds(ctx); err != nil {
		return err
	}
	if err := f.closePlans(ctx); err != nil {
		return err
	}
	return journal.Scrub(ctx, f.store)
}

// forgetRewinds deletes the pointers between erased runs that a rewind leaves if it is cut short.
func (f *forgetter) forgetRewinds(ctx context.Context) error {
	heads, err := f.store.List(ctx, journal.Query{Kind: engine.SuccessorKind})
	if err != nil {
		return err
	}
	for _, head := range heads {
		link, _, err := step.ReadLast[event.Rewind](ctx, f.store, head.Log)
		if err != nil && !errors.Is(err, journal.ErrDamaged) {
			return err
		}
		// Only the last link counts, and another run's rewind may still depend on it.
		if f.erased[head.Log.Name] || f.erased[link.From] {
			if err := lease.Delete(ctx, f.store, head.Log); err != nil {
				return err
			}
		}
	}
	return nil
}

// pass forgets each target together with the runs that hold copies of it, or keeps all of those.
func (f *forgetter) pass(ctx context.Context, targets []target) (erased []*listing, err error) {
	ready, err := f.plan(ctx, targets)
	if err != nil {
		return nil, err
	}
	asked := map[string]bool{}
	for _, t := range targets {
		asked[t.ID] = asked[t.ID] || t.reason == ""
	}
	for _, together := range bySession(ready) {
		group, blocker, err := f.catalog.withCopies(ctx, together, func(id string) bool { return f.erased[id] })
		switch {
		case err != nil:
			return nil, err
		case blocker != nil:
			err = errJustChanged
		default:
			err = f.erase(ctx, group)
		}
		if isFatal(ctx, err) {
			return nil, err
		} else if err != nil {
			for _, t := range together {
				f.keep(t.ID, err.Error())
			}
			continue
		}
		for _, m := range group {
			if asked[m.ID] {
				m.reason = ""
			}
			f.erased[m.ID], erased = true, append(erased, m.listing)
			f.report.Forgotten = append(f.report.Forgotten, belaytype.ForgottenRun{RunID: m.ID, Reason: m.reason})
		}
	}
	return erased, nil
}

// plan returns the targets that nothing keeps, once it has recorded them and the runs that go with them.
func (f *forgetter) plan(ctx context.Context, targets []target) (ready []target, err error) {
	var plan []member
	planned := map[string]bool{}
	for _, t := range targets {
		group, blocker, err := f.catalog.withCopies(ctx, []target{t}, func(id string) bool { return planned[id] || f.erased[id] })
		switch {
		case err != nil:
			return nil, err
		case blocker == nil:
			ready = append(ready, t)
		case blocker.ID == t.ID:
			f.keep(t.ID, blocker.obstacle.Error())
		default:
			f.keep(t.ID, fmt.Sprintf("run %q must go with it, since %s, but %v", blocker.ID, blocker.reason, blocker.obstacle))
		}
		for _, m := range group {
			planned[m.ID], plan = true, append(plan, m.member)
		}
	}
	return ready, f.writePlan(ctx, plan)
}

// bySession puts the targets of each session together, so that its log is rewritten only once.
func bySession(targets []target) (sets [][]target) {
	places := map[string]int{}
	for _, t := range targets {
		at, known := places[t.Session]
		if !known || t.Session == "" {
			at, places[t.Session], sets = len(sets), len(sets), append(sets, nil)
		}
		sets[at] = append(sets[at], t)
	}
	return sets
}

func (f *forgetter) keep(runID, reason string) {
	if !f.kept[runID] {
		f.kept[runID], f.report.Kept = true, append(f.report.Kept, belaytype.KeptRun{RunID: runID, Reason: reason})
	}
}

// latecomers returns the runs that hold a copy of one that has been erased, and did not when the catalog was read.
func (f *forgetter) latecomers(ctx context.Context, erased []*listing) (late []target, err error) {
	if f.DryRun || !slices.ContainsFunc(erased, func(e *listing) bool { return len(e.Values) > 0 }) {
		return nil, nil
	}
	if err := f.catalog.survey(ctx); err != nil {
		return nil, err
	}
	for _, e := range erased {
		late = append(late, slices.DeleteFunc(f.catalog.takersOf(e), func(t target) bool { return f.erased[t.ID] || f.kept[t.ID] })...)
	}
	if len(late) > 0 { // They may have reservations of their own, which the catalog lacks.
		f.catalog, err = f.newCatalog(ctx, f.now())
	}
	for i := 0; i < len(late) && err == nil; i++ {
		late[i].listing, err = f.catalog.lookUp(ctx, late[i].ID)
	}
	return late, err
}

// digestOf returns what a tombstone keeps of a scope or of a session's id. It is empty for none.
func digestOf(name string) string {
	if name == "" {
		return ""
	}
	return schema.Digest(name)
}
