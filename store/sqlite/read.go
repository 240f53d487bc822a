package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/belay/belay/journal"
)

// A log is read in pages, so that no connection is held while the caller works.
// A page ends with the batch that reaches either limit.
const (
	pageRecords = 1024
	pageBytes   = 1 << 20
)

func (s *store) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		c := cursor{db: s.reads, log: log, next: max(from, 0)}
		err := log.Validate()
		if err == nil {
			err = s.read(ctx, func() error { return c.locate(ctx, s.queries.extent) })
		}
		for err == nil && c.next < c.length {
			var page [][]byte
			err = s.read(ctx, func() error { return c.fill(ctx, &page) })
			for _, record := range page {
				if !yield(record, nil) {
					return
				}
			}
		}
		if err = cmp.Or(err, explain(s.path, c.wrongLength)); err != nil {
			yield(nil, err)
		}
	}
}

// cursor is a position in a log, up to the length that the log had at the start.
type cursor struct {
	db     *statements
	log    journal.Log
	serial int64
	length int
	next   int
	// wrongLength is set if the log's head and its batches disagree about its length.
	// Read reports it after the records that both agree on.
	wrongLength error
}

// locate finds the log's serial and length, which stay zero if it does not exist.
func (c *cursor) locate(ctx context.Context, query string) error {
	var sound bool
	var stored int
	err := c.db.queryRow(ctx, query, c.log.Kind, c.log.Name).Scan(&sound, &c.length, &c.serial, &stored)
	if err == nil && !sound {
		return errIndex(c.log)
	}
	if err == nil && stored != c.length {
		c.wrongLength = damaged("%s %q should have %d records but has %d", c.log.Kind, c.log.Name, c.length, stored)
		c.length = min(c.length, stored)
	}
	return err
}

// fill adds the next records to page: at least one, unless it fails.
func (c *cursor) fill(ctx context.Context, page *[][]byte) error {
	rows, err := c.db.query(ctx, `
		SELECT start, stop, id, checksum, records FROM batches
		WHERE log = ? AND stop > ? AND stop <= ? ORDER BY stop`, c.serial, c.next, c.length)
	if err != nil {
		return err
	}
	defer rows.Close()

	for size := 0; size < pageBytes && len(*page) < pageRecords && rows.Next(); {
		var row batchRow
		scanErr := rows.Scan(&row.start, &row.stop, &row.id, &row.checksum, &row.records)
		if err := ctx.Err(); err != nil {
			return err
		}
		records, intact := row.unpack(c.log)
		switch {
		case scanErr != nil || !intact || row.stop <= c.next:
			return c.damage("fails its checksum")
		case row.start > c.next:
			return c.damage("is missing")
		}
		*page = append(*page, records[c.next-row.start:]...)
		size += len(row.records)
		c.next = row.stop
	}
	if err := rows.Err(); err != nil || len(*page) > 0 {
		return err
	}
	return c.explainEarlyEnd(ctx)
}

func (c *cursor) explainEarlyEnd(ctx context.Context) error {
	var exists bool
	if err := c.db.queryRow(ctx, `SELECT count(*) FROM logs WHERE serial = ?`, c.serial).Scan(&exists); err != nil {
		return err
	}
	if exists {
		return c.damage("is missing")
	}
	return fmt.Errorf("%w: %s %q was deleted while it was being read", journal.ErrNotFound, c.log.Kind, c.log.Name)
}

func (c *cursor) damage(problem string) error {
	return damaged("record %d of %s %q %s", c.next, c.log.Kind, c.log.Name, problem)
}
