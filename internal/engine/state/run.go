// Package state folds a run's events into what is known about it. Applying an
// event costs the same however long the run is.
package state

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// Run is the fold of a run's events. It is not safe for concurrent use.
type Run struct {
	ID      string
	Start   event.Start
	Created time.Time
	// Length is the number of events applied.
	Length int
	Phase
	Output, Reason string
	Warnings       []string

	// Owned is set from when an owner takes the run up until it leaves cleanly or
	// is found dead.
	Owned bool
	// Crashes counts dead owners since a step last finished.
	Crashes int
	Try     int
	// Tries is the limit under which the last try failed, or zero if that is not known.
	Tries int
	// TryBegan and Stopped are the indexes of the events that last began a try,
	// and last paused or ended one.
	TryBegan, Stopped int
	// Worked is how long the run has had an owner.
	Worked time.Duration
	Usage  model.Usage
	Costs  Costs
	// State is the JSON that the run's tools share, or nil.
	State *mask.Sealed
	// Exited is set if the run last ended or paused with the exit of a gateway run's program.
	Exited bool
	// Gateway is empty, and must not be changed, unless the run came through the gateway.
	Gateway *GatewayIndex
	// Tripped is the step whose tripwire has stopped this try of a flow or a gateway run.
	Tripped string
	// MaskedFrom is the length of the log from which on the model or the flow may have been given
	// text in which a value was masked, or zero if it has not.
	MaskedFrom int
	// Lapsed is set if the last owner to be replaced had only lost its lease.
	Lapsed bool
	// broken is set from when the work has stopped for anything but a pause, until an owner goes on with it.
	broken bool
	// UndoAsked is the index of the latest event that asked for the run to be undone, or zero. UndoFrom is
	// that event's step to begin at, and UndoCause the failure that led to the undoing, if one did.
	UndoAsked           int
	UndoFrom, UndoCause string
	// Successor is the id that a rewind last chose for its new run, ahead of undoing.
	Successor string
	// UndoEnded is set once the undoing that was last asked for has come to its end.
	UndoEnded bool
	// Rewound is set once another run has taken this one's place.
	Rewound *event.Rewind
	// Trusted is set once a person has approved a write that might have repeated a left-over one.
	Trusted bool
	// Nudged is the index of the latest decision or signal that has let a held step go on.
	Nudged int
	// Edits holds, for each model's route, the edits with which it has answered after rejecting a request.
	Edits map[string]event.Edits
	// Trace is the traceparent of the latest part of the run that was traced.
	Trace string

	steps     map[string]*Step
	open      map[string]*Step
	corrected map[string]bool // by turn
	succeeded map[string]int  // by tool, when its latest success was asked for
	collected collected
	// unmade holds failed writes and failed approved calls, by a digest of their tool and arguments or by their once_by value.
	unmade  map[string]*Step
	writes  writes
	signals signals
	left    leftOvers
	// decisions is by step, and nil until a person has made one.
	decisions map[string]Decision
	lastAt    time.Time
	culprit   string // the step that failed the last try
}

// New returns the state of a run with no events.
func New(id string) *Run {
	return &Run{ID: id, Gateway: &noGateway, steps: map[string]*Step{}, open: map[string]*Step{}, corrected: map[string]bool{},
		succeeded: map[string]int{}, unmade: map[string]*Step{}, writes: writes{equal: map[string][]int{}}}
}

// noGateway is the index that the runs of all other doors share.
var noGateway GatewayIndex

// Copy returns a snapshot of the run's plain fields. Its maps are still the run's own.
func (r *Run) Copy() *Run {
	snapshot := *r
	if r.Start.Door == event.Gateway {
		snapshot.Gateway = new(*r.Gateway)
	}
	return &snapshot
}

// Phase is the part of a run's state that the store indexes.
type Phase struct {
	Status event.Status
	// Wake is when the run next needs an owner, or zero.
	Wake time.Time
}

// PhaseAfter returns the phase that follows e.
func (r *Run) PhaseAfter(e *event.Event) Phase {
	phase := r.after(e)
	if e.Signal != nil && r.Status == event.StatusPaused && r.waiterFor(e) != nil {
		phase.Wake = e.At
	}
	if cmp.Or(e.Start, &r.Start).Door == event.Gateway && !r.Undoing() && e.Type != event.UndoAsked {
		phase.Wake = time.Time{} // Only its own program can continue it, although any gateway can undo it.
	}
	return phase
}

func (p Phase) after(e *event.Event) Phase {
	switch {
	case e.Type == event.UndoAsked:
		return Phase{event.StatusRunning, e.At}
	case p.Status == event.StatusCancelled || e.Type == event.Cancelled || e.Type == event.Rewound:
		return Phase{Status: event.StatusCancelled}
	case e.Type == event.Started || e.Type == event.Resumed || e.Type == event.Retried:
		return Phase{event.StatusRunning, e.At}
	case e.Type == event.Paused && e.Wake != nil:
		return Phase{event.StatusPaused, *e.Wake}
	case e.Type == event.Paused:
		return Phase{Status: event.StatusPaused}
	case e.Type == event.Ended:
		return Phase{Status: e.Status}
	case p.Status == event.StatusPaused && e.Step != "":
		return Phase{event.StatusPaused, e.At} // A step has been settled, so the run is due to go on.
	}
	return p
}

// Final reports whether nothing can start the run again.
func (p Phase) Final() bool {
	return p.Status == event.StatusSucceeded || p.Status == event.StatusCancelled
}

// Ended reports whether the run's last try is over.
func (p Phase) Ended() bool { return p.Final() || p.Status == event.StatusFailed }

// Apply folds in the next event.
func (r *Run) Apply(e *event.Event) error {
	if err := e.Check(r.Length == 0); err != nil {
		return err
	}
	if r.Owned && e.Type != event.Crashed {
		r.Worked += max(0, e.At.Sub(r.lastAt))
	}
	r.lastAt, r.Trace = e.At, cmp.Or(e.Trace, r.Trace)
	phase := r.PhaseAfter(e)
	r.account(e)
	r.noteDecision(e)

	switch e.Type {
	case event.Begun, event.Intended, event.Accepted, event.Attempted, event.Repaired, event.Finished,
		event.Held, event.Resolved, event.Approved, event.Declined, event.Answered, event.Suspended:
		r.applyToStep(e)
	case event.Requested, event.Served, event.Forwarded, event.Withheld:
		r.applyToTurn(e)
	case event.Entered, event.Claimed:
		r.applyToClient(e)
	default:
		if err := r.applyToRun(e); err != nil {
			return err
		}
	}
	if r.Phase = phase; r.IsCopied(r.Length) { // What has stopped the old run does not stop this one, nor count against it.
		r.TryBegan, r.Tripped, r.Usage, r.Trusted = r.Length, "", model.Usage{}, false
	}
	r.Length++
	return nil
}

// applyToRun folds in an event of the run as a whole.
func (r *Run) applyToRun(e *event.Event) error {
	switch e.Type {
	case event.Started:
		r.begin(e)
	case event.Resumed:
		r.resume(e)
	case event.Retried:
		r.resume(e)
		r.retry()
	case event.Crashed:
		r.Owned, r.Lapsed = false, e.Lapsed
		r.Crashes++
		r.writes.crashed = r.Length
		for _, step := range r.open {
			step.orphan(e)
		}
	case event.Interrupted:
		r.Owned = false
		r.noteExit(e)
	case event.Paused, event.Ended:
		r.Owned, r.Stopped, r.Output, r.Reason = false, r.Length, e.Output, e.Reason
		r.Tries, r.UndoEnded, r.Exited = e.Tries, e.Status == event.StatusCancelled, e.Exited
		r.noteExit(e)
		r.blame(e.Step, e.Reason)
	case event.Ticked, event.Earmarked:
	case event.Cancelled:
		r.Reason = e.Reason
	case event.SuccessorNamed:
		r.Successor = e.Rewind.To
	case event.Rewound:
		r.Rewound, r.Reason = e.Rewind, e.Reason
	case event.UndoAsked:
		r.UndoAsked, r.UndoFrom, r.UndoCause, r.UndoEnded = r.Length, e.From, cmp.Or(r.UndoCause, e.Reason), false
		r.Owned, r.Exited, r.Output, r.Reason, r.Crashes = r.Owned && !e.Unowned, false, "", "", 0
		for _, step := range r.open {
			step.Overruled = false // More may speak against an undo by now.
		}
	case event.Signalled:
		r.keepSignal(e)
	case event.Warned:
		r.Warnings = append(r.Warnings, e.Reason)
	default:
		return fmt.Errorf("an event of type %q was %w; upgrade to read it", e.Type, journal.ErrNewerFormat)
	}
	return nil
}

func (r *Run) begin(e *event.Event) {
	r.Start, r.Created, r.State, r.Try, r.Owned = *e.Start, e.At, e.Start.State, 1, !e.Unowned
	if e.Start.Masked {
		r.MaskedFrom = 1
	}
	if r.Start.Door == event.Gateway {
		r.Gateway = newGatewayIndex()
	}
}

func (r *Run) resume(e *event.Event) {
	r.Owned, r.Exited, r.Output, r.Reason = !e.Unowned, false, "", ""
	for _, step := range r.open {
		step.lookAgain()
		if step.Result != nil { // The flow may replay it this time. If not, it is held again.
			step.Hold = nil
			delete(r.open, step.ID)
		}
	}
}

func (r *Run) retry() {
	r.Try++
	r.TryBegan, r.Crashes, r.Tripped = r.Length, 0, ""
	// If a flow failed because one of its steps did, the new try makes that step again. It does
	// not if the flow had already acted on the failure, for example by undoing earlier steps.
	if step := r.steps[r.culprit]; step != nil && r.IsFlowStep(step.ID) && step.Failed() && !step.Result.Fatal && !r.followed(step) {
		step.Result = nil
		r.open[step.ID] = step
	}
	for _, step := range r.open {
		step.GaveUp = ""
		if step.Doubt == nil && step.Hold == nil {
			step.newRound()
		}
	}
}

// followed reports whether a step began after this one had finished, other than in
// a fork that runs beside it.
func (r *Run) followed(step *Step) bool {
	within := func(id, parent string) bool { return parent == "" || strings.HasPrefix(id, parent+"/") }
	return len(pick(r.steps, func(s *Step) bool {
		return s.Asked > step.Done && (within(s.ID, lane(step.ID)) || within(step.ID, lane(s.ID)))
	})) > 0
}

// blame marks the step that failed the try, and the calls that it ran under.
func (r *Run) blame(id, reason string) {
	r.culprit = id
	for ; id != ""; id = Parent(id) {
		if step := r.open[id]; step != nil {
			step.GaveUp = reason
		}
	}
}

// Collect returns a flow's step that has finished, and forgets the step if it succeeded. The fold
// is then fit only for the flow's later steps and for the run's result.
func (r *Run) Collect(id string) *Step {
	step := r.steps[id]
	if step.Replayed = true; step.Result.Outcome == event.Succeeded && !r.Undoing() && !r.Begun(ChildID(id, 1)) {
		r.collected.add(step)
		delete(r.steps, id)
	}
	return step
}

// Retire forgets a turn of Belay's own loop if it has only read, and nothing has gone wrong in it. The
// history holds all that is still needed of such a turn. The fold is then fit only for the later turns
// and for the run's result.
func (r *Run) Retire(t *Turn) {
	matters := func(s Step) bool {
		return s.Result.Outcome != event.Succeeded || s.meantToWrite() || r.Begun(ChildID(s.ID, 1))
	}
	if Parent(t.Answer.ID) != "" || r.Start.Rewind != nil || len(t.Calls) == 0 || matters(t.Answer) || slices.ContainsFunc(t.Calls, matters) {
		return
	}
	delete(r.steps, t.Answer.ID)
	for i := range t.Calls {
		delete(r.steps, t.Calls[i].ID)
	}
}

// IsFlowStep reports whether a step is one that a flow's code makes, and not an agent inside that flow.
func (r *Run) IsFlowStep(id string) bool { return r.Start.Door == event.Flow && !r.Begun(Parent(id)) }

// Identity tells the run from all others, also from one with the same id in another store.
func (r *Run) Identity() string {
	if r.Start.Rewind != nil {
		return r.Start.Rewind.KeyNonce
	}
	return r.Start.Nonce
}

// Input returns the prompt of a flow.
func (r *Run) Input() mask.Sealed {
	return mask.Sealed{Text: model.Text(r.Start.Prompt), Spots: r.Start.Spots}
}

// Key returns a step's idempotency key. It has the form of a UUID, which some
// services require.
func (r *Run) Key(step string) string {
	if s := r.steps[step]; s != nil && s.Intent != nil && s.Intent.Key != "" {
		return s.Intent.Key
	}
	sum := sha256.Sum256([]byte(r.Identity() + "\x00" + step))
	sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80
	h := hex.EncodeToString(sum[:16])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}
