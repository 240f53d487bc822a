package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

// The SQLSTATE codes that get their own treatment.
const (
	formatChanged         = "BL001" // raised by apply
	readOnlyTransaction   = "25006"
	noSuchDatabase        = "3D000"
	insufficientPrivilege = "42501"
	undefinedColumn       = "42703"
	duplicateTable        = "42P07"
	lockNotAvailable      = "55P03"
	dataCorrupted         = "XX001"
	indexCorrupted        = "XX002"
)

// sqlState returns the code of an error from the server, or "" for any other.
func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func (s *server) Diagnose(err error) (passing bool, explained error) {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = refusal // Without the driver's account of each address that it tried.
	}
	code := sqlState(err)
	inClass := func(classes string) bool { return len(code) == 5 && strings.Contains(classes, code[:2]) }
	switch {
	case errors.As(err, new(pgx.ScanArgError)):
		return false, err
	case code == "":
		s.reconnect()
		return true, fmt.Errorf("%w; check the host, the port and sslmode, and that the server is running", err)
	case inClass("08 57"), code == readOnlyTransaction: // A lost connection, a shutdown, a failover.
		s.reconnect()
		return true, err
	case inClass("40 53 58"), code == lockNotAvailable: // A clash, a lack of room, a failing disk.
		return true, err
	case code == dataCorrupted, code == indexCorrupted:
		return false, storekit.Damaged(err)
	case code == formatChanged:
		return false, fmt.Errorf("it has been %w; upgrade Belay", journal.ErrNewerFormat)
	case inClass("28"):
		return false, fmt.Errorf("%w; check the user and the password, in the URL or in PGPASSWORD", err)
	case code == noSuchDatabase:
		return false, fmt.Errorf("%w; correct its name, or create it with createdb", err)
	case code == insufficientPrivilege:
		return false, fmt.Errorf("%w; make this user the owner of the schema %s, or grant it CREATE on the database", err, s.schema)
	case code == duplicateTable, code == undefinedColumn:
		return false, fmt.Errorf("%w; the schema %s holds other tables, so name another with ?schema=NAME", err, s.schema)
	}
	return false, err
}

// reconnect drops the pools' connections. When one has failed the rest likely
// have too, and each might take a timeout to show it.
func (s *server) reconnect() {
	s.reads.Reset()
	s.writes.Reset()
}
