package belaytype

import "time"

// PruneOptions says which runs belay.Runtime.Prune deletes.
type PruneOptions struct {
	// OlderThan is how long a run must have been unchanged in this store, by the
	// store's clock. Zero takes every finished run.
	OlderThan time.Duration
	// DryRun reports what would be deleted, and changes no log.
	DryRun bool
}

// PruneReport is what belay.Runtime.Prune has done.
type PruneReport struct {
	// Pruned holds the ids of the runs that were deleted.
	Pruned []string `json:"pruned"`
	// Kept lists the runs that have ended and are old enough, yet must stay.
	Kept []KeptRun `json:"kept"`
}

// KeptRun is a run that could not be pruned or forgotten.
type KeptRun struct {
	RunID  string `json:"run_id"`
	Reason string `json:"reason"`
}

// ExportReport counts what belay.Runtime.Export or belay.Runtime.Import has moved.
type ExportReport struct {
	Runs     int `json:"runs"`
	Sessions int `json:"sessions"`
	// Claims counts once_by reservations.
	Claims     int `json:"claims"`
	Tombstones int `json:"tombstones"`
	// Others are lessons and the like.
	Others int `json:"others"`
	// Present counts the logs, of any kind, that an import found in the store.
	Present int `json:"present"`
	// LeftOut is nil unless an export met damage.
	LeftOut *LeftOut `json:"left_out,omitempty"`
}

// LeftOut names the damaged logs that belay.Runtime.Export could not copy.
type LeftOut struct {
	// Runs holds run ids. The export has a tombstone for each, so that the id cannot start
	// afresh in the new store.
	Runs []string `json:"runs"`
	// Reservations names once_by values, each by its tool and a hash. The new store holds
	// them as in doubt, so that their writes are not made again.
	Reservations []string `json:"reservations"`
}
