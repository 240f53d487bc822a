package storekit

import (
	"context"

	"github.com/belay/belay/journal"
)

// Held serves [journal.Held].
func (r *Remote) Held(ctx context.Context, log journal.Log) (bool, error) {
	if err := log.Validate(); err != nil {
		return false, err
	}
	return fetch(ctx, r, func(ctx context.Context) (bool, error) { return r.server.Held(ctx, log) })
}
