package belay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/door"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/route"
)

func init() {
	door.SharedOf = func(runtime any) *step.Shared { return runtime.(*Runtime).shared }
	door.Of = func(runtime, agent any) (door.Engine, error) {
		e := doorEngine{runtime.(*Runtime), agent.(*Agent)}
		if err := e.agent.validateBudgets(); err != nil {
			return nil, usagef("agent %q: %w", e.agent.Name, err)
		}
		e.learnSecrets(e.agent)
		return e, nil
	}
}

type doorEngine struct {
	*Runtime
	agent *Agent
}

func (e doorEngine) Shared() *step.Shared { return e.shared }

func (doorEngine) CheckID(runID string) error { return checkID("run id", runID) }

func (e doorEngine) Host(ctx context.Context, log *step.Log) (door.Host, error) {
	run := step.View(log, copyOf)
	o := &owner{Runtime: e.Runtime, log: log, limits: e.agent.Limits.withDefaults(),
		job: &job{agent: e.agent, door: event.Gateway, in: Input{RunID: run.ID}}}
	var err error
	if run.Length == 0 {
		err = o.takeUp(ctx, run)
	} else {
		err = o.fits(run.Start)
	}
	if err != nil {
		return nil, err
	}
	o.x = step.NewExecutor(e.shared.Private(), log, o.observe)
	return host{o}, nil
}

// host is an owner that makes steps when it is asked to. Between requests such a
// run has no owner, so its events never say that it has one.
type host struct{ *owner }

func (h host) Executor() *step.Executor { return h.x }
func (h host) Corrections() int         { return h.limits.Corrections }
func (h host) Result() any              { return h.result() }

func (h host) Ask(ctx context.Context, spec *step.Spec) error {
	spec.Policy = decide.Policy{Retry: h.agent.Retry.over(Retry{}), Model: true}
	return h.request(ctx, spec)
}

// prepare returns a call, and a loop whose one tool answers to the name it calls.
func (h host) prepare(id string, tool *Tool) (*loop, *call) {
	c := &call{Step: h.log.Step(id), tool: tool}
	_ = c.read(h.x) // Vetting reports what is wrong.
	box := &toolbox{agent: h.agent, byName: map[string]*Tool{c.Tool: tool}}
	return &loop{owner: h.owner, talk: new(transcript.Conversation), tools: box}, c
}

func (h host) Call(ctx context.Context, id string, tool any) error {
	l, c := h.prepare(id, tool.(*Tool))
	if c.Result != nil {
		return nil
	}
	stopped := false
	// Once a call has gone out to the program, it is too late to reject it there.
	inClient := slices.ContainsFunc(c.tool.Routes, func(r route.Route) bool { return r.Info().ID == event.InClient })
	if !inClient || c.Served == 0 {
		stopped = step.View(h.log, func(run *state.Run) bool { return run.Relay.Tripped != "" })
		vetted, rejection, err := l.vetCall(ctx, h.log.Turn(state.TurnOf(id)), c.Step)
		if err != nil {
			return err
		}
		if rejection != nil {
			return h.x.Finish(ctx, id, rejection)
		}
		c = vetted
	}
	return l.makeCall(ctx, c, stopped)
}

func (h host) Repeated(ctx context.Context, id string, tool any) *event.Result {
	l, c := h.prepare(id, tool.(*Tool))
	return h.x.Repeated(l.specFor(ctx, c), &c.Step)
}

// errAsItIs keeps an event from being committed.
var errAsItIs = errors.New("the run is as it should be")

func (h host) Resume() error {
	return h.commitFor(event.Resumed, func(run *state.Run) error {
		if run.Status != event.StatusPaused && run.Status != event.StatusSucceeded {
			return errAsItIs
		}
		return nil
	})
}

func (h host) Retry(force bool) error {
	return firstError(h.Resume(), h.commitFor(event.Retried, func(run *state.Run) error {
		switch {
		case run.Status != event.StatusFailed:
			return errAsItIs
		// A long conversation may recover from many failures, such as overflows.
		case run.Try-run.Relay.Progressed+1 >= h.limits.Tries && !force:
			return &FailedError{RunID: run.ID, Reason: run.Reason + outOfTries(h.limits.Tries)}
		}
		return nil
	}))
}

func (h host) commitFor(kind event.Type, check func(*state.Run) error) error {
	err := h.log.CommitIf(func(run *state.Run) error {
		return firstError(step.NotCancelled(run), check(run))
	}, &event.Event{Type: kind, Unowned: true})
	if errors.Is(err, errAsItIs) {
		return nil
	}
	return h.Halt(err)
}

func (h host) Halt(err error) error {
	_, failed := errors.AsType[*step.Failure](err)
	switch paused := errors.Is(err, step.ErrPaused); {
	case errors.Is(err, step.ErrCancelled), paused && h.result().Status == StatusPaused:
		return h.result().err()
	case paused, failed:
		_, err = h.leave("", err)
	}
	return err
}

// grantTry gives a gateway run that has failed another try, for its program to use.
func (rt *Runtime) grantTry(ctx context.Context, runID string) error {
	held, err := lease.Wait(ctx, rt.store, step.LogOf(runID))
	if err != nil {
		return err
	}
	defer held.Release()
	log, err := rt.shared.Own(ctx, held, func(error) {})
	if err != nil {
		return err
	}
	h := host{&owner{Runtime: rt, log: log}}
	if err := h.Retry(true); err != nil {
		return fmt.Errorf("grant a try: %w", err)
	}
	return usagef("run %q was made through the gateway, and may now go on; start its agent again with the same run id", runID)
}
