package advice

import (
	"context"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/journal"
)

const (
	// Grace is how long a worker may take to come to a run that is due.
	Grace = 3 * time.Second
	// longestSilence is how long a program behind the gateway may be silent before it is doubted. Outside
	// belay exec and run scopes it holds no lease, so nothing else shows that it has died.
	longestSilence = 30 * time.Second
)

// Presence is what is known of the processes that could work on a run. The journal cannot tell, since a
// process that is killed writes nothing.
type Presence struct {
	// If neither is set, nobody knows.
	working, absent bool
	// silentSince is set if a gateway run's program has been silent for too long, and out then holds its writes.
	silentSince time.Time
	out         []belay.Pending
}

// Look finds out who is working on a run. It takes no lease, and so disturbs nobody.
func Look(ctx context.Context, store journal.Store, run *belay.Timeline) Presence {
	if run.Status != belay.StatusRunning && run.Status != belay.StatusPaused {
		return Presence{}
	}
	held, err := engine.Attended(ctx, store, run.RunID, run.Door)
	switch {
	case held:
		return Presence{working: true}
	case run.ProgramHeard.IsZero() || run.Undoing || run.Status == belay.StatusPaused:
		return Presence{absent: err == nil}
	case time.Since(run.ProgramHeard) > longestSilence && !run.ProgramAnswered:
		return Presence{silentSince: run.ProgramHeard, out: run.HandedOut}
	}
	return Presence{}
}
