package sqlite

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/journal"
)

// lookupQueries are the queries that find a log by its name. The first column of each
// tells whether the answer can be trusted, because a run whose log wrongly looked absent
// would start afresh and repeat its writes.
type lookupQueries struct {
	// heads takes a JSON list of logs. The others take one log's kind and name.
	heads, state, extent string
}

func lookupQueriesFor(format int) lookupQueries {
	secondOpinion := "INDEXED BY logs_by_name"
	if format < 2 {
		secondOpinion = "NOT INDEXED" // The file has no second index, so the table is scanned.
	}
	// If the first index has no entry, the second must have none either. If it has one,
	// that must lead to a row of the same name, and every row has records.
	sound := `CASE WHEN entry.serial IS NULL
		THEN NOT EXISTS (SELECT 1 FROM logs AS other ` + secondOpinion + ` WHERE other.name = asked.name AND other.kind = asked.kind)
		ELSE logs.kind IS asked.kind AND logs.name IS asked.name AND ifnull(logs.length, 0) > 0 END`
	const (
		one = ` FROM (SELECT ?1 AS kind, ?2 AS name) AS asked`
		// The offset keeps SQLite from merging the subquery, and so parsing a log's JSON again at each use of its name.
		many  = ` FROM (SELECT key, value ->> 0 AS kind, value ->> 1 AS name FROM json_each(?) LIMIT -1 OFFSET 0) AS asked`
		lease = ` LEFT JOIN leases ON leases.kind = asked.kind AND leases.name = asked.name`
		// The table is joined twice, since SQLite would otherwise take the name from the index.
		row = ` LEFT JOIN logs AS entry INDEXED BY sqlite_autoindex_logs_1 ON entry.kind = asked.kind AND entry.name = asked.name
			LEFT JOIN logs ON logs.serial = entry.serial`
		summary = `ifnull(logs.status, ''), ifnull(logs.label, ''), logs.wake`
		extent  = `ifnull(logs.length, 0), ifnull(logs.serial, 0)`
	)
	return lookupQueries{
		heads: `SELECT ` + sound + `, asked.key, ifnull(epoch, 0), ifnull(owner, ''), asked.kind, asked.name, ` + summary + `, ` + extent +
			`, ifnull(logs.created, 0), ifnull(logs.updated, 0)` + many + row + lease +
			` WHERE coalesce(entry.serial, epoch) IS NOT NULL OR NOT ` + sound,
		state:  `SELECT ` + sound + `, ` + extent + `, ifnull(epoch, 0), ifnull(owner, ''), ` + summary + one + row + lease,
		extent: `SELECT ` + sound + `, ` + extent + `, (SELECT ifnull(max(stop), 0) FROM batches WHERE log = logs.serial)` + one + row,
	}
}

// lookup is a request for a log's head and lease. The head's serial stays zero if the
// log has no records, and the epoch stays zero if it has no lease.
type lookup struct {
	head  journal.Head
	epoch int64
	owner string
	// err is set if this lookup failed where others of its group may not have.
	err error
}

// lookUp shares one query with concurrent callers. Every run makes several lookups, and
// running SQLite's deep calls on each run's goroutine would double the size of its stack.
func (s *store) lookUp(ctx context.Context, log journal.Log) (*lookup, error) {
	l := &lookup{head: journal.Head{Log: log}}
	return l, s.lookUpAll(ctx, []*lookup{l})
}

func (s *store) lookUpAll(ctx context.Context, lookups []*lookup) error {
	return explain(s.path, patiently(ctx, func() error {
		for _, l := range lookups {
			*l = lookup{head: journal.Head{Log: l.head.Log}}
		}
		err := s.lookups.Commit(ctx, lookups)
		for _, l := range lookups {
			err = cmp.Or(err, l.err)
		}
		return err
	}))
}

// AnyExists is found by [journal.AnyExists].
func (s *store) AnyExists(ctx context.Context, logs ...journal.Log) (bool, error) {
	lookups := make([]*lookup, len(logs))
	for i, log := range logs {
		if err := log.Validate(); err != nil {
			return false, err
		}
		lookups[i] = &lookup{head: journal.Head{Log: log}}
	}
	err := s.lookUpAll(ctx, lookups)
	return slices.ContainsFunc(lookups, func(l *lookup) bool { return l.head.Serial != 0 }), err
}

// answer fills in a group of lookups. Damage fails only the lookups that meet it.
func (s *store) answer(group []*lookup) error {
	if err := s.watcher.check(); err != nil {
		return err
	}
	err := s.queryHeads(group)
	if len(group) == 1 || !isDamage(err) {
		return err
	}
	for i, l := range group {
		l.err = s.queryHeads(group[i : i+1])
	}
	return nil
}

func (s *store) queryHeads(group []*lookup) error {
	logs := lists.Map(group, func(l *lookup) [2]string { return [2]string{l.head.Log.Kind, l.head.Log.Name} })
	list, _ := json.Marshal(logs)
	rows, err := s.reads.query(context.Background(), s.queries.heads, string(list))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			sound bool
			i     int
			found lookup
		)
		if found.head, err = scanHead(rows, &sound, &i, &found.epoch, &found.owner); err != nil {
			return err
		}
		if !sound {
			return errIndex(found.head.Log)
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
