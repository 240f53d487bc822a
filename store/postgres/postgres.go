// Package postgres keeps journals in PostgreSQL, which any number of machines
// may share.
//
// Concurrent appends share one statement and one commit. A transaction pooler may
// stand in between: nothing is then kept in a session. A lease lasts 10 seconds
// by the server's clock. While the server can't be reached, calls wait for it for
// up to two minutes.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

const (
	defaultSchema  = "belay"
	defaultReaders = 4
	// Two connections append, one renews leases, and one makes the other writes.
	writers = 4
)

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

type server struct {
	schema string
	// Writes have their own connections, so that they never queue behind reads.
	reads, writes *pgxpool.Pool
	// mode is how the statements that every run needs are sent.
	mode    pgx.QueryExecMode
	lookups *storekit.Committer[[]*journal.Head]
	// hasEntries is set if this role can use the table that searches do.
	hasEntries bool
}

// Open connects to the database at a URL such as
// postgres://user:password@host:5432/database, and creates or upgrades the
// store's tables. It fails at once if the server can't be reached.
//
// The URL takes libpq's options and environment variables, such as sslmode and
// PGPASSWORD. The option schema names the schema to use; the default is belay.
// A store from a later version of Belay is refused with [journal.ErrNewerFormat].
// Pass the result to [journal.Warnings] to learn whether the server is set up to
// keep its commits.
func Open(ctx context.Context, url string) (journal.Store, error) {
	address, err := storekit.ParseAddress(url, "postgres", "postgresql")
	if err != nil {
		return nil, err
	}
	s, err := newServer(url, address)
	if err != nil {
		return nil, address.Blame(err)
	}
	return storekit.Open(ctx, address, s, func(ctx context.Context) error {
		if err := s.chooseMode(ctx); err != nil {
			return err
		}
		if err := s.prepare(ctx); err != nil {
			return err
		}
		return s.prepareEntries(ctx)
	})
}

func newServer(url string, address storekit.Address) (*server, error) {
	// The driver's errors quote the URL, so it is shown the one without passwords first.
	if _, err := pgxpool.ParseConfig(address.String()); err != nil && !address.URL.Query().Has("sslkey") {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(address.URL.Scheme + url[len(address.URL.Scheme):])
	if err != nil {
		return nil, errors.New("the URL's options or password can't be used; check them, and any files that they name")
	}
	conn := config.ConnConfig
	s := &server{schema: cmp.Or(conn.RuntimeParams["schema"], defaultSchema), mode: pgx.QueryExecModeCacheDescribe}
	if !schemaName.MatchString(s.schema) {
		return nil, fmt.Errorf("the schema %q must be at most 63 of a-z, 0-9 and _, and not start with a digit", s.schema)
	}
	delete(conn.RuntimeParams, "schema")
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "belay")
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, storekit.ConnectTimeout)
	// Unnamed statements are all that a transaction pooler is sure to pass on.
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if !address.URL.Query().Has("pool_max_conns") {
		config.MaxConns = defaultReaders
	}

	writing := config.Copy()
	writing.MaxConns, writing.MinConns, writing.MinIdleConns = writers, 0, 0
	if s.reads, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return nil, err
	}
	if s.writes, err = pgxpool.NewWithConfig(context.Background(), writing); err != nil {
		s.reads.Close()
		return nil, err
	}
	s.lookups = storekit.NewCommitter(s.lookUp)
	return s, nil
}

// chooseMode keeps statements prepared unless a pooler stands in between, which shows
// because the process id that it gives the connection is not the server's.
func (s *server) chooseMode(ctx context.Context) error {
	return s.writes.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var serving uint32
		err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&serving)
		if err == nil && serving == conn.Conn().PgConn().PID() {
			s.mode = pgx.QueryExecModeCacheStatement
		}
		return err
	})
}

// sql puts the store's schema into a statement.
func (s *server) sql(text string) string {
	return strings.ReplaceAll(text, "{schema}", `"`+s.schema+`"`)
}

func (s *server) Close() {
	s.reads.Close()
	s.writes.Close()
}

func (s *server) Warnings(ctx context.Context) ([]string, error) {
	rows, _ := s.reads.Query(ctx, `
		SELECT warning FROM (VALUES
			(current_setting('synchronous_commit') = 'off', $1::text),
			(current_setting('fsync') = 'off', $2),
			(EXISTS (SELECT FROM pg_stat_replication) AND
				(current_setting('synchronous_standby_names') = '' OR current_setting('synchronous_commit') = 'local'), $3)
		) AS checks (applies, warning) WHERE applies`,
		"PostgreSQL has synchronous_commit off, so its crash can lose the record of a write, and the write be sent twice; "+
			"turn it on for Belay's role with ALTER ROLE … SET synchronous_commit = on",
		"PostgreSQL has fsync off, so a power cut can lose the record of a write, and the write be sent twice; set fsync = on",
		"PostgreSQL does not wait for its standbys, so a failover can lose the record of a write, and the write be sent twice; "+
			"set synchronous_standby_names and synchronous_commit = on, or never promote a standby that is behind")
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
