package engine

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// vetTurn vets an answer, and returns the calls that are still to be made, in lanes. All are
// vetted before any starts, so that a tripwire stops them all.
func (l *loop) vetTurn(ctx context.Context, id string) ([][]queued, error) {
	t := l.log.Turn(id)
	if t.Final() {
		return nil, l.vetAnswer(ctx, t)
	}
	var calls []queued
	// Format 1 does not record which call waits for which, and an answer may have been begun in it.
	unlinked := false
	for i, s := range t.Calls {
		if s.Result != nil {
			tool := l.tools.byName[s.Tool]
			unlinked = unlinked || s.Intent != nil && s.Next == 0 && tool != nil && tool.Sequential
			continue
		}
		c, err := l.admit(ctx, s)
		if err != nil {
			return nil, err
		}
		if c != nil {
			calls = append(calls, queued{Call: c, index: i, sequential: unlinked && c.Definition.Sequential})
		}
	}
	if len(calls) > 1 {
		if err := l.beginWaits(ctx, id, calls); err != nil {
			return nil, err
		}
		return l.lanesOf(t, calls), nil
	}
	return [][]queued{calls}, nil
}

// beginWaits begins the waits of an answer in their order, which is the order in which they take signals.
func (l *loop) beginWaits(ctx context.Context, id string, calls []queued) error {
	for _, c := range calls {
		if _, waits := turn.WaitOf(c.Definition); waits && !c.Definition.Sequential && c.Hold == nil {
			if err := l.makeCall(ctx, l.tools.agent, c, l.tripped(id), 0); err != nil && !errors.Is(err, step.ErrPaused) {
				return err
			}
		}
	}
	return nil
}

// admit returns a call that may go to the executor. It returns nil for a call that it has
// given a result instead, which is a rejection or a handoff.
func (l *loop) admit(ctx context.Context, s state.Step) (*turn.Call, error) {
	box := l.tools
	if box.byName[s.Tool] == nil {
		if err := l.listTools(ctx, true); err != nil {
			return nil, err
		}
	}
	c := turn.NewCall(s, box.byName[s.Tool], l.x.Unseal)
	if l.insideAgent(s.ID) {
		return c, l.leadsToAgent(c)
	}
	if rejected, err := l.vet(ctx, box.agent, c, turn.Offer{Tools: box.names, Incomplete: box.unlisted != nil, Masked: box.masked}); rejected || err != nil {
		return nil, err
	}
	if next := handoffOf(box.agent, s.Tool); next != nil && s.Doubt == nil {
		return nil, l.x.Finish(ctx, s.ID, l.transfer(s, next))
	}
	return c, nil
}

// runLanes gives every call a result, or takes each as far as it can go. It keeps the last
// lane for this goroutine, since most turns have only one.
func (l *loop) runLanes(ctx context.Context, id string, lanes [][]queued) error {
	stopped, rules := l.tripped(id), l.rules()
	errs := make([]error, len(lanes))
	var wg sync.WaitGroup
	for i, lane := range lanes {
		run := func() {
			for n, c := range lane {
				if n+1 < len(lane) {
					c.next = lane[n+1].index
				}
				if errs[i] = l.makeCall(ctx, l.tools.agent, c, stopped || n > 0 && l.tripped(id), l.talk.CorrectionsLeft(c.Tool, rules)); errs[i] != nil {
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

// tripped reports whether a call of a turn has met a tripwire. It is not inlined, because the turn's
// snapshot would then stay on the stack of every run for as long as its calls last.
//
//go:noinline
func (l *loop) tripped(id string) bool { return turn.StopReason(l.log.Turn(id)) != "" }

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

// vetPrompt runs the input guardrails, unless the model has already been asked.
func (l *loop) vetPrompt(ctx context.Context) error {
	if l.log.Begun(state.ChildID(l.parent, 1)) {
		return nil
	}
	reason, err := turn.VetPrompt(ctx, l.tools.agent, l.prompt)
	if reason != "" {
		return &step.Failure{Step: l.parent, Reason: l.blame(l.x.ErrorText(reason)), Final: true}
	}
	return err
}

// vetAnswer journals the rejection of a final answer, if there is cause for one.
func (l *loop) vetAnswer(ctx context.Context, t state.Turn) error {
	if t.Vetting.Result != nil {
		return nil
	}
	if l.tools.missing() != nil { // Their server may be back.
		if err := l.listTools(ctx, true); err != nil {
			return err
		}
	}
	id, output := t.Answer.ID, outputOf(l.tools.agent, t)
	answer := turn.Answer{Text: output, Tools: l.tools.names, Missing: l.tools.missing(), Asked: []string{l.tools.instructions, l.prompt},
		CutOff: t.Answer.Result.Answer.Finish == model.Truncated, Inner: l.parent != ""}
	rejection, err := l.talk.VetAnswer(ctx, l.tools.agent, answer, l.rules())
	switch {
	case err != nil:
		return err
	case rejection != nil:
		if l.streams() {
			l.say(belaytype.EventReset, id, "")
		}
		return l.x.Finish(ctx, state.VettingID(id), rejection)
	case !l.streams() && l.parent == "":
		l.say(belaytype.EventText, id, output)
	}
	if answer.CutOff {
		return l.warn(l.blame("the answer was cut off at the model's output limit; raise that in the model's options"))
	}
	return nil
}

// outputInstructions ask for typed output in words, which works with any model,
// also where a provider's own switch for it excludes tools.
func outputInstructions(agent *belaytype.Agent) string {
	if len(agent.Output) == 0 {
		return ""
	}
	return "\n\nYour final answer must be only JSON that satisfies this schema:\n" + string(agent.Output)
}

// outputOf returns a final answer's text. If that should be JSON, it drops the code fence
// that models like to put around it.
func outputOf(agent *belaytype.Agent, t state.Turn) string {
	text := model.Text(t.Answer.Result.Answer.Parts)
	if len(agent.Output) == 0 {
		return text
	}
	return strings.TrimSpace(schema.WithoutFence(text))
}
