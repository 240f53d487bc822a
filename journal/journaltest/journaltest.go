// Package journaltest checks a [journal.Store] against its contract. Every store
// in Belay passes it, and so should yours.
package journaltest

import (
	"testing"

	"github.com/belay/belay/journal"
)

// Backend is one set of data, empty at first, and the means to reach it.
type Backend struct {
	// Open returns a handle on the data, as another process would get. The suite
	// closes it.
	Open func() (journal.Store, error)
	// Kill ends a handle as the death of its process would. The default is Close.
	Kill func(store journal.Store) error
	// Lapse moves the store's clock, or waits, until every lease granted so far
	// has lapsed. It is nil for a store that knows at once when an owner dies,
	// and never replaces a live one.
	Lapse func() error
	// Elapse, if set, lets a little more than half of a lease's term pass. It
	// shows that Renew and Append extend a lease.
	Elapse func() error
	// Damage, if set, corrupts or removes the stored batch that holds only the
	// record at index. The suite's data has no other log at that time.
	Damage func(log journal.Log, index int) error
}

// Run runs the suite as parallel subtests, calling newBackend for each.
func Run(t *testing.T, newBackend func(t *testing.T) Backend) {
	t.Helper()
	for _, topic := range []struct {
		name   string
		checks checks
	}{
		{"Append", appendChecks},
		{"Read", readChecks},
		{"List", listChecks},
		{"Search", searchChecks},
		{"Lease", leaseChecks},
		{"Delete", deleteChecks},
		{"Damage", damageChecks},
		{"Input", inputChecks},
		{"Concurrency", concurrencyChecks},
		{"Context", contextChecks},
	} {
		t.Run(topic.name, func(t *testing.T) {
			t.Parallel()
			for name, check := range topic.checks {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					check(open(t, newBackend(t)))
				})
			}
		})
	}
}

// checks are the tests of one topic, by name.
type checks map[string]func(h *handle)
