package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"
)

// transaction is the writer's connection, as the writes of a group see it. Statements that
// change the database go straight to the driver, because every step of every run waits for
// them, and database/sql would copy all their arguments first.
type transaction struct {
	statements
	conn    *sql.Conn
	changes map[string]driver.Stmt // by their text
	args    []driver.NamedValue
}

func newTransaction(conn *sql.Conn) *transaction {
	return &transaction{statements: statements{on: conn}, conn: conn, changes: map[string]driver.Stmt{}}
}

func (t *transaction) exec(ctx context.Context, query string, args ...any) error {
	_, err := t.insert(ctx, query, args...)
	return err
}

// insert returns the new row's id.
func (t *transaction) insert(ctx context.Context, query string, args ...any) (id int64, err error) {
	t.args = t.args[:0]
	defer func() { clear(t.args) }() // They may be large.
	for i, arg := range args {
		value, err := driver.DefaultParameterConverter.ConvertValue(arg)
		if err != nil {
			return 0, err
		}
		t.args = append(t.args, driver.NamedValue{Ordinal: i + 1, Value: value})
	}
	err = t.conn.Raw(func(conn any) (err error) {
		stmt := t.changes[query]
		if stmt == nil {
			if stmt, err = conn.(driver.Conn).Prepare(query); err != nil {
				return err
			}
			t.changes[query] = stmt
		}
		result, err := stmt.(driver.StmtExecContext).ExecContext(ctx, t.args)
		if err == nil {
			id, err = result.LastInsertId()
		}
		return err
	})
	return id, err
}

// changeCount returns a number that differs after each commit which this connection has made or
// has come across. It runs no statement.
func (t *transaction) changeCount() (count uint32, err error) {
	err = t.conn.Raw(func(conn any) (err error) {
		count, err = conn.(sqlite.FileControl).FileControlDataVersion("main")
		return err
	})
	return count, err
}

func (t *transaction) close() error {
	err := t.conn.Raw(func(any) (err error) {
		for _, stmt := range t.changes {
			err = errors.Join(err, stmt.Close())
		}
		return err
	})
	return errors.Join(err, t.statements.close(), t.conn.Close())
}
