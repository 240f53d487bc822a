package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
)

// Step is what is known about one step. What it points to is never changed, so a copy is a
// snapshot. Copies are on the stack of every run, so the flags stand together, where they take
// no padding.
type Step struct {
	ID        string
	Tool      string
	Arguments mask.Sealed
	// Original holds the arguments that the call was asked for with, if a person has replaced them.
	Original *mask.Sealed
	// Digest is set for the steps that no answer has announced.
	Digest string
	// Agent is as in [event.Event], and Undo as in [event.Call].
	Agent, Undo string
	// Asked and Done are the indexes of the events that introduced and finished
	// the step.
	Asked, Done int
	// Next is as in [event.Event].
	Next int

	// Attempts counts those of all rounds.
	Attempts int
	// Round holds the attempts that count against the budget, by route.
	Round map[string]Tally
	last  *Tally
	// Shrinks is how often the history was halved for this request.
	Shrinks int
	// repairs holds those of this round, for all routes.
	repairs *[]*event.Repair

	// Intent is the latest intent.
	Intent *event.Intent
	Doubt  *Doubt
	Handle *event.Handle
	// NotBefore is the deadline of an intent whose owner lost its lease and may still be alive.
	// That owner can send the write until then, whatever a person has found in the meantime.
	NotBefore time.Time

	Hold *event.Hold
	// ApprovedAt is the time of the latest approval.
	ApprovedAt *time.Time
	dialogue   *Dialogue
	// GaveUp is the reason, if this step failed the current try.
	GaveUp string
	Result *event.Result

	// Place is set for a gateway turn, and Exchange is the first turn of its chain.
	Place    *event.Place
	Exchange string
	// Served is the index of the event that last served the turn or the call.
	Served int
	// Signature is set on a write of a gateway run: see [SignatureOf].
	Signature string
	// Claim is the latest claim of a call that a client's wrapped function makes.
	Claim *event.Claim

	// InFlight is set from an intent until its attempt ends.
	InFlight bool
	// Approved is set once a person has approved the call. Diverged is as in [event.Hold].
	Approved, Diverged bool
	// Edited is set if the arguments are those that a person has approved in place of the original ones.
	Edited bool
	// Unsure is set once an attempt has failed with no proof that it had no effect.
	Unsure bool
	// Overruled is set once a person has had the step sent although it was escalated.
	Overruled bool
	// Replayed is set once a flow's code has been given the result. Waived is set once a person
	// has let the flow end without asking for it.
	Replayed, Waived bool
	// Exposed is set on a write that the program may have run without a claim.
	Exposed bool
	// Expected, Forced and Steering are as in [event.Serving].
	Expected, Forced, Steering bool
	// Suspended is set while the client's framework has stopped the call, and has not made it again.
	Suspended bool
	// Parked is set once the start that was given the call has exited cleanly without its result. Any
	// later start may bring that result.
	Parked bool
	// Reported is set once the result that the program gave for its latest hand-out has been
	// recorded as a failure. The program's history repeats that result in every later request.
	Reported bool
	// Hidden is set on a turn that the program's history may lack, because a request was taken past
	// it. Withheld is also set if that was because the answer had to be corrected.
	Hidden, Withheld bool
	// Partial is set on a turn that has been served with only some of its calls.
	Partial bool
}

// Last returns the latest failure of this round, which must not be changed. Its count is zero if there is none.
func (s *Step) Last() *Tally { return cmp.Or(s.last, &noFailure) }

var noFailure Tally

// RepairsFor returns the repairs of this round that were made for a route, oldest first.
func (s *Step) RepairsFor(route string) []*event.Repair {
	if s.repairs == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(*s.repairs), func(r *event.Repair) bool { return r.Route != route })
}

// Tally counts a step's failures on one route, and holds the latest of them.
type Tally struct {
	event.Failure
	Route string
	Count int
	At    time.Time
	// Shrunk is set if the history was halved after that failure, and Stalled if the failure is a timeout that took minutes to come.
	Shrunk, Stalled bool
}

func stalled(attempt *event.Attempt, ended time.Time) bool {
	return (attempt.Failure.Rule == "idle" || attempt.Failure.Rule == "timeout") && ended.Sub(attempt.Started) >= 9*time.Minute
}

// Doubt is a write that may have run.
type Doubt struct {
	// Route, Keyed and Since are those of the first intent in doubt.
	Route string
	Keyed bool
	Since time.Time
	// Ended and Cause are those of the latest attempt in doubt.
	Ended time.Time
	Cause string
	// Checks counts the checks that failed in a row.
	Checks Tally
	// Misses counts the checks that came too early to trust their "not found".
	Misses   int
	MissedAt time.Time
}

// After returns the step as it is once e has been applied.
func (s Step) After(e *event.Event) Step {
	s.apply(e)
	return s
}

func (s *Step) apply(e *event.Event) {
	// An exposed write can only be held once the program has come to claim it, which shows that
	// the program does not run it unseen.
	s.Overruled = s.Overruled || e.Type == event.Resolved && s.Hold != nil && s.Hold.Kind == event.Escalated
	s.Unsure = s.Unsure && e.Type != event.Resolved || e.Attempt != nil && e.Attempt.Failure != nil && !e.Attempt.Failure.NotRun
	s.Agent = cmp.Or(e.Agent, s.Agent)
	s.Hold, s.Exposed = e.Hold, s.Exposed && e.Hold == nil
	s.Diverged = s.Diverged || e.Hold != nil && e.Hold.Diverged
	if e.Next > 0 {
		s.Next = e.Next
	}
	if e.Call != nil {
		s.Tool, s.Arguments, s.Digest = e.Call.Tool, mask.Sealed{Text: e.Call.Arguments, Spots: e.Call.Spots}, e.Call.Digest
		s.Undo, s.Edited = e.Call.Undo, e.Value != nil
	}
	if e.Intent != nil {
		s.Intent, s.InFlight, s.Exposed, s.Suspended = e.Intent, true, false, false
	}
	switch {
	case e.Result != nil:
		s.Result, s.InFlight, s.Doubt, s.Exposed = e.Result, false, nil, false
		if e.Attempt != nil && e.Attempt.Failure != nil {
			s.last = &Tally{Failure: *e.Attempt.Failure, Route: e.Attempt.Route, Count: 1, At: e.At}
		}
	case e.Handle != nil:
		s.Handle = e.Handle
	case e.Repair != nil: // What is sent now is another request, which has its own attempts.
		s.repairs = new(append(slices.Clip(*cmp.Or(s.repairs, new([]*event.Repair))), e.Repair))
		s.setTally(Tally{Route: e.Repair.Route})
	case e.Attempt != nil && e.Attempt.Check:
		s.checked(e.Attempt, e.At)
	case e.Attempt != nil:
		if s.failed(e.Attempt, e.At); e.Question != nil {
			s.hear(e)
		}
	case e.Type == event.Resolved:
		s.Doubt, s.InFlight, s.Exposed = nil, false, false
		s.newRound()
	case e.Type == event.Approved:
		if s.Approved, s.ApprovedAt = true, new(e.At); e.Value != nil {
			s.Original, s.Arguments, s.Edited = cmp.Or(s.Original, new(s.Arguments)), *e.Value, true
		}
	case e.Question != nil, e.Type == event.Answered:
		s.hear(e)
	case e.Type == event.Suspended:
		s.InFlight, s.Suspended = false, true
	}
}

func (s *Step) failed(attempt *event.Attempt, at time.Time) {
	s.Attempts++
	s.last = &Tally{Failure: *attempt.Failure, Route: attempt.Route, Count: s.Round[attempt.Route].Count + 1,
		At: at, Shrunk: attempt.Decision == event.Shrink, Stalled: stalled(attempt, at)}
	s.setTally(*s.last)
	s.Reported = s.Reported || s.last.Reported
	if s.last.Shrunk {
		s.Shrinks++
	}

	switch {
	case s.last.NotRun && s.Handle != nil:
		// A refusal of a later sending says nothing about an earlier one. But here the service was
		// asked about the very work that it had accepted, so its refusal does remove the doubt.
		s.Doubt, s.Handle = nil, nil
	case !s.last.NotRun && s.InFlight && !s.Intent.Repeatable:
		doubt := Doubt{Route: s.Intent.Route, Keyed: s.Intent.Keyed, Since: s.Intent.Sent, Ended: at, Cause: s.last.Message}
		if s.Doubt != nil {
			doubt.Since = s.Doubt.Since
		}
		if s.NotBefore.After(at) { // An owner that lost its lease can still send an earlier attempt.
			doubt.Ended = s.NotBefore
		}
		s.Doubt = &doubt
	}
	s.InFlight = false
}

func (s *Step) checked(attempt *event.Attempt, at time.Time) {
	if attempt.Settled || s.Doubt == nil {
		s.Doubt, s.Handle = nil, nil
		return
	}
	doubt := *s.Doubt
	if attempt.Absent {
		doubt.Checks, doubt.Misses, doubt.MissedAt = Tally{}, doubt.Misses+1, at
	} else {
		doubt.Checks = Tally{Failure: *attempt.Failure, Count: doubt.Checks.Count + 1, At: at}
	}
	s.Doubt = &doubt
}

// CrashAttempt is the attempt that an owner had in flight when it was replaced. If its lease only
// lapsed, nothing shows that it has died.
func CrashAttempt(intent *event.Intent, lapsed bool) *event.Attempt {
	message := "the process died during the call"
	if lapsed {
		message = "the process lost its lease during the call, and may still be running"
	}
	return &event.Attempt{Route: intent.Route, Started: intent.Sent, Failure: &event.Failure{Class: failure.Transient, Rule: "crash", Message: message}}
}

// orphan ends the attempt that a replaced owner had in flight.
func (s *Step) orphan(crash *event.Event) {
	if !s.InFlight || s.Claimed() {
		return
	}
	s.failed(CrashAttempt(s.Intent, crash.Lapsed), crash.At)
	// An owner that is only stalled may yet send the write, until its deadline.
	if crash.Lapsed && s.Intent.Deadline.After(crash.At) {
		s.Doubt.Ended, s.NotBefore = s.Intent.Deadline, s.Intent.Deadline
	}
	// The service was in the middle of long work, and may go on with it.
	if s.Intent.Extended && s.Intent.Deadline.After(crash.At) {
		s.Doubt.Ended = s.Intent.Deadline
	}
}

// lookAgain renews the budget for finding out what became of a write, when a
// run that paused on it is resumed. Looking sends nothing.
func (s *Step) lookAgain() {
	if s.Doubt == nil || s.Hold == nil || s.Hold.Kind != event.Unknown {
		return
	}
	doubt := *s.Doubt
	doubt.Checks = Tally{}
	s.Doubt = &doubt
	if s.Handle != nil {
		s.setTally(Tally{Route: s.Handle.Route})
	}
}

func (s *Step) newRound() { s.Round, s.last, s.Handle, s.repairs = nil, nil, nil, nil }

func (s *Step) setTally(tally Tally) {
	round := map[string]Tally{}
	maps.Copy(round, s.Round)
	round[tally.Route] = tally
	s.Round = round
}

// Claimed reports whether the program behind the gateway claimed the latest attempt.
func (s Step) Claimed() bool { return s.Intent != nil && s.Intent.Claim != "" }

// Begun reports whether the journal holds anything on the step.
func (s Step) Begun() bool { return s.Asked > 0 }

// Blocker returns what a pending step waits for.
func (s Step) Blocker() *event.Hold {
	switch {
	case s.Hold != nil:
		return s.Hold
	case s.Doubt != nil:
		return &event.Hold{Kind: event.Unknown, Reason: s.Doubt.Cause}
	case s.Exposed || s.Claimed():
		return &event.Hold{Kind: event.Unknown, Reason: NoResult}
	}
	return &event.Hold{Kind: event.Unknown, Reason: "the call was in flight when the run ended, and no result has been recorded"}
}

// NoResult is the cause of doubt about a call that the program behind the gateway was given.
const NoResult = "the call was handed to the agent, and no result came back"
