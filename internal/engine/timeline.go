package engine

import (
	"context"
	"slices"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// Show implements the method of belay.Runtime that has this name.
func (eng *Engine) Show(ctx context.Context, runID string) (*belaytype.Timeline, error) {
	past := newHistory()
	run, err := eng.Load(ctx, runID, past.add)
	if err != nil {
		return eng.showDamaged(ctx, runID, err)
	}
	return past.timelineOf(run), nil
}

// history is what a timeline shows of a run's events, beyond the state that they fold to.
type history struct {
	timeline belaytype.Timeline
	attempts map[string][]belaytype.Attempt
	costs    map[string]money.Sum
}

func newHistory() *history {
	return &history{timeline: belaytype.Timeline{Steps: []belaytype.Step{}, Marks: []belaytype.Mark{}},
		attempts: map[string][]belaytype.Attempt{}, costs: map[string]money.Sum{}}
}

// add takes an event before it is applied to the run.
func (h *history) add(run *state.Run, e *event.Event) {
	h.timeline.Updated = e.At
	// What a rewind has copied, with the start, is no word from a program of this run.
	if copied := run.IsCopied(run.Length) || e.Start != nil && e.Start.Rewind != nil; !copied {
		h.timeline.ProgramHeard = heardAfter(e, h.timeline.ProgramHeard)
	}
	if mark, ok := markOf(e); ok && mark.Kind != belaytype.MarkStarted {
		h.timeline.Marks = append(h.timeline.Marks, mark)
	}
	if e.Attempt != nil {
		attempt := attemptOf(e.Attempt, e.At)
		if run.IsCopied(run.Length) {
			attempt.Cost = nil // The run that was rewound has paid for it.
		}
		h.attempts[e.Step] = append(h.attempts[e.Step], attempt)
	}
	if cost := h.costs[e.Step]; run.AddCost(&cost, e) {
		h.costs[e.Step] = cost
	}
	if e.Type == event.Crashed {
		for _, step := range run.Orphans() {
			h.attempts[step.ID] = append(h.attempts[step.ID], attemptOf(state.CrashAttempt(step.Intent, e.Lapsed), e.At))
		}
	}
}

// timelineOf reads no clock and no store, since the ids of a stream's events rest on that.
func (h *history) timelineOf(run *state.Run) *belaytype.Timeline {
	timeline := new(h.timeline)
	timeline.Result, timeline.Prompt, timeline.Created = *resultOf(run), run.Prompt(), run.Created
	if run.Start.Door == event.Gateway && !run.Ended() {
		open := run.Open()
		timeline.ProgramAnswered = len(open) > 0 && !slices.ContainsFunc(open, func(s state.Step) bool { return !s.Forced })
		timeline.HandedOut = outOf(run, timeline.Pending)
	} else {
		timeline.ProgramHeard = time.Time{}
	}
	for _, step := range slices.DeleteFunc(run.Steps(), state.Step.IsWaypoint) {
		row := stepOf(run, step)
		row.Attempts, row.Cost = append(row.Attempts, h.attempts[step.ID]...), h.costs[step.ID].Report()
		if step.Failed() {
			row.Diagnosis = run.Diagnosis(step.ID)
		}
		if step.InFlight {
			row.Attempts = append(row.Attempts, belaytype.Attempt{Route: step.Intent.Route, Started: step.Intent.Sent})
		}
		timeline.Steps = append(timeline.Steps, row)
	}
	return timeline
}

// heardAfter returns the [belaytype.Timeline.ProgramHeard] that follows an event.
func heardAfter(e *event.Event, before time.Time) time.Time {
	switch e.Type {
	case event.Interrupted, event.Paused, event.Ended:
		return time.Time{}
	case event.Started, event.Requested, event.Served, event.Entered, event.Claimed, event.Intended, event.Attempted, event.Finished:
		return e.At
	}
	return before
}

// outOf returns the [belaytype.Timeline.HandedOut] of a gateway run. A forced call only carries typed output.
func outOf(run *state.Run, pending []belaytype.Pending) []belaytype.Pending {
	out := slices.DeleteFunc(run.Unsettled(), func(s state.Step) bool {
		return s.Forced || !s.Exposed && !s.Claimed() || slices.ContainsFunc(pending, func(p belaytype.Pending) bool { return p.Step == s.ID })
	})
	if len(out) == 0 {
		return nil
	}
	return describeHeld(run, out)
}

func stepOf(run *state.Run, step state.Step) belaytype.Step {
	row := belaytype.Step{ID: step.ID, Kind: belaytype.StepKind(step.Kind()), Tool: step.Tool, Arguments: step.Arguments.Text, Status: belaytype.StepOpen, Attempts: []belaytype.Attempt{},
		Edited: step.Edited, Copied: step.Result != nil && run.IsCopied(step.Done)}
	if step.Intent != nil {
		row.Key = run.Key(step.ID)
	}
	switch {
	case step.Result != nil:
		row.Status, row.Text = belaytype.StepStatus(step.Result.Outcome), step.Result.Text
		if answer := step.Result.Answer; answer != nil {
			row.Text, row.Usage = model.Text(answer.Parts), answer.Usage
		}
	case step.Hold != nil && step.Heard().Signal == nil && (!run.Undoing() || step.IsUndo() || step.MayHaveRun()):
		row.Status, row.Text = belaytype.StepStatus(step.Hold.Kind), step.Hold.Reason
	case step.GaveUp != "":
		row.Status, row.Text = belaytype.StepFailed, step.GaveUp
	}
	return row
}

func attemptOf(a *event.Attempt, ended time.Time) belaytype.Attempt {
	attempt := belaytype.Attempt{Route: a.Route, Check: a.Check, Started: a.Started, Ended: ended, Class: failure.OK, Cost: a.Cost.Report(),
		Decision: belaytype.Decision(a.Decision), WaitMS: a.Wait.Duration().Milliseconds(), QueuedMS: a.Queued.Duration().Milliseconds()}
	if a.Usage != nil {
		attempt.Usage = *a.Usage
	}
	switch f := a.Failure; {
	case f != nil:
		attempt.Code = f.Code
		attempt.Class, attempt.Rule, attempt.Message, attempt.Delivery = f.Class, f.Rule, f.Message, belaytype.DeliveryUnknown
		if f.NotRun {
			attempt.Delivery = belaytype.DeliveryNotRun
		}
	case a.Absent:
		attempt.Message = "not found"
	}
	return attempt
}

func markOf(e *event.Event) (belaytype.Mark, bool) {
	switch e.Type {
	case event.Ticked, event.Begun, event.Intended, event.Accepted, event.Attempted, event.Repaired, event.Finished, event.Held, event.Requested, event.Served,
		event.Entered, event.Claimed, event.Suspended, event.Earmarked:
		return belaytype.Mark{}, false
	case event.Ended:
		return belaytype.Mark{At: e.At, Kind: belaytype.MarkKind(e.Status), Step: e.Step, Reason: e.Reason}, true
	}
	return belaytype.Mark{At: e.At, Kind: belaytype.MarkKind(e.Type), Step: e.Step, Reason: e.Reason, Source: e.Source, Takeover: e.Lapsed}, true
}
