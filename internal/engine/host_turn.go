package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/model"
)

// Request is one model request of a client, as the engine sees it. The gateway reads its history,
// has it placed in an exchange, and takes it from turn to turn until one has something to serve.
type Request struct {
	*HostedRun
	// Start names the life of the program that sent the request, or is empty if that is unknown.
	Start string
	// Body is the request as the client sent it, and Keys are the API keys that came with it.
	Body string
	Keys []string
	// Tools names the tools that the request offers, and Descriptions describes them by name.
	// Unlisted is set if it may offer others too.
	Tools        []string
	Descriptions map[string]string
	Unlisted     bool
	// Wrapped names those of them that the client says will claim their calls.
	Wrapped []string
	// Forced is set if the request's tool choice forces the model to make a call, and NoCalls if it forbids one.
	Forced, NoCalls bool
	// Models is how many models may be asked.
	Models int
	// Connection ends when the client can no longer be given an answer.
	Connection context.Context

	// Shown holds the turns in the history that the model is to see, and Recent lists those that
	// follow the last message of the user.
	Shown  map[string]bool
	Recent []string
	// Prompt is the text of the user's messages that the request ends with.
	Prompt string
	// Retry is set if the history held its prompt a second time, after an unfinished answer.
	Retry bool
	// SkippedTurn is set once the request has been taken past a turn that its client never
	// received. The model may then have lost track of a write, so repeats are checked strictly.
	SkippedTurn bool

	// exchange is the first turn of the exchange that the request has been placed in.
	exchange string
	// prompts is what format 1 would know it by, if it opens an exchange: see [Request.Place].
	prompts string
	// arrived is the length of the run's log when the request came.
	arrived int
	// behind holds the [event.Serving.Behind] of the calls that it is about to be served, by their steps.
	behind map[string]string
	// asked is set once the model has been asked on behalf of this request.
	asked bool
}

// Admit records the results that the request reports, and returns the error that keeps the run from
// answering, if there is one. Echo is the last turn with calls that the request holds after its last
// user message, if any. Admit reports whether the request continues that turn's exchange.
func (q *Request) Admit(echo string, results []ClientResult) (continues bool, err error) {
	q.learnKeys()
	if cancelled := cmp.Or(q.Forward(), View(q.HostedRun, step.NotCancelled)); cancelled != nil {
		// Nothing may start any more, but a write that was handed out has run, and its result
		// spares a person the search. If that cannot be recorded, the write stays pending.
		_ = q.collect(slices.DeleteFunc(results, func(result ClientResult) bool {
			call := q.CallByID(result.CallID)
			return !call.Exposed && !call.RanUnclaimed()
		}))
		return false, cancelled
	}
	q.arrived = View(q.HostedRun, func(run *state.Run) int { return run.Length })
	if continues, err = q.continueFrom(echo); err != nil {
		return false, err
	}
	err = q.collect(results)
	if err := cmp.Or(q.heedTripwire(), err); err != nil {
		return false, err
	}
	return continues, q.reviewPause()
}

// Pass notes that the request goes on past a turn that its client's history lacks.
func (q *Request) Pass(id string) {
	q.Shown[id], q.Recent, q.SkippedTurn = true, append(q.Recent, id), true
}

// TurnAfter returns the turn that follows the one named in a place. If there is none, or only one whose
// answer is not for this request, it begins a new one there.
func (q *Request) TurnAfter(place *event.Place) (string, error) {
	q.placing.Lock()
	defer q.placing.Unlock()
	if next := q.NextTurn(place.After); next != "" && mayReplay(q.Step(next), place.Setup) && !q.isAnothers(q.Turn(next), place.Setup) {
		if q.SkippedTurn || q.Step(next).Place.History == place.History {
			return next, nil
		}
		return next, q.log.CommitSoon(&event.Event{Type: event.Requested, Step: next, Request: &event.Request{Start: q.Start, History: place.History}})
	}
	var err error
	if place.Note, err = q.judge(place.After); err != nil {
		return "", err
	}
	q.noteAfter(place)
	if q.asked && q.Connection.Err() != nil {
		return "", ErrGone // Nobody is waiting, so another answer would only cost tokens.
	}
	id := q.newTurnID()
	return id, q.log.CommitSoon(&event.Event{Type: event.Requested, Step: id, Place: place, Request: &event.Request{Start: q.Start}})
}

// isAnothers reports whether a turn was asked for with another setup, by a client that left before the
// answer. That may have been another agent, or the model that the client has now fallen back from. If
// anything has come of the turn, it must be followed all the same. The caller holds placing.
func (q *Request) isAnothers(t state.Turn, setup string) bool {
	switch turn := t.Answer; {
	case turn.Place.Setup == setup || turn.Place.Setup == "" || turn.Served > 0 || turn.Hidden || turn.MayHaveRun():
		return false
	case turn.Result == nil: // Unless the model is still at work on it, the turn can be asked for anew.
		return len(q.requests[q.exchange]) > 1
	}
	return len(t.Calls) > 0 && !slices.ContainsFunc(t.Calls, q.hasBegun)
}

// ReserveID reports whether the id of a call or an item is new to the run, and takes it.
func (r *HostedRun) ReserveID(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.callIDs[state.BareID(id)] || View(r, func(run *state.Run) bool { return run.Gateway.Call(id) != "" || run.Gateway.Marks[id] != "" })
	r.callIDs[state.BareID(id)] = true
	return !taken
}

// ModelError is the error of a request that no model could answer.
type ModelError struct {
	Class  failure.Class
	Reason string
	// Retried is set if one of the failures was of a kind that Belay retries.
	Retried bool
	// Reply is for the gateway to fill in, while it has the turn locked. The repeats that share this
	// failure get the same value.
	Reply any
}

func (e *ModelError) Error() string { return "the model request failed: " + e.Reason }

// Ask has the executor get the answer of a turn, which the caller has locked. At describes
// the request at that turn. Annotate may add to an answer before it is committed.
func (q *Request) Ask(id string, at *event.Place, models func() []model.Model, annotate func(*event.Result)) error {
	// A repeat that has waited for a request that failed shares that failure.
	s := q.Step(id)
	if failed, ok := q.failures.Load(id); ok && s.GaveUp != "" && View(q.HostedRun, (*state.Run).Copy).Stopped >= q.arrived {
		return failed.(*ModelError)
	}
	if err := q.heedTripwire(); err != nil {
		return err
	}
	// The answer will be to this request, which may differ from one that has failed here before.
	if s.Place.Setup != at.Setup || s.Place.History != at.History {
		place := *s.Place
		place.History, place.Setup, place.Tools = at.History, at.Setup, at.Tools
		if err := q.log.CommitSoon(&event.Event{Type: event.Requested, Step: id, Place: &place, Request: &event.Request{Start: q.Start}}); err != nil {
			return err
		}
	}
	if err := q.reopen(true, true); err != nil {
		return err
	}

	if err := q.vetPrompt(s); err != nil {
		return err
	}
	q.asked = true
	offered := &model.Request{Tools: make([]model.Tool, len(q.Tools))}
	for i, name := range q.Tools {
		offered.Tools[i].Name = name
	}
	prompt := step.Prompt{Request: func(state.Step) *model.Request { return offered }, Annotate: annotate, HostedWrite: hostedWrite(q.agent),
		Patient: !q.host.Extras.NonAnswers}
	policy := decide.Policy{Retry: retryOf(q.agent.Retry, belaytype.Retry{}), Model: true, Relayed: true}
	err := q.request(q.ctx, &step.Spec{ID: id, Targets: q.x.ModelTargets(models(), prompt), Policy: policy, Demoted: q.demoted(id)})
	stop, ok := errors.AsType[*step.Failure](err)
	if !ok {
		return err
	}
	s = q.Step(id)
	failed := &ModelError{Class: s.Last().Class, Reason: stop.Reason}
	for _, tally := range s.Round {
		passing := tally.Class == failure.Transient || tally.Class == failure.RateLimited
		failed.Retried = failed.Retried || passing && tally.RetryAfter.Duration() <= policy.MaxWait
	}
	q.failures.Store(id, failed)
	_ = q.Halt(err) // The client is told of the model's failure, whatever the run has come to.
	return failed
}

// Warn adds to the run's warnings, unless they have that one already.
func (r *HostedRun) Warn(text string) error { return r.warn(text) }
