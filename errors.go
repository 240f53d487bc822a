package belay

import (
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/seal"
)

// Errors of the runtime, to be matched with [errors.Is].
var (
	// ErrUsage marks a request that can never work as it stands: an invalid
	// agent, an id that belongs to another prompt, a step that is not pending.
	ErrUsage = refuse.ErrUsage
	// ErrNotFound marks an id that names no run, session or lesson. Such an
	// error matches ErrUsage too.
	ErrNotFound = refuse.ErrNotFound
	// ErrBusy marks a request that may work later: another process is working on
	// the run, or its session is blocked by another run.
	ErrBusy = refuse.ErrBusy
	// ErrCancelled is the error of a run that was cancelled.
	ErrCancelled = refuse.ErrCancelled
	// ErrSealKey marks a store, a run or an export that is sealed with a key
	// which is not among [Config.SealKeys].
	ErrSealKey = seal.ErrKey
)
