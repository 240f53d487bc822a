// Package cache keeps a bounded set of small values in a store, one log each.
// It is for what helps other runs but that no guarantee rests on.
package cache

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/journal"
)

// Cache holds values of one kind, at most Max under each label.
type Cache[T any] struct {
	Store journal.Store
	Kind  string
	Max   int
}

func (c Cache[T]) log(name string) journal.Log { return journal.Log{Kind: c.Kind, Name: name} }

// Get returns a value, or fails with [journal.ErrNotFound].
func (c Cache[T]) Get(ctx context.Context, name string) (value T, err error) {
	for record, err := range c.Store.Read(ctx, c.log(name), 0) {
		if err == nil {
			err = event.Decode(record, &value)
		}
		return value, err
	}
	return value, journal.ErrNotFound
}

// Put stores or replaces a value, and drops the oldest ones past Max. It fails
// with [journal.ErrHeld] if someone else is writing the same name.
func (c Cache[T]) Put(ctx context.Context, label, name string, value T) error {
	if err := c.replace(ctx, name, func(held *lease.Held) error {
		return held.Append(ctx, 0, journal.Summary{Label: label}, value)
	}); err != nil {
		return err
	}
	heads, err := c.Store.List(ctx, journal.Query{Kind: c.Kind, Label: label})
	for _, head := range heads[min(c.Max, len(heads)):] {
		err = errors.Join(err, c.Delete(ctx, head.Log.Name))
	}
	return err
}

// Delete removes a value.
func (c Cache[T]) Delete(ctx context.Context, name string) error {
	return c.replace(ctx, name, func(*lease.Held) error { return nil })
}

func (c Cache[T]) replace(ctx context.Context, name string, write func(*lease.Held) error) error {
	held, err := lease.Try(ctx, c.Store, c.log(name))
	if err != nil {
		return err
	}
	defer held.Release()
	if err := c.Store.Delete(ctx, held.Lease); err != nil && !errors.Is(err, journal.ErrNotFound) {
		return err
	}
	return write(held)
}

// List returns the values under a label, or under all if it is empty, newest
// first. It passes over those that are damaged.
func (c Cache[T]) List(ctx context.Context, label string) ([]T, error) {
	heads, err := c.Store.List(ctx, journal.Query{Kind: c.Kind, Label: label})
	if err != nil {
		return nil, err
	}
	values := []T{}
	for _, head := range heads {
		switch value, err := c.Get(ctx, head.Log.Name); {
		case err == nil:
			values = append(values, value)
		case !errors.Is(err, journal.ErrNotFound) && !errors.Is(err, journal.ErrDamaged):
			return nil, err
		}
	}
	return values, nil
}
