package temporal

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine"
)

// Run is [belay.Runtime.Run] on the fleet: it submits the run, and waits until it
// has ended or paused. When ctx ends only the waiting stops.
func (f *Fleet) Run(ctx context.Context, agent *belay.Agent, in belay.Input) (*belay.Result, error) {
	return f.follow(ctx, agent, in, func(belay.Event) bool { return true })
}

// Stream is [Fleet.Run] as a sequence of events. They are read from the journal,
// up to a second late, so a step starts only with its first record and the
// model's text is not streamed. Leaving the loop does not interrupt the run.
func (f *Fleet) Stream(ctx context.Context, agent *belay.Agent, in belay.Input) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		listening := true
		result, err := f.follow(ctx, agent, in, func(e belay.Event) bool {
			listening = yield(e, nil)
			return listening
		})
		if result != nil {
			in.RunID = result.RunID
		}
		if listening {
			yield(belay.Event{Kind: belay.EventResult, RunID: in.RunID, Result: result}, err)
		}
	}
}

// follow submits a run, or with IfDue only wakes it, and watches its journal.
func (f *Fleet) follow(ctx context.Context, agent *belay.Agent, in belay.Input, tell func(belay.Event) bool) (*belay.Result, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	if !in.IfDue {
		result, err := f.Runtime.Submit(ctx, agent, in)
		if err != nil {
			return result, err
		} else if engine.HasEnded(result.Status) {
			return result, engine.ErrorOf(result)
		}
		in.RunID = result.RunID
	}
	timeline, stopped, err := f.look(ctx, in.RunID)
	if err != nil {
		return nil, err
	}
	if err := f.signal(ctx, &timeline.Result); err != nil {
		return &timeline.Result, err
	}

	const shortest, longest = 20 * time.Millisecond, time.Second
	checkForWorkers := time.After(3 * time.Second)
	for interval := shortest; !stopped; interval = min(interval*5/4, longest) {
		select {
		case <-ctx.Done():
			return &timeline.Result, ctx.Err()
		case <-time.After(interval):
		case <-checkForWorkers:
			if queue := f.queueOf(timeline.Agent); f.unserved(ctx, queue) && !tell(belay.Event{Kind: belay.EventNotice,
				RunID: in.RunID, Text: fmt.Sprintf("waiting for a worker: there is none on the task queue %q", queue)}) {
				return nil, nil
			}
		}
		next, atRest, err := f.look(ctx, in.RunID)
		if err != nil {
			return &timeline.Result, err
		}
		for _, e := range eventsBetween(timeline, next) {
			if e.RunID = in.RunID; !tell(e) {
				return nil, nil
			}
		}
		timeline, stopped = next, atRest
	}
	return &timeline.Result, engine.ErrorOf(&timeline.Result)
}

func (f *Fleet) unserved(ctx context.Context, queue string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	about, err := f.Client.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	return err == nil && len(about.GetPollers()) == 0
}

// look reads a run, and reports whether it has stopped: whether no worker has anything to do for it.
// A paused run has not if it is due, as it is after a decision, a signal that a wait takes, or a timeout.
func (f *Fleet) look(ctx context.Context, runID string) (_ *belay.Timeline, stopped bool, err error) {
	head, headErr := f.head(ctx, runID)
	t, err := f.Runtime.Show(ctx, runID)
	if err = cmp.Or(err, headErr); err != nil {
		return nil, false, err
	}
	resting := belay.Status(head.Status) == belay.StatusPaused && (head.Wake.IsZero() || time.Until(head.Wake) > 0)
	return t, engine.HasEnded(t.Status) || resting && t.Status == belay.StatusPaused && len(t.Pending) > 0, nil
}

// eventsBetween returns the events that lead from one timeline of a run to a later one.
func eventsBetween(before, after *belay.Timeline) (events []belay.Event) {
	for _, mark := range after.Marks[min(len(before.Marks), len(after.Marks)):] {
		if text := notices[mark.Kind]; text != "" {
			events = append(events, belay.Event{Kind: belay.EventNotice, Text: text})
		}
	}
	earlier := map[string]belay.Step{}
	for _, step := range before.Steps {
		earlier[step.ID] = step
	}
	for _, step := range after.Steps {
		events = append(events, stepEvents(earlier[step.ID], step)...)
	}
	return events
}

func stepEvents(before, after belay.Step) (events []belay.Event) {
	row := after
	row.Attempts = nil
	if row.Kind == belay.KindModel {
		row.Text = ""
	}
	if len(before.Attempts) == 0 && len(after.Attempts) > 0 {
		events = append(events, belay.Event{Kind: belay.EventStepStarted, Step: &row})
	}
	var last *belay.Attempt
	for i, attempt := range after.Attempts {
		if attempt.Ended.IsZero() || i < len(before.Attempts) && !before.Attempts[i].Ended.IsZero() {
			continue
		}
		last = &attempt
		if attempt.Class != failure.OK || attempt.Message != "" {
			events = append(events, belay.Event{Kind: belay.EventAttempt, Step: &row, Attempt: last})
		}
	}
	if after.Status != before.Status && slices.Contains(outcomes, after.Status) {
		events = append(events, belay.Event{Kind: belay.EventStepEnded, Step: &row, Attempt: last})
	}
	return events
}

var notices = map[belay.MarkKind]string{belay.MarkCrashed: "continuing after a crash", belay.MarkUndoing: "undoing"}

// outcomes are the statuses of a step that has ended.
var outcomes = []belay.StepStatus{
	belay.StepSucceeded, belay.StepDegraded, belay.StepSkipped, belay.StepCorrection, belay.StepFailed, belay.StepDenied,
}
