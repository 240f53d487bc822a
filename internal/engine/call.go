package engine

import (
	"context"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// vet gives a call its result if it may not be sent, and reports whether it did.
//
// A call that may have run is never rejected, whatever has been edited since. If its tool is
// gone, it is given one with no route, so that the executor pauses for a person.
func (o *owner) vet(ctx context.Context, agent *belaytype.Agent, c *turn.Call, offer turn.Offer) (rejected bool, err error) {
	// The same holds for a call that waits for a person, or whose tool may only be unreachable.
	held := c.Approved && offer.Incomplete || c.Hold != nil && (c.Hold.Kind != event.Waiting || c.Hold.Sleep || offer.Incomplete)
	if c.Doubt != nil || c.Definition == nil && held {
		if c.Definition == nil || c.Unreadable != nil {
			c.Definition = lostTool(c.Tool)
		}
		return false, nil
	}
	rejection, err := c.Vet(ctx, o.offerTo(c.ID, offer))
	if rejection == nil {
		return false, err
	}
	if c.Edited && c.Intent == nil && rejection.Outcome == event.Correction {
		return false, o.askAgain(c.Step, rejection.Text)
	}
	if rejection.Outcome == event.Correction {
		rejection.Lesson = o.recall(ctx, agent, c.Step, o.x.ErrorText(rejection.Text))
	}
	rejection.Required = c.Definition != nil && c.Definition.Required
	return true, o.x.Finish(ctx, c.ID, rejection)
}

// askAgain pauses the run on a call whose edited arguments are rejected. That is no mistake of the model's.
func (o *owner) askAgain(call state.Step, why string) error {
	return o.x.Hold(call, event.Hold{Kind: event.Approval, Reason: "the arguments that were approved cannot be sent: " + why})
}

// offerTo adds to an offer what the journal knows about the answer that a call is part of.
func (o *owner) offerTo(call string, offer turn.Offer) turn.Offer {
	return step.View(o.log, func(run *state.Run) turn.Offer {
		answer := run.Step(state.TurnOf(call))
		if answer.Standalone() { // It is its own turn, and code wrote its arguments.
			return offer
		}
		offer.Truncated = answer.Result.Answer.Finish == model.Truncated
		offer.Masked = offer.Masked || run.MaskedFrom > 0 && run.MaskedFrom <= answer.Done
		return offer
	})
}

// lostTool stands in for a tool that is no longer configured, and whose call may have run.
func lostTool(name string) *belaytype.Tool {
	return &belaytype.Tool{Name: name, Effect: belaytype.Write, OnExhausted: belaytype.ExhaustedEscalate, OnRepeat: belaytype.RepeatRun}
}

// makeCall takes a call, which has been vetted, as far as it can go. After a tripwire, stopped is
// set, and only a call that may already have had an effect goes on.
func (o *owner) makeCall(ctx context.Context, agent *belaytype.Agent, q queued, stopped bool, correctionsLeft int) error {
	c := q.Call
	if stopped && c.Doubt == nil && !o.insideAgent(c.ID) {
		return o.x.Finish(ctx, c.ID, turn.Stopped())
	}
	tool, spec := c.Definition, o.specOf(c, agent)
	spec.CorrectionsLeft, spec.Required = correctionsLeft, tool.Required
	spec.Next, spec.Sequential, spec.Fixed, spec.Diverges = q.next, q.sequential, q.fixed, q.diverges
	spec.Policy.NeedsApproval = c.NeedsApproval(ctx)
	spec.Lesson = func(ctx context.Context, message string) string { return o.recall(ctx, agent, c.Step, message) }
	if spec.Changes && (agent != o.agent || len(agent.Handoffs) > 0 || state.Parent(c.ID) != "" || slices.ContainsFunc(agent.Tools, leadsToAgents)) {
		spec.Agent = agent.Name
	}
	if isCompared(tool) {
		spec.Signature, spec.Repeats = signature(o.x.Nonce, tool.Name, c), repeatsOf(tool)
	}
	var err error
	if spec.Policy.Wait, err = waitOf(c, o.log.Now()); err != nil && c.Hold == nil {
		return o.x.Finish(ctx, c.ID, turn.Correction("%v", err))
	}
	if err := o.guardLeftOvers(ctx, c, spec, spec.Signature); err != nil {
		return err
	}
	for i, r := range tool.Routes {
		inner := belaytype.AgentOf(r)
		if inner == nil {
			continue
		}
		spec.Targets[i] = step.NestedTarget(r.Info().ID, func(ctx context.Context) (string, error) { return o.runInner(ctx, inner, c) })
		if o.insideAgent(c.ID) { // The inner agent may have written, so no other route can take the call.
			spec.Targets, spec.Repeats, spec.Policy.NeedsApproval = spec.Targets[i:i+1], state.NoRepeats, false
			break
		}
	}
	// An agent that stands in for the write may make an equal one, and must not wait for itself.
	if spec.Repeats == state.AllRepeats && len(belaytype.InnerAgents(tool)) == 0 {
		release, err := o.excludeEqual(ctx, spec)
		if err != nil {
			return err
		}
		defer release()
	}
	return o.execute(ctx, c, spec, false)
}

func leadsToAgents(tool *belaytype.Tool) bool { return len(belaytype.InnerAgents(tool)) > 0 }

// excludeEqual keeps a write that must never be repeated from running beside an equal one, which
// another inner agent may ask for at the same moment. If that one is in doubt, this one waits.
func (o *owner) excludeEqual(ctx context.Context, spec *step.Spec) (release func(), err error) {
	value, _ := o.equalWrites.LoadOrStore(spec.Signature, make(chan struct{}, 1))
	lock := value.(chan struct{})
	select {
	case lock <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if other := step.View(o.log, func(run *state.Run) string { return run.EqualInDoubt(spec.ID, spec.Signature) }); other != "" {
		spec.Once.InDoubt = "step " + other
	}
	return func() { <-lock }, nil
}

// isCompared reports whether a tool's calls are among the writes that are compared to find repeats.
func isCompared(tool *belaytype.Tool) bool {
	return tool.Effect.Writes() && !tool.Poll && !tool.ReadOnlyHint
}

// signature is the same for the equal calls of a tool in the run with this nonce.
func signature(nonce, tool string, c *turn.Call) string { return schema.Digest(nonce, tool, c.Values) }

func repeatsOf(tool *belaytype.Tool) state.Repeats {
	switch {
	case tool.OnRepeat == belaytype.RepeatRun:
		return state.NoRepeats
	case tool.OnRepeat == belaytype.RepeatNever:
		return state.AllRepeats
	case tool.Undeclared && tool.OnRepeat == "" && len(tool.OnceBy) == 0:
		return state.BareRepeats
	}
	return state.StandingRepeats
}

// insideAgent reports whether an inner agent has begun work on a call.
func (o *owner) insideAgent(call string) bool { return o.log.Begun(state.ChildID(call, 1)) }

// leadsToAgent refuses to go on with a call on which an inner agent has begun, if its tool has
// since been removed or given other routes.
func (o *owner) leadsToAgent(c *turn.Call) error {
	if c.Definition != nil && len(belaytype.InnerAgents(c.Definition)) > 0 {
		return nil
	}
	return refuse.Usagef("step %s of run %q is inside an agent, but the tool %s no longer leads to one; put it back, or cancel the run",
		c.ID, o.in.RunID, c.Tool)
}

// specOf says how to make a call, whether a model or a flow asked for it.
func (o *owner) specOf(c *turn.Call, agent *belaytype.Agent) *step.Spec {
	return o.specWith(c, agent, "", false)
}

// specWith is specOf for a call that may be an undo, which is given the result that it takes back.
func (o *owner) specWith(c *turn.Call, agent *belaytype.Agent, undone string, found bool) *step.Spec {
	tool := c.Definition
	forCode := o.door == event.Flow && !c.IsUndo() && step.View(o.log, func(run *state.Run) bool { return run.IsFlowStep(c.ID) })
	sent := step.Call{Arguments: c.Input, Rules: tool.ErrorWhen, Timeout: timeoutOf(tool), Whole: forCode, KeepTokens: tool.KeepTokens,
		Undone: undone, UndoneFound: found, Extends: tool.Timeout == 0, Rich: o.door == event.Gateway || tool.Effect != belaytype.Read}
	if agent.Interpreter != nil && !o.undoing() {
		sent.Judge = func(ctx context.Context, n int, result string) *failure.Error {
			return o.judge(ctx, agent, c, n, result)
		}
	}
	spec := &step.Spec{ID: c.ID, Policy: policyOf(tool, agent), Changes: tool.Effect != belaytype.Read, Approval: c.ApprovedAt}
	spec.Targets = lists.Map(tool.Routes, func(r route.Route) *step.Target { return o.x.RouteTarget(r, sent) })
	if tool.Check != nil {
		spec.Check = o.x.CheckTarget(tool.Check, sent, tool.FoundWhen)
	}
	if agent.Interpreter != nil && !o.undoing() {
		spec.Interpret = func(ctx context.Context, s state.Step, f *event.Failure) { o.interpret(ctx, agent, c, s.Attempts+1, f) }
	}
	return spec
}

// request makes a model step, for as long as the run has tokens and money left.
func (o *owner) request(ctx context.Context, spec *step.Spec) error {
	spec.CostLimit = money.From(o.limits.Cost)
	spec.Admit = func() error {
		if reason := step.View(o.log, func(run *state.Run) string { return turn.OutOfTokens(run, o.limits) }); reason != "" {
			return &step.Failure{Reason: reason}
		}
		return nil
	}
	defer o.openDraft(ctx, spec.ID)()
	return o.x.Run(ctx, spec)
}

// hostedWrite returns the [step.Prompt.HostedWrite] of an agent.
func hostedWrite(agent *belaytype.Agent) func(string) bool {
	return func(tool string) bool { return !slices.Contains(agent.HostedReads, tool) }
}
