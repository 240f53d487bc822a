package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/model"
)

// Request is one model request of a client, as the engine sees it. The gateway finds its place
// in the run, and takes it from turn to turn until one has something to serve.
type Request struct {
	*HostedRun
	// Body is the request as the client sent it, and Keys are the API keys that came with it.
	Body string
	Keys []string
	// Tools names the tools that the request offers, and Descriptions describes them by name.
	Tools        []string
	Descriptions map[string]string
	// Forced is set if the request's tool choice forces the model to make a call.
	Forced bool
	// Connection ends when the client can no longer be given an answer.
	Connection context.Context
	// SkippedTurn is set once the request has been taken past a turn that its client never
	// received. The model may then have lost track of a write, so repeats are checked strictly.
	SkippedTurn bool

	// arrived is the length of the run's log when the request came.
	arrived int
	// asked is set once the model has been asked on behalf of this request.
	asked bool
}

// Admit records the results that the request reports. It then returns the error that keeps
// the run from answering, if there is one.
func (q *Request) Admit(results []ClientResult) error {
	q.learnKeys()
	if cancelled := View(q.HostedRun, step.NotCancelled); cancelled != nil {
		// Nothing may start any more, but a write that was handed out has run, and its result
		// spares a person the search. If that cannot be recorded, the write stays pending.
		_ = q.collect(slices.DeleteFunc(results, func(result ClientResult) bool { return !q.CallByID(result.CallID).Exposed }))
		return cancelled
	}
	q.arrived = View(q.HostedRun, func(run *state.Run) int { return run.Length })
	err := q.collect(results)
	if err := cmp.Or(q.heedTripwire(), err); err != nil {
		return err
	}
	return q.reviewPause()
}

// ReserveTurn numbers a new turn. Requests for the same place get the same number.
func (r *HostedRun) ReserveTurn(place *event.Place) string {
	key := cmp.Or(place.After, place.Prompts+place.Tools)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.placed[key] == "" {
		r.turns = max(r.turns, View(r, func(run *state.Run) int { return run.Gateway.Turns })) + 1
		r.placed[key] = strconv.Itoa(r.turns)
	}
	return r.placed[key]
}

// ReserveID reports whether the id of a call or an item is new to the run, and takes it.
func (r *HostedRun) ReserveID(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.callIDs[id] || View(r, func(run *state.Run) bool { return run.Gateway.Calls[id] != "" || run.Gateway.Marks[id] != "" })
	r.callIDs[id] = true
	return !taken
}

// ModelError is the error of a request that no model could answer.
type ModelError struct {
	Class  failure.Class
	Reason string
}

func (e *ModelError) Error() string { return "the model request failed: " + e.Reason }

// Ask has the executor get the answer of a turn, which the caller has locked. The place is
// that of the turn, if the turn is new. Annotate may add to an answer before it is committed.
func (q *Request) Ask(id string, place *event.Place, models func() []model.Model, annotate func(*event.Result)) error {
	// A repeat that has waited for a request that failed shares that failure.
	s := q.Step(id)
	if run := View(q.HostedRun, copyOf); s.GaveUp != "" && run.Stopped >= q.arrived {
		return &ModelError{s.Last().Class, run.Reason}
	}
	if err := q.heedTripwire(); err != nil {
		return err
	}
	if !s.Begun() {
		if err := q.judge(place.After); err != nil {
			return err
		}
		place.Keys = q.newKeyPrints()
	}
	if q.asked && q.Connection.Err() != nil {
		return ErrGone // Nobody is waiting, so another answer would only cost tokens.
	}
	if err := q.reopen(true, false); err != nil {
		return err
	}

	q.asked = true
	offered := &model.Request{Tools: make([]model.Tool, len(q.Tools))}
	for i, name := range q.Tools {
		offered.Tools[i].Name = name
	}
	prompt := step.Prompt{Request: func(state.Step) *model.Request { return offered }, Annotate: annotate, HostedWrite: hostedWrite(q.agent)}
	err := q.request(q.ctx, &step.Spec{ID: id, Place: place, Targets: q.x.ModelTargets(models(), prompt),
		Policy: decide.Policy{Retry: retryOf(q.agent.Retry, belaytype.Retry{}), Model: true}})
	if failed, ok := errors.AsType[*step.Failure](err); ok {
		_ = q.Halt(err) // The client is told of the model's failure, whatever the run has come to.
		return &ModelError{q.Step(id).Last().Class, failed.Reason}
	}
	return err
}

// judge fails the try if the turn rules allow no turn after this one.
func (q *Request) judge(id string) error {
	_, outcome := q.progressTo(id)
	t := q.Turn(id)
	stands := outcome.Verdict != "" && View(q.HostedRun, func(run *state.Run) bool {
		// If the run had already failed when the request came, the request begins the next try.
		beginsTry := run.Status == event.StatusFailed && t.Done() < run.Stopped && run.Stopped < q.arrived
		return turn.VerdictStands(t, run) && !beginsTry
	})
	if stands {
		return &step.Failure{Step: id, Reason: outcome.Verdict}
	}
	return nil
}

// progressTo judges the turns of an exchange up to and including one, and returns the counts
// and the outcome of that last turn.
func (r *HostedRun) progressTo(last string) (progress *turn.Progress, outcome turn.Outcome) {
	progress, rules := new(turn.Progress), r.rules()
	for id := r.Step(last).Exchange; id != ""; id = r.NextTurn(id) {
		t := r.Turn(id)
		t.Calls = slices.DeleteFunc(t.Calls, func(call state.Step) bool { return call.Result == nil })
		if outcome = progress.Judge(t, rules); id == last {
			break
		}
	}
	return progress, outcome
}

func (r *HostedRun) rules() turn.Rules {
	return turn.ClientRules(r.agent, func(name string) *belaytype.Tool {
		return cmp.Or(r.host.Declared[name], r.OwnTool(name), new(belaytype.Tool))
	})
}
