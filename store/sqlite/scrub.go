package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/journal"
)

// With secure_delete, SQLite overwrites a row that is deleted. That leaves three kinds of copies: in the
// unused part of a page from which the row was once moved, in pages that an earlier version of Belay
// freed without that setting, and in the write-ahead log.
//
// VACUUM would remove the first two, but it keeps every run waiting while it rewrites the whole file.
// Scrub instead zeroes the unused bytes of those pages that need it, in short transactions. The layout
// of pages is described at https://sqlite.org/fileformat.html.

// pagesAtOnce is the most pages that one transaction wipes.
const pagesAtOnce = 512

// Scrub serves [journal.Scrub].
func (s *store) Scrub(ctx context.Context) error {
	dirty, err := s.dirtyPages(ctx)
	for pages := range slices.Chunk(dirty, pagesAtOnce) {
		if err == nil {
			err = s.write(ctx, write{volatile: true, apply: func(ctx context.Context, tx *transaction) error { return wipePages(ctx, tx, pages) }})
		}
	}
	if err == nil {
		err = s.truncateWAL(ctx)
	}
	if err != nil {
		return fmt.Errorf("deleted text may still be in the store's files: %w", err)
	}
	return nil
}

// dirtyPages lists the pages that have anything in their unused parts. It keeps no writer waiting.
func (s *store) dirtyPages(ctx context.Context) (dirty []int, err error) {
	err = s.read(ctx, func() error {
		tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		snapshot := &statements{on: tx}
		uses, err := readPageUses(ctx, snapshot)
		if err != nil {
			return err
		}
		rows, err := snapshot.query(ctx, `SELECT pgno, data FROM sqlite_dbpage`)
		if err != nil {
			return err
		}
		defer rows.Close()
		for dirty = nil; rows.Next(); {
			var number int
			var page sql.RawBytes
			if err := rows.Scan(&number, &page); err != nil {
				return err
			}
			if slices.ContainsFunc(unusedParts(number, page, uses[number]), isDirty) {
				dirty = append(dirty, number)
			}
		}
		return rows.Err()
	})
	return dirty, err
}

// wipePages looks at each page afresh, since it may have been put to another use.
func wipePages(ctx context.Context, tx *transaction, numbers []int) error {
	uses, err := readPageUses(ctx, &tx.statements)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		if number >= len(uses) {
			break // Another program has shrunk the file.
		}
		page, err := readPage(ctx, &tx.statements, number)
		if err != nil {
			return err
		}
		for _, part := range unusedParts(number, page, uses[number]) {
			clear(part)
		}
		if err := tx.exec(ctx, `UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?`, page, number); err != nil {
			return err
		}
	}
	return nil
}

func readPage(ctx context.Context, db *statements, number int) (page []byte, err error) {
	err = db.queryRow(ctx, `SELECT data FROM sqlite_dbpage WHERE pgno = ?`, number).Scan(&page)
	return page, err
}

func isDirty(part []byte) bool { return slices.ContainsFunc(part, func(b byte) bool { return b != 0 }) }

// pageUse says whether a page is free. A trunk is a free page that lists others, its leaves.
type pageUse byte

const (
	inUse pageUse = iota
	freeTrunk
	freeLeaf
)

// maxPages keeps the first byte of an overflow page, which begins a page's number, below that of any b-tree page.
const maxPages = 1<<25 - 1

var errNeedsVacuum = errors.New("it is larger than 128 GiB or has auto_vacuum on; stop every process that uses it, and run VACUUM on it with sqlite3")

// readPageUses returns the use of each page, by its number.
func readPageUses(ctx context.Context, tx *statements) ([]pageUse, error) {
	var count, autoVacuum int
	if err := tx.queryRow(ctx, `SELECT page_count, auto_vacuum FROM pragma_page_count, pragma_auto_vacuum`).Scan(&count, &autoVacuum); err != nil {
		return nil, err
	}
	if count > maxPages || autoVacuum != 0 {
		return nil, errNeedsVacuum
	}
	page, err := readPage(ctx, tx, 1)
	if err != nil {
		return nil, err
	}
	uses, left := make([]pageUse, count+1), uint32At(page, 36)
	mark := func(number int, use pageUse) bool {
		if left--; number < 2 || number > count || uses[number] != inUse {
			return false
		}
		uses[number] = use
		return true
	}
	sound := true
	for trunk := uint32At(page, 32); sound && trunk != 0; trunk = uint32At(page, 0) {
		if sound = mark(trunk, freeTrunk); !sound {
			break
		}
		if page, err = readPage(ctx, tx, trunk); err != nil {
			return nil, err
		}
		for i := range uint32At(page, 4) {
			if sound = 12+4*i <= len(page) && mark(uint32At(page, 8+4*i), freeLeaf); !sound {
				break
			}
		}
	}
	if !sound || left != 0 {
		return nil, damaged("its list of free pages is wrong")
	}
	return uses, nil
}

// unusedParts returns the parts of a page that hold no data.
func unusedParts(number int, page []byte, use pageUse) [][]byte {
	switch use {
	case freeLeaf:
		return [][]byte{page}
	case freeTrunk:
		return [][]byte{page[8+4*uint32At(page, 4):]}
	}
	header := 0
	if number == 1 {
		header = 100
	}
	pointers := header + 8
	switch page[header] {
	case 10, 13: // A leaf of a b-tree.
	case 2, 5: // An interior page, whose header is longer.
		pointers += 4
	default: // The overflow of a long row.
		return nil
	}
	// The cells lie at the page's end, with a chain of free blocks among them. A gap parts them from their pointers.
	gap, cells := pointers+2*uint16At(page, header+3), uint16At(page, header+5)
	if cells == 0 {
		cells = 1 << 16
	}
	if gap > cells || cells > len(page) {
		return nil // The page is damaged, and is left for whoever recovers it.
	}
	parts := [][]byte{page[gap:cells]}
	for block, end := uint16At(page, header+1), cells; block != 0; block = uint16At(page, block) {
		if block < end || block+4 > len(page) {
			return nil
		}
		if end = block + uint16At(page, block+2); end < block+4 || end > len(page) {
			return nil
		}
		parts = append(parts, page[block+4:end])
	}
	return parts
}

func uint16At(page []byte, at int) int { return int(binary.BigEndian.Uint16(page[at:])) }
func uint32At(page []byte, at int) int { return int(binary.BigEndian.Uint32(page[at:])) }

// truncateWAL copies the write-ahead log into the database and empties it, which SQLite does only
// at a moment when no connection is reading from the log.
func (s *store) truncateWAL(ctx context.Context) error {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(10 * time.Millisecond) {
		var busy bool
		if err := s.read(ctx, func() error {
			return s.db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, new(int), new(int))
		}); err != nil || !busy {
			return err
		}
	}
	return explain(s.path, fmt.Errorf("%w: another process has been reading it for %v, as a backup does; try again when that has ended", journal.ErrUnavailable, patience))
}
