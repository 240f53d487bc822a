package engine

import (
	"cmp"
	"context"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// call vets and makes a call of a hosted run, whose step the caller has locked. The client is nil
// unless the call runs there. A call that has already gone out to it is not vetted again.
func (r *HostedRun) call(ctx context.Context, id string, tool *belaytype.Tool, client *step.Client) error {
	c, tripped := turn.NewCall(r.Step(id), tool, r.x.Unseal), ""
	switch {
	case c.Result != nil:
		return nil
	case r.insideAgent(id): // Its agent may have written, so it is too late to reject it.
		if err := r.leadsToAgent(c); err != nil {
			return err
		}
	case client != nil && c.Edited && c.Intent == nil && !takesEdits(c.Step):
		return r.x.Finish(ctx, id, turn.Failure("not run: the program can no longer make this call with other arguments than the model's"))
	case client == nil || (c.Served == 0 || c.Edited) && c.Intent == nil:
		tripped, _ = r.tripwire()
		if rejected, err := r.vet(ctx, r.agent, c, turn.Offer{}); rejected || err != nil {
			return err
		}
	case c.Claim != nil && c.Intent == nil: // The claim may have brought the tool's once_by.
		if err := c.CheckOnceBy(); err != nil {
			return r.x.Finish(ctx, id, turn.Correction("%v", err))
		}
	}
	diverges, err := r.guardRewound(ctx, c)
	if err != nil || r.rewound && r.log.Finished(id) {
		return err
	}
	// Repeats were looked for in the request's own history before the call was served. The executor
	// would compare it with the whole run, and so with the writes of other jobs.
	c.Definition = new(*c.Definition)
	c.Definition.OnRepeat = belaytype.RepeatRun
	q := queued{Call: c, sequential: c.Definition.Sequential, diverges: diverges}
	if client != nil {
		q.diverges, q.fixed = cmp.Or(diverges, client.Diverges), !takesEdits(c.Step)
	}
	return r.makeCall(ctx, r.agent, q, tripped != "", r.correctionsLeft(c.Step, tool))
}

// takesEdits reports whether a call in the client would be made with the arguments that a person approves.
func takesEdits(call state.Step) bool { return call.Claim != nil && call.Claim.Policy.Editable }

// correctionsLeft returns how many more turns of its exchange may call a tool wrongly. A program is held
// to that only if the tool sets its own limit, but any tool may use the count to give up in good time.
func (r *HostedRun) correctionsLeft(call state.Step, tool *belaytype.Tool) int {
	limit := max(0, cmp.Or(tool.Corrections, r.limits.Corrections))
	if View(r, (*state.Run).Corrections) == 0 {
		return limit
	}
	rules := r.rules()
	progress := r.progressBefore(state.TurnOf(call.ID), rules)
	rules.Tool = func(string) turn.ToolRules { return turn.ToolRules{Corrections: limit} }
	return progress.CorrectionsLeft(call.Tool, rules)
}

// follow runs the executor for a call that the client makes, whose step the caller has locked.
// The client says what it has just done. The tool must be a copy.
func (r *HostedRun) follow(call state.Step, tool *belaytype.Tool, client *step.Client) error {
	if call.IsUndo() {
		return r.followUndo(call, client)
	}
	return r.call(spans.Elsewhere(r.ctx), call.ID, r.routed(call, tool, client), client)
}

// routed gives the tool of a call its routes to the client, and returns it.
func (r *HostedRun) routed(call state.Step, tool *belaytype.Tool, client *step.Client) *belaytype.Tool {
	client.Keyed, client.Declared = call.Claim != nil, call.Claim != nil || r.declared(call.Tool)
	routeToClient(tool, call.Claim, client)
	return tool
}

// presumeLost takes a call in the client as far as it can go, now that no result can be
// expected of an attempt that is out. It returns [step.ErrReady] if the call may be handed out.
func (r *HostedRun) presumeLost(id string) error {
	defer r.Lock(id)()
	call := r.Step(id)
	return r.follow(call, r.clientTool(call), &step.Client{})
}

// Call replays, joins or makes the call of one of the gateway's own tools, and returns its step.
func (r *HostedRun) Call(id string, tool *belaytype.Tool) (state.Step, error) {
	defer r.Lock(id)()
	err := r.call(r.ctx, id, tool, nil)
	return r.Step(id), r.Halt(err)
}

// CallAlone makes a call that no model has asked for, with retries and fallback but no journal.
// That is safe only if nothing depends on how often it runs. Any other call is refused, for the
// reason given. The tool is told of the run that the call has come to, if there is one.
func (h *Host) CallAlone(ctx context.Context, run route.RunInfo, tool *belaytype.Tool, arguments, reason string) (state.Step, error) {
	if needsSlot(tool) {
		return state.Step{}, refuse.Usagef("%s was not run: %s", tool.Name, reason)
	}
	h.ranSlotless(run.ID, tool.Name)
	r, err := h.Enter(ctx, "")
	if err != nil {
		return state.Step{}, err
	}
	defer r.Leave()
	defer context.AfterFunc(ctx, r.Abandon)()
	if run.ID != "" {
		r.x.About = run
	}
	// The call needs an answer to stand in. No model gave one, so it goes past the executor,
	// which would tell observers of a model step.
	id := state.ChildID("", 1)
	asked := &model.Answer{Parts: []model.Part{{Call: &model.Call{Name: tool.Name, Arguments: arguments}}}}
	if err := r.log.Commit(&event.Event{Type: event.Finished, Step: id, Result: &event.Result{Outcome: event.Succeeded, Answer: asked}}); err != nil {
		return state.Step{}, err
	}
	return r.Call(state.CallID(id, 0), tool)
}
