package search

import (
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// maxText is the most bytes that can be searched for.
const maxText = 1 << 10

// Query selects runs. A field that is empty matches all, and Limit is only the size of the first
// page that the store is asked for.
type Query struct {
	journal.Query
	// Text is looked for in all that a run can be found by. The others must be equal.
	Text           string
	Scope, Session string
	Metadata       map[string]string
	// HeadsOnly is set if the caller has no use for a run's [Brief].
	HeadsOnly bool
}

// Validate refuses a text that cannot be searched for.
func (q Query) Validate() error {
	switch {
	case len(q.Text) > maxText:
		return refuse.Usagef("the text to search for has %d bytes; the limit is %d, so search for a part of it", len(q.Text), maxText)
	case !utf8.ValidString(q.Text):
		return refuse.Usagef("the text to search for is not UTF-8")
	}
	return nil
}

// Tags returns the terms for the scope, the session and the metadata, all of which are in a run's start.
func (q Query) Tags() []string { return tags(q.Scope, q.Session, q.Metadata) }

// Terms returns all that the entry of a matching run contains.
func (q Query) Terms() []string {
	if strings.TrimFunc(q.Text, isBlank) == "" {
		return q.Tags()
	}
	return append(q.Tags(), fold(q.Text))
}
