package journal

import (
	"context"
	"errors"
)

// AnyExists reports whether a store has at least one of some logs. Belay asks this before each new
// run, to see whether other work has had its id.
//
// A store can answer with one query by having the method AnyExists(context.Context, ...Log) (bool, error).
// Any other is asked for each log's head.
func AnyExists(ctx context.Context, store Store, logs ...Log) (bool, error) {
	if s, ok := store.(interface {
		AnyExists(context.Context, ...Log) (bool, error)
	}); ok {
		return s.AnyExists(ctx, logs...)
	}
	for _, log := range logs {
		if _, err := store.Head(ctx, log); !errors.Is(err, ErrNotFound) {
			return err == nil, err
		}
	}
	return false, nil
}
