package upkeep

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// Import implements the method of belay.Runtime that has this name.
func (k *Keeper) Import(ctx context.Context, r io.ReadSeeker) (belaytype.ExportReport, error) {
	var moved belaytype.ExportReport
	start, err := r.Seek(0, io.SeekCurrent)
	if err != nil {
		return moved, refuse.Usagef("an export is read twice, so it must be in a file: %w", err)
	}
	upkeep, err := k.begin(ctx)
	if err != nil {
		return moved, err
	}
	defer upkeep.Release()

	in := &importer{Keeper: k}
	if err := readExport(r, k.keys(), func(p *logCopy) error {
		_, err := in.missing(ctx, p)
		return err
	}); err != nil {
		return moved, fmt.Errorf("nothing was imported: %w", err)
	}
	if _, err = r.Seek(start, io.SeekStart); err == nil {
		err = readExport(r, k.keys(), func(p *logCopy) error { return in.importLog(ctx, p, &moved) })
	}
	if err != nil {
		return moved, fmt.Errorf("the import stopped half-way; import again before using the store: %w", err)
	}
	return moved, nil
}

type importer struct {
	*Keeper
	// runs holds the ids of the store's runs, by the names that their tombstones would have if they were forgotten.
	runs map[string]string
}

// inspect checks that this version can read the log. For a run it also works out the summary
// that the store is to list it by.
func (p *logCopy) inspect() (err error) {
	switch p.Kind {
	case step.RunKind:
		run := state.New(p.Name)
		err = cmp.Or(refuse.BadID("run id", p.Name), decodeEach(p, run.Apply))
		p.run, p.summary = run, journal.Summary{Status: string(run.Status), Label: run.Start.Agent, Wake: run.Wake}
	case sessionKind:
		err = decodeEach(p, func(next *engine.SessionPointer) error { return refuse.BadID("run id", next.Run) })
	case engine.ReservationKind:
		err = decodeEach(p, func(*engine.Reservation) error { return nil })
	case tombstoneKind, forgottenKind:
		err = decodeEach(p, func(*tombstone) error { return nil })
	default:
		if !slices.Contains(cacheKinds, p.Kind) {
			err = fmt.Errorf("this kind of log was %w; upgrade to import it", journal.ErrNewerFormat)
		}
	}
	if err = cmp.Or(err, p.batch(0).Validate()); err != nil {
		return fmt.Errorf("%s %q: %w", p.Kind, p.Name, err)
	}
	return nil
}

func decodeEach[T any](p *logCopy, visit func(*T) error) error {
	for _, record := range p.records {
		value := new(T)
		if err := event.Decode(record, value); err != nil {
			return err
		}
		if err := visit(value); err != nil {
			return err
		}
	}
	return nil
}

func (p *logCopy) batch(from int) journal.Batch {
	return journal.Batch{Log: p.Log, ID: rand.Text(), Length: from, Records: p.records[from:], Summary: p.summary}
}

// importLog appends what the store lacks of a log, in one commit.
func (k *importer) importLog(ctx context.Context, p *logCopy, moved *belaytype.ExportReport) error {
	lacks, err := k.missing(ctx, p)
	if err != nil {
		return err
	}
	if lacks == 0 {
		moved.Present++
		return nil
	}
	// A new log needs no lease. If a process starts the same run now, only one of the two appends succeeds.
	batch := p.batch(len(p.records) - lacks)
	if batch.Length > 0 {
		held := leases{store: k.store}
		defer held.release()
		if err := k.revisit(ctx, &held, p.run); err != nil {
			return err
		}
		mine, err := held.take(ctx, p.Log)
		if err != nil {
			return err
		}
		batch.Epoch = mine.Epoch
	}
	if p.run != nil {
		batch.Entry = search.ForCommit(k.store, p.run)
	}
	if err := k.store.Append(ctx, batch); err != nil {
		return fmt.Errorf("write %s %q: %w", p.Kind, p.Name, err)
	}
	count(moved, p.Kind)
	return nil
}

// revisit enters the session of a run that is about to grow, if it has one, and has processes drop the
// history that they have kept of it. It adds no record, after which the two stores' copies would conflict.
func (k *importer) revisit(ctx context.Context, held *leases, run *state.Run) error {
	if run == nil || run.Start.Session == "" {
		return nil
	}
	session, err := held.take(ctx, engine.SessionLog(run.Start.Session))
	if err != nil {
		return err
	}
	return session.Reissue(ctx)
}

// missing returns how many of a log's last records the store lacks. Of the two
// copies, one must be the start of the other.
func (k *importer) missing(ctx context.Context, p *logCopy) (int, error) {
	if err := k.dropForgotten(ctx, p); err != nil || len(p.records) == 0 {
		return 0, err
	}
	if p.Kind == forgottenKind || slices.Contains(cacheKinds, p.Kind) {
		if present, err := journal.AnyExists(ctx, k.store, p.Log); present || err != nil {
			return 0, err
		}
		return len(p.records), k.checkNotHere(ctx, p)
	}
	if p.Kind == tombstoneKind {
		return k.missingTombstone(ctx, p)
	}
	if p.Kind == sessionKind {
		if pruned, err := k.sessionPrunedHere(ctx, p); pruned || err != nil {
			return 0, err
		}
	}
	shared := 0
	for record, err := range k.store.Read(ctx, p.Log, 0) {
		switch {
		case err != nil:
			return 0, fmt.Errorf("read %s %q: %w", p.Kind, p.Name, err)
		case shared == len(p.records):
			return 0, nil
		case !bytes.Equal(record, p.records[shared]):
			return 0, p.conflict(shared)
		}
		shared++
	}
	if shared == 0 && p.Kind == step.RunKind {
		if pruned, err := k.endedHere(ctx, p, step.TombstoneOf(p.Name)); pruned || err != nil {
			return 0, err
		}
	}
	return len(p.records) - shared, nil
}

// conflict is the error of a log whose copies differ from the record at index on.
func (p *logCopy) conflict(index int) error {
	const fix = "export the other runs by their ids, or import into another store"
	switch {
	case p.Kind == engine.ReservationKind:
		var theirs engine.Reservation
		_ = event.Decode(p.records[index], &theirs) // It has been inspected.
		if theirs.Run == engine.ForgottenRun {
			return refuse.Usagef("the run of the once_by reservation %q has been forgotten where it was exported, "+
				"and this store still has a run's reservation of that value; if that is the same run, forget it here first", p.Name)
		}
		return refuse.Usagef("the once_by reservation %q of run %q conflicts with one in this store, so the write may have been made in both; %s",
			p.Name, theirs.Run, fix)
	case index > 0:
		return refuse.Usagef("%s %q has gone on both in this store and where it was exported; check it for writes made twice, and %s", p.Kind, p.Name, fix)
	}
	return refuse.Usagef("this store has a different %s under the id %q; %s", p.Kind, p.Name, fix)
}

// endedHere reports whether the store has had the run, and has this tombstone of it.
func (k *Keeper) endedHere(ctx context.Context, p *logCopy, log journal.Log) (bool, error) {
	stone, length, err := step.ReadLast[tombstone](ctx, k.store, log)
	if err != nil || length == 0 {
		return false, err
	}
	var first event.Event
	if err := event.Decode(p.records[0], &first); err != nil {
		return false, err
	}
	switch {
	case !stone.mayBeOf(first.Start.Nonce):
		return false, refuse.Usagef("this store has pruned a different run under the id %q; export the other runs by their ids", p.Name)
	case stone.Length < len(p.records):
		return false, p.conflict(stone.Length)
	}
	return true, nil
}

// sessionPrunedHere reports whether the store has pruned a session's last run, and so all of it.
// The tombstone of a run that an export left out has no nonce, and does not count.
func (k *Keeper) sessionPrunedHere(ctx context.Context, p *logCopy) (bool, error) {
	var last engine.SessionPointer
	for i := len(p.records) - 1; i >= 0 && last.Nonce == ""; i-- { // One without a nonce only tells of an undo.
		if err := event.Decode(p.records[i], &last); err != nil {
			return false, err
		}
	}
	stones, err := step.ReadAll[tombstone](ctx, k.store, step.TombstoneOf(last.Run))
	return slices.ContainsFunc(stones, func(t tombstone) bool { return t.Nonce == last.Nonce }), err
}

// missingTombstone is [importer.missing] for a tombstone. It refuses the tombstone if the store has
// another run under that id, or an unfinished copy of the same run, which would do the rest again.
func (k *Keeper) missingTombstone(ctx context.Context, p *logCopy) (int, error) {
	var theirs tombstone
	if err := event.Decode(p.records[len(p.records)-1], &theirs); err != nil {
		return 0, err
	}
	switch run, err := k.Load(ctx, p.Name, nil); {
	case errors.Is(err, refuse.ErrNotFound):
	case err != nil:
		return 0, err
	case !theirs.mayBeOf(run.Start.Nonce):
		return 0, refuse.Usagef("this store has a different run under the id %q, which the export has as pruned; export the other runs by their ids", p.Name)
	case run.Length < theirs.Length && theirs.Closed && run.Final():
		return 0, refuse.Usagef("run %q has been undone or rewound where it was exported, and this store has an earlier copy that could take its writes back again; prune that first", p.Name)
	case run.Length < theirs.Length && !run.Final():
		return 0, refuse.Usagef("run %q has ended where it was exported, and this store has an earlier copy that would do the rest again; cancel that first", p.Name)
	}
	if present, err := journal.AnyExists(ctx, k.store, p.Log); present || err != nil {
		return 0, err
	}
	return len(p.records), nil
}
