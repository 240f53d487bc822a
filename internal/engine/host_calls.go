package engine

import (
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

// call vets and makes a call of a hosted run, whose step the caller has locked. A call that has
// already gone out to a client that runs it is not vetted, since it is too late to reject it.
func (r *HostedRun) call(ctx context.Context, id string, tool *belaytype.Tool, inClient bool) error {
	c := turn.NewCall(r.Step(id), tool, r.x.Unseal)
	if c.Result != nil {
		return nil
	}
	tripped := ""
	if r.insideAgent(id) { // Its agent may have written, so it is too late to reject it.
		if err := r.leadsToAgent(c); err != nil {
			return err
		}
	} else if !inClient || c.Served == 0 {
		tripped, _ = r.tripwire()
		if rejected, err := r.vet(ctx, r.agent, c, turn.Offer{}); rejected || err != nil {
			return err
		}
	}
	correctionsLeft := r.limits.Corrections
	if tool.Corrections != 0 {
		rules := r.rules()
		correctionsLeft = r.progressBefore(state.TurnOf(id), rules).CorrectionsLeft(c.Tool, rules)
	}
	// Repeats were looked for in the request's own history before the call was served. The executor
	// would compare it with the whole run, and so with the writes of other jobs.
	c.Definition = new(*c.Definition)
	c.Definition.OnRepeat = belaytype.RepeatRun
	return r.makeCall(ctx, r.agent, c, tripped != "", correctionsLeft)
}

// follow runs the executor for a call that the client makes, whose step the caller has locked.
// The client's route says what the client has just done. The tool must be a copy.
func (r *HostedRun) follow(call state.Step, tool *belaytype.Tool, client *step.Client) error {
	client.Keyed, client.Declared = client.Claim != "" || call.Claimed(), r.declared(call.Tool)
	tool.Routes = []route.Route{client}
	return r.call(spans.Elsewhere(r.ctx), call.ID, tool, true)
}

// presumeLost takes a call in the client as far as it can go, now that no result can be
// expected of an attempt that is out. It returns [step.ErrReady] if the call may be handed out.
func (r *HostedRun) presumeLost(id string) error {
	defer r.Lock(id)()
	call := r.Step(id)
	return r.follow(call, r.clientTool(call, ""), &step.Client{})
}

// Call replays, joins or makes the call of one of the gateway's own tools, and returns its step.
func (r *HostedRun) Call(id string, tool *belaytype.Tool) (state.Step, error) {
	defer r.Lock(id)()
	err := r.call(r.ctx, id, tool, false)
	return r.Step(id), r.Halt(err)
}

// CallAlone makes a call that no model has asked for, with retries and fallback but no journal.
// That is safe only if nothing depends on how often it runs. Any other call is refused, for the
// reason given.
func (h *Host) CallAlone(ctx context.Context, runID string, tool *belaytype.Tool, arguments, reason string) (state.Step, error) {
	if needsSlot(tool) {
		return state.Step{}, refuse.Usagef("%s was not run: %s", tool.Name, reason)
	}
	h.ranSlotless(runID, tool.Name)
	r, err := h.Enter(ctx, "")
	if err != nil {
		return state.Step{}, err
	}
	defer r.Leave()
	defer context.AfterFunc(ctx, r.Abandon)()
	// The call needs an answer to stand in. No model gave one, so it goes past the executor,
	// which would tell observers of a model step.
	id := state.ChildID("", 1)
	asked := &model.Answer{Parts: []model.Part{{Call: &model.Call{Name: tool.Name, Arguments: arguments}}}}
	if err := r.log.Commit(&event.Event{Type: event.Finished, Step: id, Result: &event.Result{Outcome: event.Succeeded, Answer: asked}}); err != nil {
		return state.Step{}, err
	}
	return r.Call(state.CallID(id, 0), tool)
}
