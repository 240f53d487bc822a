package storekit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/belay/belay/journal"
)

const (
	// renewalPace is the least time between two groups of renewals. Owners' timers
	// are spread over the second, and would otherwise each get a commit.
	renewalPace = 20 * time.Millisecond
	// maxRequest is the size past which a group is sent in parts.
	maxRequest = 16 << 20
	// longQueue is a group so large that a second commit costs little beside it.
	longQueue = 256
)

// Remote is a [journal.Store] on a [Server]. It gathers writes into groups, and
// waits out the server's outages.
type Remote struct {
	server  Server
	address Address
	outage  outage

	// Appends have a queue of their own, since a server can commit a group of them
	// more simply, and so have renewals, so that no backlog lets a lease lapse.
	appends, renewals, writes *Committer[*Write]
	// overflow takes the appends past a long queue, so that the server works on one
	// group while it syncs another.
	overflow    *Committer[*Write]
	lastRenewal time.Time

	life    context.Context // ends with Close
	end     context.CancelFunc
	closing sync.Once
}

// Open returns the store once prepare, which is tried once, has reached the
// server and checked its format. If that fails, it closes the server.
func Open(ctx context.Context, address Address, server Server, prepare func(context.Context) error) (journal.Store, error) {
	r := &Remote{server: server, address: address}
	r.life, r.end = context.WithCancel(context.Background())
	r.appends, r.renewals, r.writes = NewCommitter(r.commit), NewCommitter(r.renew), NewCommitter(r.commit)
	r.overflow = NewCommitter(r.commit)

	_, err := abandonable(ctx, func() (struct{}, error) {
		return struct{}{}, r.try(ctx, openTimeout, prepare)
	})
	if err != nil {
		_ = r.Close()
		return nil, address.Blame(cmp.Or(ctx.Err(), err))
	}
	return r, nil
}

// Close implements [journal.Store]. Calls that are waiting for the server fail.
func (r *Remote) Close() error {
	r.closing.Do(func() {
		r.end()
		// A driver may take a long time to close its connections to a server that is gone.
		_, _ = abandonable(r.life, func() (struct{}, error) {
			r.server.Close()
			r.appends.Close()
			r.overflow.Close()
			r.writes.Close()
			r.renewals.Close()
			return struct{}{}, nil
		})
	})
	return nil
}

// Warnings serves [journal.Warnings].
func (r *Remote) Warnings(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, shortPatience)
	defer cancel()
	warnings, err := fetch(ctx, r, r.server.Warnings)
	if err != nil {
		return []string{"the server's settings could not be checked: " + err.Error()}
	}
	return warnings
}

var packings = sync.Pool{New: func() any { return new([]byte) }}

// Append implements [journal.Store].
func (r *Remote) Append(ctx context.Context, batch journal.Batch) error {
	if err := batch.Validate(); err != nil {
		return err
	}
	buffer := packings.Get().(*[]byte)
	*buffer = Pack((*buffer)[:0], batch.Records)
	packed := Batch{ID: batch.ID, Start: batch.Length, Stop: batch.Length + len(batch.Records), Packed: *buffer}
	queue := r.appends
	if queue.waiting() >= longQueue {
		queue = r.overflow
	}
	_, err := r.write(ctx, queue, Write{Op: Append, Log: batch.Log, Epoch: batch.Epoch, Batch: packed, Summary: batch.Summary, Entry: batch.Entry})
	if ctx.Err() == nil && r.life.Err() == nil { // Or else an abandoned attempt may yet send it.
		packings.Put(buffer)
	}
	return err
}

// Delete implements [journal.Store].
func (r *Remote) Delete(ctx context.Context, lease journal.Lease) error {
	head, err := r.Head(ctx, lease.Log)
	if err == nil || errors.Is(err, journal.ErrNotFound) {
		_, err = r.write(ctx, r.writes, Write{Op: Delete, Log: lease.Log, Epoch: lease.Epoch, Serial: head.Serial})
	}
	return err
}

// Acquire implements [journal.Store].
func (r *Remote) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	outcome, err := r.write(ctx, r.writes, Write{Op: Acquire, Log: log, Batch: Batch{ID: rand.Text()}})
	if err != nil {
		return journal.Lease{}, err
	}
	return journal.Lease{Log: log, Epoch: outcome.Epoch, Now: outcome.Now, Length: outcome.Length, Lapsed: outcome.Verdict == TookOver}, nil
}

// Renew implements [journal.Store].
func (r *Remote) Renew(ctx context.Context, lease journal.Lease) (int, error) {
	outcome, err := r.writeBriefly(ctx, r.renewals, Write{Op: Renew, Log: lease.Log, Epoch: lease.Epoch})
	return outcome.Length, err
}

// Release implements [journal.Store].
func (r *Remote) Release(ctx context.Context, lease journal.Lease) error {
	_, err := r.writeBriefly(ctx, r.writes, Write{Op: Release, Log: lease.Log, Epoch: lease.Epoch})
	return err
}

// Held serves [journal.Held].
func (r *Remote) Held(ctx context.Context, log journal.Log) (bool, error) {
	if err := log.Validate(); err != nil {
		return false, err
	}
	return fetch(ctx, r, func(ctx context.Context) (bool, error) { return r.server.Held(ctx, log) })
}

// writeBriefly makes a write that is not worth holding a shutdown up for: a
// renewal is soon made again, and a lease that is not released lapses.
func (r *Remote) writeBriefly(ctx context.Context, queue *Committer[*Write], w Write) (Outcome, error) {
	brief, cancel := context.WithTimeout(ctx, shortPatience)
	defer cancel()
	outcome, err := r.write(brief, queue, w)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = r.address.Blame(fmt.Errorf("%w: no answer in %v", journal.ErrUnavailable, shortPatience))
	}
	return outcome, err
}

func (r *Remote) write(ctx context.Context, queue *Committer[*Write], w Write) (Outcome, error) {
	if err := w.Log.Validate(); err != nil {
		return Outcome{}, err
	}
	// The attempts can share w, since none follows one that was abandoned.
	outcome, err := persist(ctx, r, func(time.Duration) (Outcome, error) {
		w.Outcome, w.Lenient = Outcome{}, w.Op == Acquire && r.outage.justEnded()
		if err := queue.Commit(ctx, &w); err != nil {
			return Outcome{}, err
		}
		return w.Outcome, w.Outcome.Err
	})
	return outcome, cmp.Or(err, refusals[outcome.Verdict])
}

func (r *Remote) commit(group []*Write) error {
	for len(group) > 0 {
		n, size := 0, 0
		for ; n < len(group) && size < maxRequest; n++ {
			size += len(group[n].Batch.Packed)
		}
		if err := r.apply(group[:n], AttemptTimeout+time.Duration(size>>20)*timePerMiB); err != nil {
			return err
		}
		group = group[n:]
	}
	return nil
}

func (r *Remote) renew(group []*Write) error {
	time.Sleep(renewalPace - time.Since(r.lastRenewal))
	r.lastRenewal = time.Now()
	return r.apply(group, renewalTimeout)
}

func (r *Remote) apply(writes []*Write, timeout time.Duration) error {
	err := r.try(r.life, timeout, func(ctx context.Context) error { return r.server.Apply(ctx, writes) })
	for _, w := range writes {
		if w.Outcome.Err != nil {
			w.Outcome.Err = r.diagnose(w.Outcome.Err)
		}
	}
	return err
}

// Head implements [journal.Store].
func (r *Remote) Head(ctx context.Context, log journal.Log) (journal.Head, error) {
	if err := log.Validate(); err != nil {
		return journal.Head{}, err
	}
	head, err := fetch(ctx, r, func(ctx context.Context) (journal.Head, error) { return r.server.Head(ctx, log) })
	if err == nil && head.Serial == 0 {
		return journal.Head{}, journal.ErrNotFound
	}
	return head, err
}

// AnyExists is found by [journal.AnyExists].
func (r *Remote) AnyExists(ctx context.Context, logs ...journal.Log) (bool, error) {
	for _, log := range logs {
		if err := log.Validate(); err != nil {
			return false, err
		}
	}
	return fetch(ctx, r, func(ctx context.Context) (bool, error) { return r.server.AnyExists(ctx, logs) })
}

// List implements [journal.Store].
func (r *Remote) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	if !canMatch(query) {
		return nil, ctx.Err()
	}
	return fetch(ctx, r, func(ctx context.Context) ([]journal.Head, error) { return r.server.List(ctx, query) })
}

// canMatch is false for a query that no log matches, and that a server might refuse.
func canMatch(query journal.Query) bool {
	for _, text := range []string{query.Kind, query.Status, query.Label} {
		if (journal.Log{Name: text}).Validate() != nil {
			return false
		}
	}
	return query.Before >= 0
}

// Read implements [journal.Store]. It reads by pages, so that no connection is
// held while the caller works.
func (r *Remote) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if err := r.read(ctx, log, max(from, 0), yield); err != nil {
			yield(nil, err)
		}
	}
}

func (r *Remote) read(ctx context.Context, log journal.Log, next int, yield func([]byte, error) bool) error {
	if err := log.Validate(); err != nil {
		return err
	}
	pageAt := func(index int) (Page, error) {
		return fetch(ctx, r, func(ctx context.Context) (Page, error) { return r.server.Page(ctx, log, index) })
	}
	page, err := pageAt(next)
	for serial, length := page.Serial, page.Length; err == nil && next < length; {
		if page.Serial != serial {
			return fmt.Errorf("%w: %s %q was deleted while it was being read", journal.ErrNotFound, log.Kind, log.Name)
		}
		var records [][]byte
		for _, batch := range page.Batches {
			records = append(records, batch.from(next+len(records))...)
		}
		if len(records) == 0 {
			return r.address.Blame(Damaged(fmt.Errorf("record %d of %s %q is missing or damaged; restore the store from a backup", next, log.Kind, log.Name)))
		}
		for _, record := range records {
			if !yield(record, nil) {
				return nil
			}
		}
		if next += len(records); next < length {
			page, err = pageAt(next)
		}
	}
	return err
}
