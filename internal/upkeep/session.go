package upkeep

import (
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/journal"
)

// A session's log points at its runs, and each run's first record names its session. So if one
// of the two is damaged, the functions here find the link from the other side.

// sessionOf returns the id of a run's session, or "" if it has none.
func (k *Keeper) sessionOf(ctx context.Context, runID string) (string, error) {
	start, err := step.ReadStart(ctx, k.store, runID)
	if !errors.Is(err, journal.ErrDamaged) {
		return start.Session, err
	}
	for session, err := range readLogs[engine.SessionPointer](ctx, k, journal.Query{Kind: sessionKind}) {
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(session.records, func(p engine.SessionPointer) bool { return p.Run == runID }) {
			return session.Log.Name, nil
		}
	}
	return "", nil
}

// sessionRuns returns the ids of a session's runs, oldest first.
func (k *Keeper) sessionRuns(ctx context.Context, session string) ([]string, error) {
	pointers, err := k.sessionPointers(ctx, session)
	return lists.Map(pointers, func(p engine.SessionPointer) string { return p.Run }), err
}

// sessionPointers returns those of a session's pointers that count. One counts only if its run did
// start, which the nonce shows. A run whose first record is damaged is taken to have.
func (k *Keeper) sessionPointers(ctx context.Context, session string) (valid []engine.SessionPointer, err error) {
	pointers, err := step.ReadAll[engine.SessionPointer](ctx, k.store, engine.SessionLog(session))
	if errors.Is(err, journal.ErrDamaged) {
		pointers, err = k.rebuildSession(ctx, session)
	}
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, p := range pointers {
		switch start, err := step.ReadStart(ctx, k.store, p.Run); {
		case seen[p.Run]: // A rewind that was cut short and made again points at its run twice.
		case err == nil && start.Nonce == p.Nonce, errors.Is(err, journal.ErrDamaged):
			valid, seen[p.Run] = append(valid, p), true
		case err != nil && !errors.Is(err, journal.ErrNotFound):
			return nil, err
		}
	}
	return valid, nil
}

// rebuildSession works out what a damaged session log held, from the first record of every run.
func (k *Keeper) rebuildSession(ctx context.Context, session string) (pointers []engine.SessionPointer, err error) {
	for head, err := range k.Heads(ctx, journal.Query{Kind: step.RunKind}) {
		if err != nil {
			return nil, err
		}
		switch start, err := step.ReadStart(ctx, k.store, head.Log.Name); {
		case err == nil && start.Session == session:
			pointers = append(pointers, engine.SessionPointer{Run: head.Log.Name, Nonce: start.Nonce})
		case err != nil && !errors.Is(err, journal.ErrNotFound) && !errors.Is(err, journal.ErrDamaged):
			return nil, err
		}
	}
	slices.Reverse(pointers)
	return pointers, nil
}
