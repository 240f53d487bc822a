package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

// This file implements belaytest.Replay. The run is made again on a store of its own, by the same loop
// and the same rules, but the executor takes each result from the recording in place of sending anything.

// Difference is what belaytest.Difference is made from.
type Difference struct{ Step, Text string }

type playback struct {
	recorded *state.Run
	// ending is the event that ended its last try, if it has ended, and failedAt holds the step of each try that failed.
	ending   *event.Event
	failedAt []string
	// asked holds the steps that awaited approval, and unlisted the tools that stand in for those of toolsets.
	asked    map[string]bool
	unlisted []*belaytype.Tool

	mu          sync.Mutex
	differences []Difference
	// ranOut is set once a step was asked for that the recording cannot answer.
	ranOut bool
}

// Replay plays one of the store's runs against an agent, and returns where they part.
func (eng *Engine) Replay(ctx context.Context, agent *belaytype.Agent, runID string) ([]Difference, error) {
	p := &playback{asked: map[string]bool{}}
	var err error
	if p.recorded, err = eng.Load(ctx, runID, p.note); err != nil {
		return nil, err
	}
	if err := agent.Validate(); err != nil {
		return nil, err
	}
	stage := New(Options{Store: journal.NewMemory()})
	stage.shared.Playback, stage.recorded = p.play, p
	p.standInForToolsets()

	// The secrets are not at hand, so what was masked stays so, and counts as plain text.
	start := p.recorded.Start
	start.Session, start.Rewind, start.Masked, start.Spots = "", nil, false, nil
	log, err := stage.shared.Visit(ctx, runID)
	if err == nil {
		err = log.Commit(&event.Event{Type: event.Started, Start: &start, Unowned: true})
	}
	if err != nil {
		return nil, err
	}
	forward := *agent
	forward.OnFailure = belaytype.FailureKeep
	for {
		if result, err := stage.Run(ctx, &forward, belaytype.Input{RunID: runID}); result == nil || result.Status == belaytype.StatusRunning {
			return nil, err
		}
		var last *event.Event
		run, err := stage.Load(ctx, runID, func(_ *state.Run, e *event.Event) { last = e })
		if err != nil {
			return nil, err
		}
		// The recording may have gone on in another try after the same failure.
		i := slices.Index(p.failedAt, last.Step)
		if run.Status != event.StatusFailed || i < 0 {
			return p.compare(run), nil
		}
		p.failedAt = slices.Delete(p.failedAt, i, i+1)
	}
}

// note takes from an event of the recording what its fold does not keep.
func (p *playback) note(run *state.Run, e *event.Event) {
	switch {
	case run.Undoing():
	case e.Hold != nil && e.Hold.Kind == event.Approval && !e.Hold.Diverged:
		p.asked[e.Step] = true
	case e.Type == event.Ended:
		p.ending = e
	case e.Type == event.Retried && p.ending != nil:
		p.failedAt, p.ending = append(p.failedAt, p.ending.Step), nil
	case e.Type == event.UndoAsked && e.Reason != "": // A failure has asked for it.
		p.ending = &event.Event{Status: event.StatusFailed, Reason: e.Reason}
	}
}

// standInForToolsets makes a tool that accepts anything for each that the recording has called.
func (p *playback) standInForToolsets() {
	seen := map[string]bool{"": true}
	for _, s := range p.recorded.Steps() {
		if !seen[s.Tool] && !strings.HasPrefix(s.Tool, handoffPrefix) && (s.Result == nil || !s.Result.Invented) {
			seen[s.Tool] = true
			p.unlisted = append(p.unlisted, &belaytype.Tool{Name: s.Tool, Effect: belaytype.Read, Routes: []route.Route{unlistedRoute},
				Poll: p.ending == nil || p.ending.Status != event.StatusFailed})
		}
	}
}

var unlistedRoute = namedRoute{id: "toolset"}

// Tools implements [belaytype.Toolset].
func (p *playback) Tools(context.Context) ([]*belaytype.Tool, error) { return p.unlisted, nil }

func (p *playback) differ(id, format string, args ...any) {
	p.differences = append(p.differences, Difference{id, fmt.Sprintf(format, args...)})
}

// play is a [step.Playback].
func (p *playback) play(s state.Step, spec *step.Spec, d decide.Decision) (*event.Event, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	was, stop := p.recorded.Step(s.ID), &event.Event{Hold: &event.Hold{Kind: event.Waiting, Reason: "the recording ends here"}}
	asks := d.Action == event.Pause && d.Hold.Kind == event.Approval
	known := len(spec.Targets) == 0 || spec.Targets[0].ID() != unlistedRoute.id
	switch {
	case !was.Begun() && spec.Policy.Optional:
		return &event.Event{Type: event.Finished, Result: &event.Result{Outcome: event.Failed}}, nil
	case !was.Begun():
		if p.ending != nil {
			p.differ(s.ID, "%s is new", describe(s))
		}
		p.ranOut = true
		return stop, nil
	case s.Digest != was.Digest && !was.Edited && (s.Tool != was.Tool || s.Arguments.Text != was.Arguments.Text), s.Tool != was.Tool:
		p.differ(s.ID, "%s takes the place of %s", describe(s), describe(was))
		p.ranOut = true
		return stop, nil
	case known && !s.Approved && asks != p.asked[s.ID] && (was.Result == nil || was.Result.Outcome != event.Skipped && !wasRejected(was)):
		p.differ(s.ID, "%s %s approval", describe(s), map[bool]string{true: "now needs", false: "no longer needs"}[asks])
	}

	switch result := was.Result; {
	case !s.Approved && (was.Approved || asks && result != nil && result.Outcome != event.Denied):
		approval := &event.Event{Type: event.Approved}
		if was.Edited {
			approval.Value = new(asPlain(was.Arguments))
		}
		return approval, nil
	case p.recorded.Begun(state.ChildID(s.ID, 1)) && spec.Inner() != nil:
		return nil, nil
	case result == nil && was.GaveUp != "":
		return nil, &step.Failure{Step: s.ID, Reason: was.GaveUp}
	case result == nil:
		p.ranOut = true
		return stop, nil
	case known && wasRejected(was):
		p.differ(s.ID, "%s is no longer rejected; it was: %s", describe(s), result.Text)
	case known && result.Repeat && result.Earlier == "" && d.Action != event.Skip:
		p.differ(s.ID, "%s is no longer held back as a repeat", describe(s))
	case result.Outcome != event.Skipped && d.Action == event.Skip:
		p.differ(s.ID, "%s is now held back as a repeat", describe(s))
	}
	result := *was.Result
	result.Sealed, result.CallSpots, result.Earlier = asPlain(result.Sealed), nil, ""
	e := &event.Event{Type: event.Finished, Result: &result}
	if spec.Policy.Write && result.Outcome == event.Succeeded { // A repeat is recognised by its intent.
		e.Intent = &event.Intent{Route: result.Route, Sent: time.Now(), Signature: spec.Signature, After: s.Asked}
	}
	return e, nil
}

func asPlain(text mask.Sealed) mask.Sealed { return mask.Sealed{Text: text.Text, Literal: true} }

// wasRejected reports whether a step has failed before it came to the executor.
func wasRejected(s state.Step) bool {
	return s.Failed() && s.Result.Route == "" && s.Result.Once == "" && s.Tool != ""
}

func describe(s state.Step) string {
	if s.Tool == "" {
		return "a request to the model"
	}
	return fmt.Sprintf("%s(%s)", s.Tool, mask.Cut(s.Arguments.Text, maxQuoted))
}

// compare adds what the executor has not seen: what today's agent rejects or leaves out, and how it ends.
func (p *playback) compare(run *state.Run) []Difference {
	played := map[string][]Difference{}
	for _, d := range p.differences {
		played[d.Step] = append(played[d.Step], d)
	}
	p.differences = nil
	for _, s := range run.Steps() {
		p.differences = append(p.differences, played[s.ID]...)
		was, vetting := p.recorded.Step(s.ID), p.recorded.Step(state.VettingID(s.ID))
		switch {
		case s.Kind() == "vetting" && !was.Begun():
			p.differ(state.TurnOf(s.ID), "the final answer is now rejected: %s", s.Result.Text)
			return p.differences // What follows is only the model's next chance.
		case vetting.Begun() && !run.Begun(vetting.ID):
			p.differ(s.ID, "the final answer is no longer rejected; it was: %s", vetting.Result.Text)
			return p.differences
		case s.Hold != nil && s.Hold.Kind == event.Approval:
			p.differ(s.ID, "%s: %s", describe(s), s.Hold.Reason)
			p.ranOut = true
		case wasRejected(s) && (!wasRejected(was) || s.Result.Fatal != was.Result.Fatal):
			p.differ(s.ID, "%s is now rejected: %s", describe(s), s.Result.Text)
		}
	}
	if p.ranOut || p.ending == nil && run.Status != event.StatusFailed {
		return p.differences
	}
	for _, was := range p.recorded.Steps() {
		if run.Status == event.StatusSucceeded && was.Kind() == "tool" && !was.IsLeftOver() && !run.Begun(was.ID) {
			p.differ(was.ID, "%s is no longer made", describe(was))
		}
	}
	if now, then := outcomeOf(run.Status, run.Output, run.Reason), cmp.Or(p.ending, &event.Event{Status: "not ended"}); run.Status != then.Status || run.Output != then.Output {
		p.differ("", "the run now has %s, and had %s", now, outcomeOf(then.Status, then.Output, then.Reason))
	}
	return p.differences
}

func outcomeOf(status event.Status, output, reason string) string {
	if text := cmp.Or(output, reason); text != "" {
		return fmt.Sprintf("%s with %q", status, mask.Cut(text, maxQuoted))
	}
	return string(status)
}
