package belaytype

import "time"

// RunFilter selects runs. A field that is empty matches all.
type RunFilter struct {
	Status Status
	Agent  string
	// DueBy selects the runs whose [RunSummary.Wake] is set and not after it.
	DueBy time.Time
	// Scope selects the runs of one scope, and MetadataKey those whose metadata has MetadataValue under
	// that key. Either has the start of every run read that the other fields select.
	Scope, MetadataKey, MetadataValue string
}

// RunSummary is what is known of a run without reading its journal.
type RunSummary struct {
	RunID   string    `json:"run_id"`
	Agent   string    `json:"agent"`
	Status  Status    `json:"status"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Wake is the time from which the run can go on with no person's help, or
	// zero if it cannot.
	Wake time.Time `json:"wake,omitzero"`
}

// Lesson is what fixed a rejected call. It holds no value of an argument. See
// [Agent.Lessons].
type Lesson struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	Scope string `json:"scope,omitempty"`
	Tool  string `json:"tool"`
	// Error is the error's signature: its text without numbers and values.
	Error   string    `json:"error"`
	Change  string    `json:"change"`
	Learned time.Time `json:"learned"`
}
