package belaytype

import "time"

// RunFilter selects runs. A field that is empty matches all.
type RunFilter struct {
	Status Status
	Agent  string
	// DueBy selects the runs whose [RunSummary.Wake] is set and not after it.
	DueBy time.Time
	// Scope and Session select the runs of one scope or session, and MetadataKey those whose
	// metadata has MetadataValue under that key.
	Scope, Session, MetadataKey, MetadataValue string
	// Search selects the runs that hold this text, of at most 1 KiB: in the id, a prompt, the
	// arguments of a write or a standalone step, the scope, the session, or the metadata, which
	// reads as key=value. Case and the amount of white space do not matter, and no character is a wildcard.
	Search string
}

// RunSummary is a run's row in a list.
type RunSummary struct {
	RunID   string    `json:"run_id"`
	Agent   string    `json:"agent"`
	Status  Status    `json:"status"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Wake is the time from which the run can go on with no person's help, or
	// zero if it cannot.
	Wake time.Time `json:"wake,omitzero"`
	// Prompt is the start of the run's prompt, on one line of at most 200 characters. For a gateway
	// run it is the first message of its user, or else its first standalone step.
	Prompt  string `json:"prompt,omitempty"`
	Scope   string `json:"scope,omitempty"`
	Session string `json:"session,omitempty"`
	// Unreadable is the error, if the run's journal had to be read and could not be. A search for
	// text lists such a run, since it may hold the text.
	Unreadable string `json:"unreadable,omitempty"`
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
