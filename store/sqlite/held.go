package sqlite

import (
	"context"

	"github.com/belay/belay/journal"
)

// Held serves [journal.Held].
func (s *store) Held(ctx context.Context, log journal.Log) (bool, error) {
	if err := log.Validate(); err != nil {
		return false, err
	}
	found, err := s.lookUp(ctx, log)
	if err != nil || found.owner == "" {
		return false, err
	}
	state, err := s.owners.probe(found.owner)
	return state == alive, explain(s.path, err)
}
