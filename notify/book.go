package notify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/journal"
)

const (
	bookKind = "alerts"
	// maxGrowth is how many bytes a log gains before it is written afresh.
	maxGrowth = 64 << 10
	// maxLogs is how many are kept: two for each of the webhooks used last.
	maxLogs = 64
)

// book keeps one webhook's ledger and receipts in the store. They are in the newer of
// two logs, so that one can be written afresh while the other still stands. It is
// not safe for concurrent use, but any number of books can share the logs.
type book struct {
	store journal.Store
	name  string

	*ledger
	// receipts has one for each paused run that has been dealt with, by its serial.
	receipts receipts

	// head is the log's, as far as it has been read.
	head  journal.Head
	grown int
	skew  time.Duration
}

// entry is a record of the log.
type entry struct {
	// Ledger replaces the one before.
	Ledger *ledger `json:"ledger"`
	// Receipts are added to those before. An empty one removes its run's.
	Receipts receipts `json:"receipts,omitempty"`
}

func newBook(store journal.Store, name string) *book {
	b := &book{store: store, name: name}
	b.forget()
	return b
}

func (b *book) forget() {
	b.ledger, b.receipts, b.head, b.grown = newLedger(), receipts{}, journal.Head{}, 0
}

func (b *book) log(part string) journal.Log {
	return journal.Log{Kind: bookKind, Name: b.name + "/" + part}
}

// now returns the time by the store's clock.
func (b *book) now() time.Time { return time.Now().UTC().Add(b.skew) }

// lock takes a lease, by lease.Try or lease.Wait, and reads what is new.
func (b *book) lock(ctx context.Context, part string, take func(context.Context, journal.Store, journal.Log) (*lease.Held, error)) (*lease.Held, error) {
	held, err := take(ctx, b.store, b.log(part))
	if err != nil {
		return nil, err
	}
	b.skew = time.Until(held.Now.Round(0))
	if err := b.refresh(ctx); err != nil {
		held.Release()
		return nil, err
	}
	return held, nil
}

func (b *book) refresh(ctx context.Context) error {
	heads, err := b.store.List(ctx, journal.Query{Kind: bookKind, Label: b.name, Limit: 1})
	if err != nil {
		return err
	}
	if len(heads) == 0 {
		b.forget()
		return nil
	}
	if heads[0].Serial != b.head.Serial {
		b.forget()
		b.head = journal.Head{Log: heads[0].Log, Serial: heads[0].Serial}
	}
	if heads[0].Length == b.head.Length {
		return nil
	}
	for record, err := range b.store.Read(ctx, b.head.Log, b.head.Length) {
		e := entry{Ledger: newLedger()}
		if err == nil {
			err = event.Decode(record, &e)
		}
		if err != nil {
			return fmt.Errorf("read the log of alerts: %w", err)
		}
		b.ledger = e.Ledger
		b.file(e.Receipts)
		b.advance(record)
	}
	return nil
}

func (b *book) file(more receipts) {
	if len(b.receipts) == 0 {
		b.receipts = make(receipts, len(more))
	}
	for serial, r := range more {
		if b.receipts[serial] = r; r == "" {
			delete(b.receipts, serial)
		}
	}
}

func (b *book) advance(record []byte) {
	if b.head.Length++; b.head.Length > 1 {
		b.grown += len(record)
	}
}

// update commits a change to the latest ledger, together with receipts. Its lease is
// never held over a delivery, so a slow webhook keeps nobody from recording.
func (b *book) update(ctx context.Context, more receipts, change func(*ledger)) error {
	held, err := b.lock(ctx, "write", lease.Wait)
	if err != nil {
		return err
	}
	defer held.Release()
	change(b.ledger)
	b.file(more)
	if b.head.Length == 0 || b.grown > maxGrowth {
		err = b.rewrite(ctx)
	} else {
		err = b.append(ctx, more)
	}
	if err != nil {
		b.forget()
	}
	return err
}

func (b *book) append(ctx context.Context, more receipts) error {
	record, err := event.Encode(entry{b.ledger, more})
	if err != nil {
		return err
	}
	err = b.store.Append(ctx, journal.Batch{Log: b.head.Log, ID: rand.Text(), Length: b.head.Length,
		Records: [][]byte{record}, Summary: journal.Summary{Label: b.name}})
	b.advance(record)
	return err
}

// rewrite puts all that is known into the log that is not in use.
func (b *book) rewrite(ctx context.Context) error {
	next := b.log("a")
	if b.head.Log == next {
		next = b.log("b")
	}
	heads, err := b.store.List(ctx, journal.Query{Kind: bookKind})
	if err != nil {
		return err
	}
	slices.SortFunc(heads, func(x, y journal.Head) int { return y.Updated.Compare(x.Updated) })
	for i, head := range heads {
		if abandoned := i >= maxLogs-1 && head.Label != b.name; abandoned || head.Log == next {
			if err := b.delete(ctx, head.Log); err != nil && !abandoned {
				return err
			}
		}
	}
	b.head, b.grown = journal.Head{Log: next}, 0
	if err := b.append(ctx, b.receipts); err != nil {
		return err
	}
	head, err := b.store.Head(ctx, next)
	b.head.Serial = head.Serial
	return err
}

func (b *book) delete(ctx context.Context, log journal.Log) error {
	held, err := lease.Wait(ctx, b.store, log)
	if err != nil {
		return err
	}
	defer held.Release()
	if err := b.store.Delete(ctx, held.Lease); !errors.Is(err, journal.ErrNotFound) {
		return err
	}
	return nil
}
