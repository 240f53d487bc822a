package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// A store can take records out of a log only by deleting all of it. So the records that are to stay
// are first saved in a spare log, whose first record names the real one. If a process dies while the
// real log is empty, whoever holds its lease next puts them back.

const spareKind = "spare"

func spareOf(log journal.Log) journal.Log {
	return journal.Log{Kind: spareKind, Name: schema.Digest(log.Kind, log.Name)}
}

// Replace makes these values the only records of the log. It is safe to kill at any point, provided
// that all who take the log's lease call [Held.Restore].
func Replace[T any](ctx context.Context, h *Held, summary journal.Summary, values []T) error {
	records, err := event.EncodeAll(values)
	if err != nil {
		return err
	}
	return h.replace(ctx, summary, records)
}

// Reissue is a [Replace] that keeps the records as they are, in a log that has no summary. The log gets
// a new serial, which tells all processes that what they have kept of it is out of date.
func (h *Held) Reissue(ctx context.Context) error {
	var records [][]byte
	for record, err := range h.store.Read(ctx, h.Log, 0) {
		if err != nil {
			return err
		}
		records = append(records, record)
	}
	return h.replace(ctx, journal.Summary{}, records)
}

func (h *Held) replace(ctx context.Context, summary journal.Summary, records [][]byte) error {
	if err := h.dropSpare(ctx); err != nil {
		return err
	}
	if len(records) == 0 {
		return h.store.Delete(ctx, h.Lease)
	}
	name, err := event.Encode(h.Log)
	if err == nil {
		err = h.store.Append(ctx, journal.Batch{Log: spareOf(h.Log), ID: rand.Text(), Records: append([][]byte{name}, records...), Summary: summary})
	}
	if err == nil {
		err = h.store.Delete(ctx, h.Lease)
	}
	if err != nil {
		return err
	}
	h.Length = 0
	return h.Restore(ctx)
}

// Restore finishes a [Replace] that was cut short. It must come before the first use of the lease.
func (h *Held) Restore(ctx context.Context) error {
	if h.Length > 0 {
		return nil
	}
	spare, err := h.store.Head(ctx, spareOf(h.Log))
	if errors.Is(err, journal.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	batch := journal.Batch{Log: h.Log, ID: rand.Text(), Epoch: h.Epoch, Summary: spare.Summary}
	for record, err := range h.store.Read(ctx, spare.Log, 1) {
		if err != nil {
			return err
		}
		batch.Records = append(batch.Records, record)
	}
	if err := h.store.Append(ctx, batch); err != nil {
		return err
	}
	h.Length = len(batch.Records)
	return h.dropSpare(ctx)
}

func (h *Held) dropSpare(ctx context.Context) error { return Delete(ctx, h.store, spareOf(h.Log)) }

// RestoreAll finishes every [Replace] that was cut short, for those who list or delete logs.
func RestoreAll(ctx context.Context, store journal.Store) error {
	spares, err := store.List(ctx, journal.Query{Kind: spareKind})
	for _, spare := range spares {
		err = cmp.Or(err, restoreFrom(ctx, store, spare.Log))
	}
	return err
}

func restoreFrom(ctx context.Context, store journal.Store, spare journal.Log) error {
	var log journal.Log
	for record, err := range store.Read(ctx, spare, 0) {
		if err = cmp.Or(err, event.Decode(record, &log)); err != nil {
			return err
		}
		break
	}
	if log.Kind == "" {
		return nil // The log's owner has just done it.
	}
	h, err := Wait(ctx, store, log)
	if err != nil {
		return err
	}
	defer h.Release()
	if err := h.Restore(ctx); err != nil {
		return err
	}
	return h.dropSpare(ctx)
}
