package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

const (
	// maxKeptSignals is how many signals a run keeps that no wait has taken.
	maxKeptSignals = 10_000
	// longestSleep keeps the time to wake within what every store can hold.
	longestSleep = 100 * 365 * 24 * time.Hour
)

// waitOf returns the hold with which a call begins its wait, or nil if its tool is no wait. The error
// is a mistake in the call's arguments.
func waitOf(c *turn.Call, now time.Time) (*event.Hold, error) {
	wait, ok := turn.WaitOf(c.Definition)
	if !ok {
		return nil, nil
	}
	hold := &event.Hold{Kind: event.ForSignal, Name: wait.Name, Reason: fmt.Sprintf("the signal %q has not come", wait.Name)}
	if wait.Timeout != 0 { // One that is negative is what is left until a deadline that has passed.
		hold.Until = now.Add(min(max(0, wait.Timeout), longestSleep))
	}
	switch wait.Kind {
	case route.Ask:
		question, _ := c.Values["question"].(string)
		if hold.Kind, hold.Reason = event.ForAnswer, cmp.Or(wait.Question, question); hold.Reason == "" {
			return nil, errors.New(`the argument "question" is required`)
		}
	case route.Sleep:
		length, err := lengthOfSleep(wait, c.Values, now)
		return &event.Hold{Kind: event.Waiting, Sleep: true, Reason: "it is asleep", Until: now.Add(max(0, length))}, err
	}
	return hold, nil
}

func lengthOfSleep(wait route.Wait, arguments map[string]any, now time.Time) (time.Duration, error) {
	if wait.Duration != 0 {
		return min(wait.Duration, longestSleep), nil
	}
	number, _ := arguments["seconds"].(json.Number)
	seconds, err := number.Float64()
	if until, ok := arguments["until"].(string); ok && until != "" {
		var at time.Time
		at, err = time.Parse(time.RFC3339, until)
		seconds = at.Sub(now).Seconds()
	}
	switch limit := min(cmp.Or(wait.Timeout, longestSleep), longestSleep); {
	case err != nil:
		return 0, errors.New(`give "seconds" as a number, or "until" as a time with its zone, such as 2030-01-31T09:00:00Z`)
	case seconds > limit.Seconds():
		return 0, fmt.Errorf("the longest sleep that is allowed is %.0f seconds", limit.Seconds())
	}
	return time.Duration(max(0, seconds) * float64(time.Second)), nil
}

// SendSignal implements the method of belay.Runtime that has this name.
func (eng *Engine) SendSignal(ctx context.Context, runID string, signal belaytype.Signal) error {
	value := cmp.Or(string(signal.Value), "null")
	if err := cmp.Or(refuse.BadID("signal's name", signal.Name), refuse.BadOptionalID("signal's id", signal.ID)); err != nil {
		return err
	}
	if len(value) > event.MaxResult {
		return refuse.Usagef("the signal's value has %d bytes; the limit is %d KiB", len(value), event.MaxResult>>10)
	}
	if _, err := schema.Parse(value); err != nil {
		return refuse.Usagef(`the signal's value is not JSON: %w; a text goes in double quotes`, err)
	}
	stored := &event.Signal{Name: eng.masker.Known(signal.Name)}
	errStored := errors.New("it is already stored")
	err := eng.post(ctx, runID, func(run *state.Run) error {
		if signal.ID != "" {
			stored.ID = schema.Digest(run.Start.Nonce, signal.Name, signal.ID)
		}
		switch stored.Value = eng.sealFor(run.Start.Door != event.Agent, value, run); {
		case run.HasSignal(stored.ID):
			return errStored
		case run.Rewound != nil:
			return refuse.Usagef("run %q has been rewound; send the signal to run %q", runID, run.Rewound.To)
		case run.Undoing(), run.Final() && (run.Start.Door != event.Gateway || run.Exited || run.Status == event.StatusCancelled):
			return refuse.Usagef("run %q is over or is being undone, so no wait of it can take the signal", runID)
		case run.KeptSignals() >= maxKeptSignals:
			return refuse.Usagef("run %q already holds %d signals that no wait has taken, which is the limit", runID, maxKeptSignals)
		}
		return nil
	}, &event.Event{Type: event.Signalled, Signal: stored, Reason: stored.Name})
	if errors.Is(err, errStored) {
		return nil
	}
	return err
}

// sealFor masks what ends a wait, as a tool's result is masked. Code must get what is only shaped like a token.
func (eng *Engine) sealFor(code bool, text string, run *state.Run) mask.Sealed {
	if code {
		return eng.masker.Seal(text, run.Start.Nonce)
	}
	return eng.masker.SealAll(text, run.Start.Nonce)
}

// Answer implements the method of belay.Runtime that has this name.
func (eng *Engine) Answer(ctx context.Context, runID, stepID, answer string) error {
	if len(answer) > event.MaxResult {
		return refuse.Usagef("the answer has %d bytes; the limit is %d KiB", len(answer), event.MaxResult>>10)
	}
	if answer != "" && strings.TrimSpace(answer) == "" {
		return refuse.Usagef("the answer is only white space; give one, or deny the question")
	}
	decision := &event.Event{Type: event.Answered, Step: stepID, Reason: mask.Cut(eng.masker.All(answer), event.MaxError)}
	return eng.settle(ctx, runID, decision, func(run *state.Run) error {
		s, sealed := run.Step(stepID), eng.masker.Seal(answer, run.Start.Nonce)
		questions := s.Heard().Questions
		if len(questions) == 0 {
			sealed = eng.sealFor(run.IsFlowStep(stepID), answer, run)
			decision.Result = &event.Result{Outcome: event.Succeeded, Sealed: sealed, Route: string(route.Ask)}
			return nil
		}
		decision.Value = &sealed
		return checkAnswer(answer, questions[len(questions)-1].Schema)
	}, belaytype.PendingQuestion)
}

// checkAnswer holds an answer to the schema that its question came with, if that is a valid one.
func checkAnswer(answer string, form json.RawMessage) error {
	compiled, err := schema.Compile(form)
	if len(form) == 0 || err != nil {
		return nil //nolint:nilerr // The service that asked will check the answer itself.
	}
	value, err := schema.Parse(answer)
	if err == nil {
		err = compiled.Validate(value)
	}
	if err != nil {
		return refuse.Usagef("the answer must be JSON with the fields %s: %w", compiled.Outline(), err)
	}
	return nil
}
