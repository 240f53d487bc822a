// Package lease waits for a log's lease, keeps it renewed, and appends under it.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/journal"
)

// heartbeat is how often a lease is renewed, and so how soon an owner notices a
// guest's append.
const heartbeat = time.Second

// Held is a lease that is renewed until it is released.
type Held struct {
	journal.Lease
	store journal.Store

	mu      sync.Mutex
	timer   *time.Timer // nil once released
	watcher func(length int, err error)
	// extended is when [Held.Extended] last moved the timer.
	extended time.Time
}

// Wait acquires a lease, waiting for as long as ctx lasts if a live owner has it.
func Wait(ctx context.Context, store journal.Store, log journal.Log) (*Held, error) {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		held, err := Try(ctx, store, log)
		if !errors.Is(err, journal.ErrHeld) {
			return held, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Try acquires a lease, or fails with [journal.ErrHeld].
func Try(ctx context.Context, store journal.Store, log journal.Log) (*Held, error) {
	granted, err := store.Acquire(ctx, log)
	if err != nil {
		return nil, err
	}
	h := &Held{Lease: granted, store: store, extended: time.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(heartbeat, h.renew)
	return h, nil
}

// Delete removes a log that nobody holds for long, if it exists.
func Delete(ctx context.Context, store journal.Store, log journal.Log) error {
	held, err := Wait(ctx, store, log)
	if err != nil {
		return err
	}
	defer held.Release()
	return store.Delete(ctx, held.Lease)
}

// Watch has watcher called with the outcome of each renewal.
func (h *Held) Watch(watcher func(length int, err error)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watcher = watcher
}

func (h *Held) renew() {
	length, err := h.store.Renew(context.Background(), h.Lease)
	h.mu.Lock()
	released, watcher := h.timer == nil, h.watcher
	if !released && !errors.Is(err, journal.ErrFenced) {
		h.timer.Reset(heartbeat)
	}
	h.mu.Unlock()
	if !released && watcher != nil {
		watcher(length, err)
	}
}

// Extended puts the next renewal off, after an append that has done its work.
func (h *Held) Extended() {
	h.mu.Lock()
	defer h.mu.Unlock()
	// Moving a timer takes a lock that all goroutines share, so a busy run does it only now and then.
	// A timer that has fired is set again when its renewal is back.
	if h.timer != nil && time.Since(h.extended) >= heartbeat/4 && h.timer.Stop() {
		h.extended = time.Now()
		h.timer.Reset(heartbeat)
	}
}

// Confirm proves that the lease is still held.
func (h *Held) Confirm(ctx context.Context) error {
	_, err := h.store.Renew(ctx, h.Lease)
	return err
}

// Append commits one record to a log of the given length.
func (h *Held) Append(ctx context.Context, length int, summary journal.Summary, v any) error {
	record, err := event.Encode(v)
	if err != nil {
		return err
	}
	return h.store.Append(context.WithoutCancel(ctx), journal.Batch{
		Log: h.Log, ID: rand.Text(), Epoch: h.Epoch, Length: length, Records: [][]byte{record}, Summary: summary})
}

// Release gives the lease up. If the store cannot be told, the lease ends as a
// dead owner's would.
func (h *Held) Release() {
	h.mu.Lock()
	h.timer.Stop()
	h.timer = nil
	h.mu.Unlock()
	_ = h.store.Release(context.Background(), h.Lease)
}
