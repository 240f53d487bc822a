package server

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/placeholder"
)

func (a *API) resolve(w http.ResponseWriter, r *http.Request) error {
	var done *json.RawMessage
	var notRun bool
	var attempts int
	return a.decide(w, r, fields{"done": &done, "not_run": &notRun, "attempts": &attempts}, func(ctx context.Context, runID, stepID string) error {
		if notRun == (done != nil) {
			return badRequestf(`give either "done" with the call's result, if it ran, or "not_run": true, if it did not`)
		}
		if attempts < 0 || attempts > 0 && !notRun {
			return badRequestf(`"attempts" goes with "not_run", and is the pending step's number of them`)
		}
		if notRun {
			return a.Runtime.ResolveNotRun(ctx, runID, stepID, attempts)
		}
		result, _ := placeholder.Text(*done)
		if err := checkSize("the result", len(result)); err != nil {
			return err
		}
		return a.Runtime.ResolveDone(ctx, runID, stepID, result)
	})
}

func (a *API) approve(w http.ResponseWriter, r *http.Request) error {
	var arguments json.RawMessage // A null is kept, so that it is not taken for an approval of the call as it is.
	return a.decide(w, r, fields{"arguments": &arguments}, func(ctx context.Context, runID, stepID string) error {
		if arguments == nil {
			return a.Runtime.Approve(ctx, runID, stepID)
		}
		if string(arguments) == "null" {
			return badRequestf(`"arguments" is null; give those to send, or leave the key out to approve the call as it is`)
		}
		if err := checkSize(`"arguments"`, len(arguments)); err != nil {
			return err
		}
		return a.Runtime.ApproveWith(ctx, runID, stepID, arguments)
	})
}

func (a *API) answer(w http.ResponseWriter, r *http.Request) error {
	var given *json.RawMessage
	return a.decide(w, r, fields{"answer": &given}, func(ctx context.Context, runID, stepID string) error {
		if given == nil {
			return badRequestf(`"answer" is missing; give a text, or an object if the question has a schema`)
		}
		answer, _ := placeholder.Text(*given)
		if err := checkSize("the answer", len(answer)); err != nil {
			return err
		}
		return a.Runtime.Answer(ctx, runID, stepID, answer)
	})
}

func (a *API) deny(w http.ResponseWriter, r *http.Request) error {
	var reason string
	return a.decide(w, r, fields{"reason": &reason}, func(ctx context.Context, runID, stepID string) error {
		return a.Runtime.Deny(ctx, runID, stepID, reason)
	})
}

// decide reads a body that names a step, and records a decision on that step. The body may give the
// step's number of "decisions", so that the decision is refused if another has come before it.
func (a *API) decide(w http.ResponseWriter, r *http.Request, body fields, record func(ctx context.Context, runID, stepID string) error) error {
	var stepID string
	var decisions *int
	body["step"], body["decisions"] = &stepID, &decisions
	if err := body.read(w, r); err != nil {
		return err
	}
	if stepID == "" {
		return badRequestf(`"step" is missing; give one of the run's pending steps, such as "1.0"`)
	}
	ctx := r.Context()
	if decisions != nil {
		ctx = engine.AfterDecisions(ctx, *decisions)
	}
	if err := record(ctx, r.PathValue("id"), stepID); err != nil {
		return err
	}
	return a.writeResult(w, r)
}

// checkSize refuses a value that is larger than a step's result may be.
func checkSize(what string, size int) error {
	if size > event.MaxResult {
		return refusef(http.StatusRequestEntityTooLarge, "%s has %d bytes; the limit is %d KiB", what, size, event.MaxResult>>10)
	}
	return nil
}
