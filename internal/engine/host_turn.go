package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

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
	// Tools names the tools that the request offers.
	Tools []string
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

// ClientResult is the result of a call, as a client's request reports it.
type ClientResult struct{ CallID, Text string }

// Admit records the results that the request reports. It then returns the error that keeps
// the run from answering, if there is one.
func (q *Request) Admit(results []ClientResult) error {
	if err := View(q.HostedRun, step.NotCancelled); err != nil {
		return err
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
	prompt := step.Prompt{Request: func(state.Step) *model.Request { return offered }, Annotate: annotate}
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

// Served is how far a turn's answer has come on its way to the client.
type Served struct {
	// Echoed is set if the request's own history holds the answer.
	Echoed bool
	// Streaming is set if the client has already been sent some of the answer's text.
	Streaming bool
	// Builtin marks the calls of a kind that the provider defines, which no tool's name offers.
	Builtin []bool
}

// Review decides which calls of a turn the client is to be served. It returns nil if there are
// none, because the answer is withheld or its calls have finished. The request then goes on to
// the next turn.
func (q *Request) Review(t state.Turn, served Served) (*event.Serving, error) {
	if withheld, err := q.withhold(t, served); withheld || err != nil {
		return nil, err
	}
	serving, err := q.choose(t, served.Echoed)
	switch err = cmp.Or(q.heedTripwire(), err); {
	case err != nil:
		return nil, err
	case len(serving.Calls) > 0:
		return serving, nil
	case !served.Echoed && !t.Answer.Hidden:
		err = q.log.Commit(&event.Event{Type: event.Forwarded, Step: t.Answer.ID})
	}
	return nil, err
}

// choose picks the calls of a turn to serve. A client that claims its calls is served
// them all, and gets their results by replay. Once one cannot be replayed, the client is
// served only those that are unfinished.
func (q *Request) choose(t state.Turn, echoed bool) (*event.Serving, error) {
	var errs []error
	for _, call := range t.Calls {
		if call.Result == nil && q.runsInClient(call) {
			errs = append(errs, q.presumeLost(call.ID))
		}
	}
	if err := firstStop(errs); err != nil {
		return nil, err
	}

	t = q.Turn(t.Answer.ID)
	replays := !echoed && !slices.ContainsFunc(t.Calls, func(call state.Step) bool { return call.Result != nil && !q.canReplay(call) })
	serving := new(event.Serving)
	for i, call := range t.Calls {
		if call.Result != nil && !replays {
			continue
		}
		serving.Calls = append(serving.Calls, i)
		if call.Result == nil && !q.comesBack(call) && q.clientTool(call, "").Effect.Writes() {
			serving.Exposed = append(serving.Exposed, i)
		}
	}
	return serving, nil
}

// canReplay reports whether a finished call can be served again without running again.
func (q *Request) canReplay(call state.Step) bool {
	if !slices.Contains(q.Tools, call.Tool) {
		return false
	}
	if !call.RanUnclaimed() {
		return call.Served > 0 && q.comesBack(call)
	}
	// A framework's handoff changes which agent speaks, and nothing else. A client
	// that skipped it would be left with the wrong tools.
	asked := q.Step(state.TurnOf(call.ID))
	next := q.Step(q.NextTurn(asked.ID)).Place
	arguments := strings.Join(strings.Fields(call.Arguments.Text), "")
	return strings.HasPrefix(call.Tool, handoffPrefix) && (arguments == "" || arguments == "{}") && next != nil && next.Tools != asked.Place.Tools
}

// HandOut commits that calls are going to the client, if it is still connected.
func (q *Request) HandOut(id string, serving *event.Serving) error {
	return q.log.CommitIf(func(run *state.Run) error {
		if q.Connection.Err() != nil {
			return ErrGone
		}
		return step.NotCancelled(run)
	}, &event.Event{Type: event.Served, Step: id, Serving: serving})
}
