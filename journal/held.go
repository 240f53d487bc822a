package journal

import (
	"cmp"
	"context"
	"errors"
)

// Held reports whether a live owner holds a log's lease. Unlike [Store.Acquire] it changes
// nothing, so anyone who only watches may ask. It is how Belay sees that no process is
// working on a run.
//
// A store takes part by having the method Held(context.Context, Log) (bool, error). For any
// other, the error is [errors.ErrUnsupported].
func Held(ctx context.Context, store Store, log Log) (bool, error) {
	if s, ok := store.(interface {
		Held(context.Context, Log) (bool, error)
	}); ok {
		return s.Held(ctx, log)
	}
	return false, errors.ErrUnsupported
}

// Held serves [Held].
func (m *memory) Held(ctx context.Context, log Log) (bool, error) {
	if err := cmp.Or(ctx.Err(), log.Validate()); err != nil {
		return false, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()

	_, held := m.leases[log]
	return held, nil
}
