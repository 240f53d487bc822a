package postgres

import (
	"context"

	"github.com/belay/belay/journal"
)

func (s *server) Held(ctx context.Context, log journal.Log) (held bool, err error) {
	err = s.reads.QueryRow(ctx, s.sql(`SELECT EXISTS (SELECT FROM {schema}.logs WHERE kind = $1 AND name = $2 AND expires > clock_timestamp())`),
		s.mode, log.Kind, log.Name).Scan(&held)
	return held, err
}
