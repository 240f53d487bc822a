package state

import (
	"slices"
	"strconv"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
)

// This file folds the claims of a client's wrapped functions. A standalone step is a call of such a
// function that no model has announced. It is numbered as a turn is, but belongs to no exchange.

// standalone indexes the standalone steps of a run.
type standalone struct {
	// latest holds the last step that was made for each occurrence of a call.
	latest map[occurrence]string
	// writes holds the writes that have been sent and have not failed, by their tool, and then by the
	// start that last made or replayed them.
	writes map[string]map[string]map[string]bool
	// succeeded holds, by tool, when its latest write that has succeeded was claimed.
	succeeded map[string]int
	// process holds the last process that each start has claimed a step from, and shared the starts
	// that have had more than one.
	process map[string]string
	shared  map[string]bool
}

type occurrence struct {
	digest string
	n      int
}

// Standalone reports whether the step is a call of a client's code that no model has announced.
func (s Step) Standalone() bool { return s.Claim != nil && s.Claim.Occurrence > 0 }

// Waits reports whether the step is a client's sleep, or its wait for a signal or an answer.
func (s Step) Waits() bool { return s.Claim != nil && s.Claim.Policy.Wait != nil }

// OnlyCarriedOutput reports whether a call that has no result is known to be no write. It was forced, as
// frameworks do to get typed output, and the run has since succeeded without it.
func (r *Run) OnlyCarriedOutput(call Step) bool {
	return call.Forced && call.Exposed && call.Served < r.Gateway.LastSuccess
}

// claimOf makes up the claim of a call of format 1, which journaled only its intent.
func claimOf(call *Step) *event.Claim {
	claim := &event.Claim{Name: call.Tool, Effect: belaytype.Write}
	if call.Intent.Repeatable {
		claim.Effect = belaytype.Idempotent
	} else if call.Intent.Keyed {
		claim.Effect = belaytype.Keyed
	}
	return claim
}

func (r *Run) applyToClient(e *event.Event) {
	g, step := r.Gateway, r.steps[e.Step]
	switch {
	case r.Start.Door != event.Gateway:
	case e.Type == event.Entered:
		if g.UndoOnFailure = e.Request != nil && e.Request.UndoOnFailure; e.Scope != "" {
			g.Scopes[e.Scope] = r.Length
		}
	case e.Claim.Occurrence > 0:
		r.claimStandalone(step, e)
	case step != nil:
		// A program that comes to claim a call does not run it unseen.
		step.Claim, step.Exposed = e.Claim, false
		g.Wrapped[step.Tool], g.Claimed[step.Tool] = e.Claim, true
	}
}

func (r *Run) claimStandalone(step *Step, e *event.Event) {
	index, claim := &r.Gateway.standalone, e.Claim
	if index.latest == nil {
		*index = standalone{map[occurrence]string{}, map[string]map[string]map[string]bool{}, map[string]int{}, map[string]string{}, map[string]bool{}}
	}
	if step == nil {
		step = r.add(e.Step)
		step.apply(e)
		n, _ := strconv.Atoi(e.Step)
		r.Gateway.Turns, index.latest[occurrence{step.Digest, claim.Occurrence}] = max(r.Gateway.Turns, n), step.ID
	}
	wrote := step.Claim != nil && index.dropWrite(step)
	if step.Claim = claim; wrote {
		index.addWrite(step)
	}
	last, seen := index.process[claim.Start]
	index.process[claim.Start], index.shared[claim.Start] = claim.Process, index.shared[claim.Start] || seen && last != claim.Process
}

// noteStandalone notes what an event of a standalone step adds to the index.
func (r *Run) noteStandalone(step *Step, e *event.Event) {
	switch g := r.Gateway; {
	case step.Result != nil && !step.Result.Outcome.OK():
		g.standalone.dropWrite(step)
	case e.Intent != nil && !e.Intent.Repeatable, step.Result != nil && step.Claim.Effect.Writes():
		if g.standalone.addWrite(step); step.Result != nil {
			g.standalone.succeeded[step.Tool] = max(g.standalone.succeeded[step.Tool], step.Asked)
		}
		if step.Diverged && step.Approved {
			g.Trusted[step.Claim.Start] = true
		}
	}
}

func (s *standalone) addWrite(step *Step) {
	if s.writes[step.Tool] == nil {
		s.writes[step.Tool] = map[string]map[string]bool{}
	}
	byStart := s.writes[step.Tool]
	if byStart[step.Claim.Start] == nil {
		byStart[step.Claim.Start] = map[string]bool{}
	}
	byStart[step.Claim.Start][step.ID] = true
}

// dropWrite reports whether the step was among the writes.
func (s *standalone) dropWrite(step *Step) bool {
	ids := s.writes[step.Tool][step.Claim.Start]
	defer delete(ids, step.ID)
	return ids[step.ID]
}

// Occurrence returns the standalone step that a claim is for, which need not have begun, and its
// number among the calls with this digest. A client counts only the calls of its own process, so those
// that another process of its start has finished are passed over.
func (r *Run) Occurrence(digest string, claim *event.Claim) (Step, int) {
	index, n := &r.Gateway.standalone, claim.Occurrence
	if last, seen := index.process[claim.Start]; claim.Start != "" && (index.shared[claim.Start] || seen && last != claim.Process) {
		for i := 1; i <= n; i++ {
			if s := r.steps[index.latest[occurrence{digest, i}]]; s != nil && s.OfOtherProcess(claim) && s.Result != nil && s.Result.Outcome.OK() {
				n++
			}
		}
	}
	return r.Step(index.latest[occurrence{digest, n}]), n
}

// OfOtherProcess reports whether a standalone step was last claimed in the start of a claim, but
// from another process.
func (s Step) OfOtherProcess(claim *event.Claim) bool {
	return s.Standalone() && claim.Start != "" && s.Claim.Start == claim.Start && s.Claim.Process != claim.Process
}

// IsNewWrite reports whether a claim with this digest would make a write that no start has chosen to
// make at this point. Either no equal step has been claimed, or it has failed and another has replaced it.
func (r *Run) IsNewWrite(digest string, claim *event.Claim) bool {
	call, _ := r.Occurrence(digest, claim)
	if !call.Begun() {
		return r.Gateway.standalone.latest[occurrence{digest, 1}] == ""
	}
	return call.Failed() && r.replaced(call) && !r.FailureStands(call, claim.Start)
}

// Unreplayed counts the standalone writes of a tool that other starts have made, and that this one has
// not come back to.
func (r *Run) Unreplayed(tool, start string) (n int) {
	for other, ids := range r.Gateway.standalone.writes[tool] {
		if other != start {
			n += len(ids)
		}
	}
	return n
}

// UnreplayedWrites returns the standalone writes of all tools that were last made or replayed by a start
// for which isOther holds.
func (r *Run) UnreplayedWrites(isOther func(start string) bool) (writes []Step) {
	for _, byStart := range r.Gateway.standalone.writes {
		for start, ids := range byStart {
			if isOther(start) {
				for id := range ids {
					writes = append(writes, *r.steps[id])
				}
			}
		}
	}
	return sortByPosition(writes)
}

// FailureStands reports whether a standalone step that has failed is replayed to a start, and not made
// again. That is so if the function said that a retry is of no use, and an earlier start replaced it.
func (r *Run) FailureStands(call Step, start string) bool {
	return call.Claim.Start != start && call.Last().Rule == event.SaidByTool && r.replaced(call)
}

// replaced reports whether another write of the same name has followed a step that failed. That may have
// been the same payment with another card, and the first card may work by now.
func (r *Run) replaced(call Step) bool {
	return r.Gateway.standalone.succeeded[call.Tool] > call.Done ||
		slices.ContainsFunc(r.Unsettled(), func(s Step) bool { return s.Tool == call.Tool && s.Asked > call.Done })
}
