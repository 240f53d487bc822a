package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
)

// undoPatience is how long a rewind waits for the undoing that it has asked for.
const undoPatience = 10 * time.Second

func (a *API) cancel(w http.ResponseWriter, r *http.Request) error {
	var undo bool
	if err := (fields{"undo": &undo}).read(w, r); err != nil {
		return err
	}
	if undo {
		return a.askUndo(w, r, "")
	}
	if err := a.Runtime.Cancel(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	return a.writeResult(w, r)
}

func (a *API) undo(w http.ResponseWriter, r *http.Request) error {
	var from *string
	var dryRun bool
	// A dry_run that strays into the query must not be passed over.
	if err := cmp.Or(parameters{}.read(r), fields{"from": &from, "dry_run": &dryRun}.read(w, r)); err != nil {
		return err
	}
	if from != nil && *from == "" {
		return badRequestf(`"from" is empty; give a step, such as "2.0", or leave the key out to undo the whole run`)
	}
	fromStep := *cmp.Or(from, new(""))
	if !dryRun {
		return a.askUndo(w, r, fromStep)
	}
	plan, err := a.planUndo(r.Context(), r.PathValue("id"), fromStep)
	return reply(w, map[string][]belay.PlannedUndo{"plan": plan}, err)
}

func (a *API) planUndo(ctx context.Context, runID, from string) ([]belay.PlannedUndo, error) {
	start, _ := step.ReadStart(ctx, a.Store, runID) // If this fails, PlanUndo does too, and explains it better.
	switch {
	case start.Agent == a.Agent.Name && start.Door == event.Gateway && a.PlanGatewayUndo != nil:
		return a.PlanGatewayUndo(ctx, runID, from)
	case start.Agent == a.Agent.Name:
		return a.Runtime.PlanUndo(ctx, a.Agent, runID, from)
	case start.Door == event.Agent, start.Door == event.Gateway:
		return nil, refusef(http.StatusConflict, "this server does not have the agent %q, whose tools say how to undo the run; use belay undo with that agent's configuration", start.Agent)
	}
	return a.Runtime.PlanUndo(ctx, nil, runID, from)
}

func (a *API) askUndo(w http.ResponseWriter, r *http.Request, from string) error {
	if err := (*engine.Engine)(a.Runtime).Undo(r.Context(), r.PathValue("id"), from); err != nil {
		return err
	}
	timeline, err := a.Runtime.Show(r.Context(), r.PathValue("id"))
	if err == nil {
		writeStarted(w, &timeline.Result)
	}
	return err
}

func (a *API) rewind(w http.ResponseWriter, r *http.Request) error {
	var to string
	var newID *string
	var undo bool
	switch err := cmp.Or(fields{"to": &to, "new_run_id": &newID, "undo": &undo}.read(w, r), checkID("new_run_id", newID)); {
	case err != nil:
		return err
	case to == "":
		return badRequestf(`"to" is missing; give the first step to make anew, such as "2"`)
	}
	if err := a.checkNewID(r.Context(), *cmp.Or(newID, new(""))); err != nil {
		return err
	}
	rewind := a.Runtime.Rewind
	if undo {
		rewind = a.undoAndRewind
	}
	result, err := rewind(r.Context(), r.PathValue("id"), to, *cmp.Or(newID, new("")))
	if err == nil {
		writeStarted(w, result)
	}
	return err
}

// undoAndRewind has the writes from a step on undone, and rewinds the run once that has ended.
func (a *API) undoAndRewind(ctx context.Context, runID, to, newID string) (*belay.Result, error) {
	if err := (*engine.Engine)(a.Runtime).UndoForRewind(ctx, runID, to, newID); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(undoPatience)
	for pause := quickestLook; ; pause = min(2*pause, slowestLook) {
		head, err := a.Store.Head(ctx, step.LogOf(runID))
		late := time.Now().After(deadline)
		switch status := belay.Status(head.Status); {
		case err != nil:
			return nil, err
		case status == belay.StatusCancelled:
			// Its owner records the end a moment before it lets go of the run.
			if result, err := a.Runtime.Rewind(ctx, runID, to, newID); late || !errors.Is(err, belay.ErrBusy) {
				return result, err
			}
		case late || status != belay.StatusRunning && head.Wake.IsZero():
			return nil, refusef(http.StatusConflict, "run %q is being undone from step %s, and is %s; it has not been rewound, so send this request again once that has ended", runID, to, status)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-a.runner.closed:
			return nil, errClosing
		}
	}
}

// release frees a once_by value.
func (a *API) release(w http.ResponseWriter, r *http.Request) error {
	var tool string
	var scope *string
	var values json.RawMessage
	if err := (fields{"tool": &tool, "values": &values, "scope": &scope}).read(w, r); err != nil {
		return err
	}
	if err := cmp.Or(checkID("tool", &tool), checkID("scope", scope), checkSize(`"values"`, len(values))); err != nil {
		return err
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(values, &object) != nil || len(object) == 0 {
		return badRequestf(`"values" must be an object with the tool's once_by arguments, such as {"invoice": "17"}`)
	}
	err := a.Runtime.ReleaseOnce(r.Context(), cmp.Or(access.From(r.Context()).Scope, *cmp.Or(scope, new(""))), tool, values)
	return reply(w, map[string]bool{"released": true}, err)
}
