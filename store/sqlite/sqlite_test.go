package sqlite

import (
	"testing"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/journal/journaltest"
)

func TestConforms(t *testing.T) {
	t.Parallel()
	journaltest.Run(t, func(t *testing.T) journaltest.Backend {
		path := newPath(t)
		return journaltest.Backend{Open: func() (journal.Store, error) { return Open(t.Context(), path) }}
	})
}
