package step

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/route"
)

// wake gives its result to a step whose wait is over.
func (x *Executor) wake(spec *Spec, step *state.Step) error {
	hold, signal := step.Hold, step.Heard().Signal
	deadline := hold.Until.Format(time.RFC3339)
	result := &event.Result{Outcome: event.Failed, Code: event.TimedOut, Required: spec.Required, Route: cmp.Or(hold.Name, string(hold.Kind))}
	switch {
	case signal != nil:
		result = &event.Result{Outcome: event.Succeeded, Sealed: signal.Value, Route: result.Route}
	case hold.Kind == event.Waiting:
		result = &event.Result{Outcome: event.Succeeded, Route: result.Route, Sealed: mask.Sealed{Text: "The sleep is over. It is now " + x.Log.Now().Format(time.RFC3339) + "."}}
	case hold.Kind == event.ForSignal:
		result.Text = fmt.Sprintf("the wait has timed out: the signal %q had not come by %s", hold.Name, deadline)
	default:
		result.Text = "the wait has timed out: nobody had answered by " + deadline
	}
	// A signal or an answer that was stored in time wins, also if this owner has yet to read it.
	err := x.commit(spec, unsettled(step), &event.Event{Type: event.Finished, Result: result})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}

// unsettled is the check for an event that rests on a snapshot of a held step, which a guest may have settled since.
func unsettled(step *state.Step) func(*state.Run) error {
	return func(run *state.Run) error {
		now := run.Step(step.ID)
		if step.Hold != nil && (now.Hold == nil || now.Heard().Signal != nil && step.Heard().Signal == nil) {
			return errOvertaken
		}
		return nil
	}
}

// ask journals the question with which a route has ended its attempt.
func (a *attempt) ask(ctx context.Context, question *route.Question) error {
	asked := &event.Question{Route: a.target.id, Text: mask.Cut(a.Masker.All(question.Text), event.MaxResult),
		Schema: question.Schema, State: a.Masker.Seal(question.State, a.Nonce)}
	if masked := a.Masker.Known(string(question.Schema)); masked != "" && json.Valid([]byte(masked)) {
		asked.Schema = json.RawMessage(masked)
	}
	if question.Doubt != "" && a.spec.Policy.Write {
		a.question = asked
		return a.fail(ctx, &failure.Error{Class: failure.Transient, Rule: "question", Message: question.Doubt})
	}
	hold := &event.Hold{Kind: event.ForAnswer, Reason: mask.Cut(asked.Text, event.MaxError)}
	if question.Timeout > 0 && !a.spec.Policy.Undo { // Only a person may leave a write standing.
		hold.Until = a.Log.Now().Add(question.Timeout)
	}
	return a.commit(a.spec, nil, &event.Event{Type: event.Held, Hold: hold, Question: asked})
}

// answersTo returns what people have said to a step's questions.
func (x *Executor) answersTo(step *state.Step) (answers []route.Answer, err error) {
	heard := step.Heard()
	for i, sealed := range heard.Answers {
		asked := heard.Questions[i]
		text, textErr := x.Unseal(sealed)
		kept, stateErr := x.Unseal(asked.State)
		if err := cmp.Or(textErr, stateErr); err != nil {
			return nil, err
		}
		answers = append(answers, route.Answer{Text: text, Question: route.Question{Text: asked.Text, Schema: asked.Schema, State: kept}})
	}
	return answers, nil
}

func isQuestion(err error) bool {
	_, ok := errors.AsType[*route.Question](err)
	return ok
}
