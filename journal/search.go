package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Searcher is a [Store] that keeps an [Entry] for each log, so that a search need not read the
// logs. It is optional: in any other store, Belay reads them and finds the same runs.
//
// An entry describes a log at one length, and stops counting when the log grows. Delete removes it.
//
// Unless Belay has a sealing key, entries hold a run's text in the clear. Belay gives them only to a
// store that has these methods, so a wrapper that encrypts records should leave the methods out.
type Searcher interface {
	// Search is List for the logs whose entry's text contains every term, compared byte by byte,
	// and for all logs that have no entry for their present length. No term is empty, and each
	// is UTF-8 without NUL.
	Search(ctx context.Context, query Query, terms []string) ([]Hit, error)
	// Index stores the entries of those logs that still have the Serial and the Length given. It
	// needs no lease and changes no head. An entry can be made again, so it need not be synced.
	Index(ctx context.Context, logs []Indexed) error
}

// Entry is what a log can be searched by. Both fields are UTF-8 without NUL, and together
// they have at most 1 MiB.
type Entry struct {
	// Text is what terms are looked for in.
	Text string
	// Brief is returned with each hit. It is not empty.
	Brief string
}

// Indexed is the entry of a log as it was when it had this head.
type Indexed struct {
	Head  Head
	Entry Entry
}

// Hit is a log that a search has found.
type Hit struct {
	Head Head
	// Brief is that of the log's entry. It is empty if the log has no entry for its present
	// length, and the caller must then read the log to know whether it matches.
	Brief string
}

const maxEntry = 1 << 20

// Validate reports why no store would accept the entry, if none would. A nil entry is valid.
func (e *Entry) Validate() error {
	switch {
	case e == nil:
		return nil
	case e.Brief == "":
		return errors.New("an entry needs a brief")
	case len(e.Text)+len(e.Brief) > maxEntry:
		return fmt.Errorf("an entry of %d bytes is over the limit of %d MiB", len(e.Text)+len(e.Brief), maxEntry>>20)
	case !utf8.ValidString(e.Text) || !utf8.ValidString(e.Brief) || strings.ContainsRune(e.Text, 0) || strings.ContainsRune(e.Brief, 0):
		return errors.New("an entry must be UTF-8 without NUL")
	}
	return nil
}

// Matches reports whether the entry's text contains every term, as a [Searcher] must judge it.
func (e *Entry) Matches(terms []string) bool {
	for _, term := range terms {
		if !strings.Contains(e.Text, term) {
			return false
		}
	}
	return true
}
