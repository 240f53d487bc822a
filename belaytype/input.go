package belaytype

import (
	"encoding/json"

	"github.com/belay/belay/model"
)

// Input says which run to make.
type Input struct {
	// RunID is up to 200 bytes of printable text, and is generated if empty.
	// Derive it from the job, such as "invoice-17", so that starting the job
	// again continues the run.
	RunID string
	// Prompt is up to 4 MiB. It may be left out to continue a run, and must
	// otherwise be the one that the run began with.
	Prompt string
	// Media goes with the prompt, up to 16 MiB in all.
	Media []model.Media
	// Session makes the run one of a series that share history and state. Its
	// runs go one at a time, and one that is unfinished blocks the next.
	Session string
	// Scope keeps the run apart from those of other scopes, such as other tenants: each scope has its own
	// once_by values, lessons and waits that a tool's service asks for. A run id or a session that
	// belongs to another scope is refused. It is printable text of up to 200 bytes.
	Scope string
	// Metadata is journaled with a new run, and given to its tools. It has up to 64 entries and 16 KiB.
	Metadata map[string]string
	// State is the first value of the belay.State, if the session has none yet.
	State any
	// Force grants a run that has used up [Limits.Tries] another try. A run of the
	// gateway is given the try for its own program to use, and belay.ErrUsage says so.
	Force bool
	// IfDue is for schedulers: the run is continued only if it can go on by itself.
	// No try is started and no owner is waited for. A run that has ended or is still
	// paused returns its stored result, and one with a live owner belay.ErrBusy.
	IfDue bool
}

// Signal is a message from outside for one of a run's waits, such as a webhook's.
type Signal struct {
	// Name is the one that the wait has. It is printable text of up to 200 bytes.
	Name string
	// Value is JSON of up to 256 KiB, and becomes the result of the wait. The default is null.
	Value json.RawMessage
	// ID makes it safe to send the signal again: of those with one name and one id, a run stores only the first.
	ID string
}
