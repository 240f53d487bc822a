package testkit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

const postgresURL = "postgres://belay:" + Password + "@%s/postgres?sslmode=disable"

// Postgres starts a PostgreSQL for this test alone. Settings are NAME=VALUE.
func Postgres(t testing.TB, settings ...string) *Server {
	t.Helper()
	return own(t, postgres(find(t, "initdb", "postgresql"), settings))
}

// SharedPostgres returns the package's PostgreSQL, which no test may stop or
// change. It needs [Main].
func SharedPostgres(t testing.TB) *Server {
	t.Helper()
	return share(t, "postgres", postgres(find(t, "initdb", "postgresql"), nil))
}

// StartPostgres is [Postgres] for a program that is not a test.
func StartPostgres() (*Server, error) {
	initdb, err := locate("initdb", "postgresql")
	if err != nil {
		return nil, err
	}
	return launch(postgres(initdb, nil))
}

func postgres(initdb string, settings []string) func(*Server, string) error {
	return func(s *Server, port string) error {
		// The server is taken from beside initdb, so that their versions agree.
		initdb, err := filepath.EvalSymlinks(initdb)
		if err != nil {
			return err
		}
		s.speakPostgres()
		s.crash = syscall.SIGQUIT
		s.command = []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "300"}
		for _, setting := range settings {
			s.command = append(s.command, "-c", setting)
		}
		if err := s.writeFile("password", Password); err != nil {
			return err
		}
		said, err := s.exec(initdb, "-D", "data", "-U", "belay", "--pwfile", "password", "-A", "password", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput()
		if err != nil {
			return fmt.Errorf("initdb: %w\n%s", err, said)
		}
		return nil
	}
}

// PgBouncer starts a transaction pooler in front of a PostgreSQL. It has so few
// connections that its clients must take turns on them.
func PgBouncer(t testing.TB, postgres *Server) *Server {
	t.Helper()
	program := find(t, "pgbouncer", "pgbouncer")
	return own(t, func(s *Server, port string) error {
		s.speakPostgres()
		s.command = []string{program, "pgbouncer.ini"}
		_, serverPort, err := net.SplitHostPort(postgres.Addr)
		return errors.Join(err, s.writeFile("users", `"belay" "`+Password+`"`), s.writeFile("pgbouncer.ini", `[databases]
postgres = host=127.0.0.1 port=`+serverPort+`
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = `+port+`
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
max_client_conn = 500
`))
	})
}

func (s *Server) speakPostgres() {
	s.url = postgresURL + "&schema=%s"
	s.ping = func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, fmt.Sprintf(postgresURL, s.Addr))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
}

func (s *Server) writeFile(name, text string) error {
	path := filepath.Join(s.dir, name)
	return errors.Join(os.WriteFile(path, []byte(text), 0o600), chownToServer(path))
}
