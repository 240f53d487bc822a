// Package shelf keeps a bounded set of small values in a store, one log each.
// It is for what helps other runs but that no guarantee rests on.
package shelf

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/event"
	"github.com/belay/belay/internal/lease"
	"github.com/belay/belay/journal"
)

// Shelf holds values of one kind, at most Max under each label.
type Shelf[T any] struct {
	Store journal.Store
	Kind  string
	Max   int
}

func (s Shelf[T]) log(name string) journal.Log { return journal.Log{Kind: s.Kind, Name: name} }

// Get returns a value, or fails with [journal.ErrNotFound].
func (s Shelf[T]) Get(ctx context.Context, name string) (value T, err error) {
	for record, err := range s.Store.Read(ctx, s.log(name), 0) {
		if err == nil {
			err = event.Decode(record, &value)
		}
		return value, err
	}
	return value, journal.ErrNotFound
}

// Put stores or replaces a value, and drops the oldest ones past Max. It fails
// with [journal.ErrHeld] if someone else is writing the same name.
func (s Shelf[T]) Put(ctx context.Context, label, name string, value T) error {
	if err := s.replace(ctx, name, func(held *lease.Held) error {
		return held.Append(ctx, 0, journal.Summary{Label: label}, value)
	}); err != nil {
		return err
	}
	heads, err := s.Store.List(ctx, journal.Query{Kind: s.Kind, Label: label})
	for _, head := range heads[min(s.Max, len(heads)):] {
		err = errors.Join(err, s.Delete(ctx, head.Log.Name))
	}
	return err
}

// Delete removes a value.
func (s Shelf[T]) Delete(ctx context.Context, name string) error {
	return s.replace(ctx, name, func(*lease.Held) error { return nil })
}

func (s Shelf[T]) replace(ctx context.Context, name string, write func(*lease.Held) error) error {
	held, err := lease.Try(ctx, s.Store, s.log(name))
	if err != nil {
		return err
	}
	defer held.Release()
	if err := s.Store.Delete(ctx, held.Lease); err != nil && !errors.Is(err, journal.ErrNotFound) {
		return err
	}
	return write(held)
}

// List returns the values under a label, or under all if it is empty, newest
// first.
func (s Shelf[T]) List(ctx context.Context, label string) ([]T, error) {
	heads, err := s.Store.List(ctx, journal.Query{Kind: s.Kind, Label: label})
	if err != nil {
		return nil, err
	}
	values := []T{}
	for _, head := range heads {
		switch value, err := s.Get(ctx, head.Log.Name); {
		case err == nil:
			values = append(values, value)
		case !errors.Is(err, journal.ErrNotFound):
			return nil, err
		}
	}
	return values, nil
}
