package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// call is a tool step on its way to the executor.
type call struct {
	state.Step
	tool *Tool
	// arguments are as they were written, secrets included, and values is their parse.
	arguments string
	values    map[string]any
}

// read restores and parses the call's arguments. Nothing is repaired, except that
// providers send no text at all for a call without arguments.
func (c *call) read(x *step.Executor) error {
	text, err := x.Unseal(c.Arguments)
	if err != nil {
		return fmt.Errorf("the call can no longer be sent as it was written: %w", err)
	}
	if c.arguments = text; strings.TrimSpace(text) == "" {
		c.arguments = "{}"
	}
	value, err := schema.Parse(c.arguments)
	if err != nil {
		return fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	if c.values, _ = value.(map[string]any); c.values == nil {
		return errors.New("the arguments must be a JSON object")
	}
	return nil
}

// makeCalls gives every call of a turn a result, or takes each as far as it can
// go. All are vetted before any starts, so that a tripwire stops them all.
func (l *loop) makeCalls(ctx context.Context, turn state.Turn) error {
	var lanes [][]*call // The calls of a lane run in order, and the lanes side by side.
	var sequential []*call
	for _, s := range turn.Calls {
		if s.Result != nil {
			continue
		}
		c, result, err := l.vetCall(ctx, turn, s)
		switch {
		case err != nil:
			return err
		case result != nil:
			if result.Outcome == event.Correction {
				result.Lesson = l.recall(ctx, s, result.Text)
			}
			if tool := l.tools.byName[s.Tool]; tool != nil && !result.Outcome.OK() {
				result.Required = tool.Required
			}
			if err := l.x.Finish(ctx, s.ID, result); err != nil {
				return err
			}
		case c.tool.Sequential:
			sequential = append(sequential, c)
		default:
			lanes = append(lanes, []*call{c})
		}
	}
	if len(sequential) > 0 {
		lanes = append(lanes, sequential)
	}

	return l.runLanes(ctx, turn.Answer.ID, lanes)
}

// runLanes keeps the last lane for this goroutine, since most turns have only one.
func (l *loop) runLanes(ctx context.Context, turn string, lanes [][]*call) error {
	stopped := l.stopped(turn)
	errs := make([]error, len(lanes))
	var wg sync.WaitGroup
	for i, lane := range lanes {
		run := func() {
			for n, c := range lane {
				if errs[i] = l.makeCall(ctx, c, stopped || n > 0 && l.stopped(turn)); errs[i] != nil {
					return
				}
			}
		}
		if i < len(lanes)-1 {
			wg.Go(run)
		} else {
			run()
		}
	}
	wg.Wait()
	return gravest(errs)
}

// stopped reports whether one of a turn's calls has ended the try.
func (l *loop) stopped(turn string) bool {
	return slices.ContainsFunc(l.log.Turn(turn).Calls, func(s state.Step) bool { return s.Result != nil && s.Result.Fatal })
}

// gravest picks what a run does when its calls end differently. A pause comes
// before a failure, which will still be there when the run goes on.
func gravest(errs []error) (picked error) {
	rank := func(err error) int {
		switch _, failed := errors.AsType[*step.Failure](err); {
		case err == nil:
			return 0
		case failed:
			return 1
		case errors.Is(err, step.ErrPaused):
			return 2
		}
		return 3
	}
	for _, err := range errs {
		if rank(err) > rank(picked) {
			picked = err
		}
	}
	return picked
}

func (l *loop) makeCall(ctx context.Context, c *call, stopped bool) error {
	if stopped && c.Doubt == nil && !l.insideAgent(c.Step) {
		return l.x.Finish(ctx, c.ID, l.x.Reject(event.Failed, step.Stopped))
	}
	return l.runClaimed(ctx, c, l.specFor(ctx, c))
}

// specFor says how to make a call that a model asked for.
func (l *loop) specFor(ctx context.Context, c *call) *step.Spec {
	tool, inside := c.tool, l.insideAgent(c.Step)
	spec := l.specOf(c, l.tools.agent, false)
	spec.CorrectionsLeft = l.talk.CorrectionsLeft(tool.Name, l.rules())
	spec.Sequential, spec.Required = tool.Sequential, tool.Required
	spec.Policy.NeedsApproval = tool.NeedsApproval != nil && !c.Approved && c.needsApproval(ctx)
	if tool.writes() && !tool.Poll && !tool.ReadOnlyHint {
		spec.Signature, spec.Repeats = schema.Digest(l.x.Nonce, tool.Name, c.values), repeatsOf[tool.OnRepeat]
	}
	spec.Lesson = func(ctx context.Context, message string) string { return l.recall(ctx, c.Step, message) }
	for i, r := range tool.Routes {
		inner, ok := r.(agentRoute)
		if !ok {
			continue
		}
		spec.Targets[i] = step.NestedTarget(r.Info().ID, func(ctx context.Context) (string, error) {
			nested := &loop{owner: l.owner, parent: c.ID, talk: new(transcript.Conversation)}
			prompt := []model.Part{{Text: innerPrompt(c.Arguments.Text)}}
			ctx, span := l.shared.Tracer.Inner(ctx, inner.agent.Name, prompt)
			output, err := nested.run(ctx, inner.agent, prompt)
			span.Leave(output, err)
			return output, err
		})
		if inside { // It may have written, so nothing else can take the call from it.
			spec.Targets, spec.Repeats, spec.Policy.NeedsApproval = spec.Targets[i:i+1], step.NoRepeats, false
			break
		}
	}
	return spec
}

// insideAgent reports whether an inner agent has begun work on a call.
func (l *loop) insideAgent(call state.Step) bool {
	return l.log.Step(state.ChildID(call.ID, 1)).Begun()
}

var repeatsOf = map[Repeat]step.Repeats{
	"": step.StandingRepeats, RepeatSkip: step.StandingRepeats, RepeatAsk: step.StandingRepeats,
	RepeatRun: step.NoRepeats, RepeatNever: step.AllRepeats,
}

// needsApproval asks the tool's predicate. One that panics has not let the call pass.
func (c *call) needsApproval(ctx context.Context) (needed bool) {
	defer func() { needed = recover() != nil || needed }()
	return c.tool.NeedsApproval(ctx, json.RawMessage(c.arguments))
}

// specOf says how to make a call, whether a model or a flow asked for it.
func (o *owner) specOf(c *call, agent *Agent, whole bool) *step.Spec {
	tool := c.tool
	sent := step.Call{Arguments: c.arguments, Rules: tool.ErrorWhen, Timeout: tool.timeout(), Whole: whole}
	spec := &step.Spec{ID: c.ID, Policy: tool.policy(agent), Changes: tool.Effect != Read}
	for _, r := range tool.Routes {
		spec.Targets = append(spec.Targets, o.x.RouteTarget(r, sent))
	}
	if tool.Check != nil {
		spec.Check = o.x.CheckTarget(tool.Check, sent, tool.FoundWhen)
	}
	if agent.Interpreter != nil {
		spec.Interpret = func(ctx context.Context, s state.Step, f *event.Failure) { o.interpret(ctx, agent, c, s.Attempts+1, f) }
	}
	return spec
}
