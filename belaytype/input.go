package belaytype

import "github.com/belay/belay/model"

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
	// State is the first value of the belay.State, if the session has none yet.
	State any
	// Force grants a run that has used up [Limits.Tries] another try. A run of the
	// gateway is given the try for its own program to use, and belay.ErrUsage says so.
	Force bool
	// IfDue is for schedulers: the run is continued only if it can go on by itself.
	// No try is started and no owner is waited for. A run that has ended or is still
	// paused returns its stored result, and one with a live owner [ErrBusy].
	IfDue bool
}
