package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/event"
)

// Repeats says which earlier equal write makes a write a repeat.
type Repeats int

// The choices.
const (
	NoRepeats Repeats = iota
	// BareRepeats is for a tool that may be a shell or a key press. It is StandingRepeats, except that
	// an idempotent call between the two also sets them apart, and so does a read if nothing went wrong.
	BareRepeats
	// StandingRepeats counts an equal write that no different write has followed.
	StandingRepeats
	// AllRepeats counts every equal write, even one of the same answer.
	AllRepeats
)

// writes holds what is needed to recognise a repeat. The fold only appends to it, and the
// comparing is left to the few writes that have an equal, so that other steps pay nothing.
type writes struct {
	// calls are the calls that have succeeded from the first write on, in the order of the log.
	calls []*Step
	// equal holds the indexes of the writes in calls, by signature.
	equal map[string][]int
	// troubled are the finished steps of which an attempt failed, in the order of the log.
	troubled []*Step
	// crashed is the index of the event that last found an owner dead.
	crashed int
}

// add notes a step that has just finished.
func (w *writes) add(step *Step) {
	if step.Attempts > 0 || step.last != nil {
		w.troubled = append(w.troubled, step)
	}
	// An error that a client reports of a write is no proof that the write had no effect.
	result := step.Result
	if made := result.Outcome == event.Succeeded || result.Reported && result.Changed && step.Failed(); !made {
		return
	}
	if signature := step.signature(); signature != "" {
		w.equal[signature] = append(w.equal[signature], len(w.calls))
	}
	// A flow's own steps are left out, since the fold lets go of them once they are collected.
	if step.signature() != "" || len(w.equal) > 0 && step.Tool != "" && step.Digest == "" {
		w.calls = append(w.calls, step)
	}
}

func (s *Step) signature() string {
	if s.Intent == nil {
		return ""
	}
	return s.Intent.Signature
}

// History is the part of a gateway run that one request shows the model. The run may hold other jobs
// too, whose calls are neither repeated by this one's nor come between them.
type History struct {
	Turns []string
	// LostTrack is set if the model may not know what it has done, as after a failed attempt.
	LostTrack bool
}

// shows reports whether a history has the turn of a call. A nil history is the whole run.
func (h *History) shows(call *Step) bool {
	return h == nil || slices.Contains(h.Turns, outermostTurn(call))
}

// Repeated returns the write that a step would repeat if it were sent with this intent, or nil.
// The history is nil if the run has only one.
func (r *Run) Repeated(step Step, intent event.Intent, repeats Repeats, history *History) *Step {
	w := &r.writes
	equal := w.equal[intent.Signature]
	if history != nil {
		// Cutting off what came before the history first keeps a long batch of equal calls linear.
		began := step.Asked
		for _, id := range history.Turns {
			began = min(began, r.Step(id).Asked)
		}
		first, _ := slices.BinarySearchFunc(equal, began, func(i, began int) int { return w.calls[i].Done - began })
		equal = slices.DeleteFunc(slices.Clone(equal[first:]), func(i int) bool { return !history.shows(w.calls[i]) })
	}
	if len(equal) == 0 || repeats == NoRepeats {
		return nil
	}
	if repeats == AllRepeats {
		return w.calls[equal[len(equal)-1]]
	}
	// Once a write has been let through, a crash must not turn its next attempt into a repeat.
	crashed := w.crashed
	if step.Intent != nil {
		crashed = 0
	}
	step.Intent = &intent

	// Only the latest equal writes matter. There are several if they ran side by side.
	var latest []*Step
	var standing []Step
	for _, i := range slices.Backward(equal) {
		earlier := w.calls[i]
		if len(latest) > 0 && earlier.Done < r.Step(outermostTurn(latest[0])).Asked {
			break
		}
		// Equal calls of one answer all run. An inner agent beside this one cannot know of this call,
		// though, so its write counts once it has succeeded: skipping is safer than charging twice.
		if TurnOf(earlier.ID) == TurnOf(step.ID) && !r.before(earlier, &step) || slices.ContainsFunc(latest, func(s *Step) bool { return r.before(earlier, s) }) {
			continue
		}
		latest = append(latest, earlier)
		if TurnOf(earlier.ID) == TurnOf(step.ID) {
			continue
		}
		bare := repeats == BareRepeats
		calm := history == nil && bare && crashed < earlier.Asked && !r.failedBetween(earlier, &step) || history != nil && !history.LostTrack
		if !slices.ContainsFunc(w.calls[i+1:], func(s *Step) bool {
			return history.shows(s) && r.setsApart(s, intent.Signature, bare, calm) && (r.before(earlier, s) || !r.before(earlier, &step)) && r.before(s, &step)
		}) {
			standing = append(standing, *earlier)
		}
	}
	if len(standing) == 0 {
		return nil
	}
	return &sortByPosition(standing)[len(standing)-1]
}

// setsApart reports whether a call is of a kind that keeps the writes with this signature on
// either side of it from being repeats. A different write always is. Other calls count only for
// [BareRepeats], when bare is set, and calm says that nothing has gone wrong meanwhile.
func (r *Run) setsApart(call *Step, signature string, bare, calm bool) bool {
	switch result := call.Result; {
	case call.signature() != "":
		return call.signature() != signature
	case !bare:
		return false
	case result.Route == "", r.steps[ChildID(call.ID, 1)] != nil:
		return false // A handoff reaches no tool, and an inner agent's calls count for themselves.
	case result.Changed && (call.Intent == nil || call.Intent.Repeatable):
		return true // It is idempotent.
	}
	return calm // It is a read, or a write that polls or claims to be read-only.
}

// failedBetween reports whether an attempt failed after the answer that asked for one write, and
// before another. The calls beside the first count, since their failure may have the model start over.
func (r *Run) failedBetween(first, second *Step) bool {
	answer, since := r.Step(TurnOf(first.ID)), r.Step(outermostTurn(first)).Asked
	for _, s := range slices.Backward(r.writes.troubled) {
		if s.Done < since {
			break
		}
		if s.ID != answer.ID && !r.before(s, &answer) && r.before(s, second) {
			return true
		}
	}
	return false
}

// before reports whether step b had to wait for step a, which has finished. Calls of one answer
// that run side by side are simultaneous, and so is all that their inner agents do, whichever
// happens to finish first.
func (r *Run) before(a, b *Step) bool {
	// The order of sequential calls is known only from their intents behind the gateway, and in format 1.
	if b.Intent != nil && a.Done < b.Intent.After && b.Intent.After > b.Asked {
		return true
	}
	from, to, oneAnswer := branches(a.ID, b.ID)
	if !oneAnswer {
		return a.Done <= b.Asked
	}
	for next := 0; r.steps[from] != nil && r.steps[from].Next > next; {
		next = r.steps[from].Next
		if from = CallID(TurnOf(from), next); from == to {
			return true
		}
	}
	return false
}

// branches returns the two steps at which the positions a and b part, and reports whether they are
// calls of one answer. It also does if one of a and b is a call that the other runs under.
func branches(a, b string) (from, to string, oneAnswer bool) {
	shared := 0
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if a[i] == '/' {
			shared = i + 1
		}
	}
	branch := func(id string) (string, bool) {
		own, _, _ := strings.Cut(id[shared:], "/")
		_, index, _ := strings.Cut(own, ".")
		_, err := strconv.Atoi(index)
		return id[:shared+len(own)], err == nil
	}
	from, fromCall := branch(a)
	to, toCall := branch(b)
	return from, to, fromCall && toCall && TurnOf(from) == TurnOf(to)
}

// outermostTurn returns the answer of the run's own agent that a step comes from.
func outermostTurn(s *Step) string {
	top, _, _ := strings.Cut(s.ID, "/")
	return TurnOf(top)
}

// EqualInDoubt returns the id of another write with this signature that may have run, or "".
func (r *Run) EqualInDoubt(id, signature string) string {
	if found := pick(r.open, func(s *Step) bool { return s.ID != id && s.signature() == signature && s.MayHaveRun() }); len(found) > 0 {
		return found[0].ID
	}
	return ""
}
