package sqlite

import (
	"context"
	"encoding/json"

	"github.com/belay/belay/journal"
)

// lookup asks how a log stands. The head's serial is zero if the log has no records,
// and the epoch if it has no lease.
type lookup struct {
	head  journal.Head
	epoch int64
	owner string
}

// lookUp shares its query with other callers. Every run makes several, and SQLite's deep
// calls would leave each run's goroutine with twice the stack.
func (s *store) lookUp(ctx context.Context, log journal.Log) (*lookup, error) {
	l := &lookup{head: journal.Head{Log: log}}
	return l, s.read(ctx, func() error { return s.lookups.Commit(ctx, l) })
}

func (s *store) answer(group []*lookup) error {
	logs := make([][2]string, len(group))
	for i, l := range group {
		logs[i] = [2]string{l.head.Log.Kind, l.head.Log.Name}
	}
	list, _ := json.Marshal(logs)
	rows, err := s.reads.query(context.Background(), `
		SELECT asked.key, ifnull(epoch, 0), ifnull(owner, ''), asked.kind, asked.name, ifnull(status, ''), ifnull(label, ''),
			wake, ifnull(length, 0), ifnull(serial, 0), ifnull(created, 0), ifnull(updated, 0)
		FROM (SELECT key, value ->> 0 AS kind, value ->> 1 AS name FROM json_each(?)) AS asked
		LEFT JOIN logs USING (kind, name) LEFT JOIN leases USING (kind, name)
		WHERE coalesce(serial, epoch) IS NOT NULL`, string(list))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var i int
		var found lookup
		if found.head, err = scanHead(rows, &i, &found.epoch, &found.owner); err != nil {
			return err
		}
		*group[i] = found
	}
	return rows.Err()
}

func (s *store) Head(ctx context.Context, log journal.Log) (journal.Head, error) {
	if err := log.Validate(); err != nil {
		return journal.Head{}, err
	}
	switch found, err := s.lookUp(ctx, log); {
	case err != nil:
		return journal.Head{}, err
	case found.head.Serial == 0:
		return journal.Head{}, journal.ErrNotFound
	default:
		return found.head, nil
	}
}
