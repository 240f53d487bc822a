package engine

import (
	"cmp"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
)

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
	if err := q.guard(t); err != nil {
		return nil, cmp.Or(q.heedTripwire(), err)
	}
	serving, err := q.choose(q.Turn(t.Answer.ID), served)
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

// choose picks the calls of a turn to serve. If every finished call is an MCP or wrapped call, all are
// served, since the client will claim the finished ones and get their recorded results. Otherwise a
// finished call would run again, so only the unfinished ones are served.
func (q *Request) choose(t state.Turn, served Served) (*event.Serving, error) {
	var errs []error
	// Of several calls that may succeed only once between them, only the first goes out. The others
	// wait for the next request, and then get its result.
	taken, waiting := map[string]bool{}, map[string]bool{}
	for _, call := range t.Calls {
		if call.Result != nil {
			continue
		}
		inClient, once := q.runsInClient(call) || call.Edited && !q.comesBack(call), ""
		if c := q.onceByCall(call); c != nil && inClient {
			once = q.reservationLog(c).Name
		} else if q.toolOf(call).OnRepeat == belaytype.RepeatNever {
			once = state.SignatureOf(call)
		}
		if waiting[call.ID] = taken[once]; inClient && !waiting[call.ID] && q.behind[call.ID] == "" {
			errs = append(errs, q.presumeLost(call.ID))
		}
		if once != "" && q.Step(call.ID).Result == nil {
			taken[once] = true
		}
	}
	if err := firstStop(errs); err != nil {
		return nil, err
	}

	t = q.Turn(t.Answer.ID)
	replays := !served.Echoed && !slices.ContainsFunc(t.Calls, func(call state.Step) bool { return call.Result != nil && !q.canReplay(call, served.Streaming) })
	serving := &event.Serving{Behind: map[int]string{}}
	for i, call := range t.Calls {
		if call.Result != nil && !replays || waiting[call.ID] {
			continue
		}
		if serving.Calls = append(serving.Calls, i); call.Result != nil {
			continue
		}
		serving.Declared = serving.Declared || q.declared(call.Tool) && q.toolOf(call).Effect.Writes()
		if q.expected(call.Tool, q.Descriptions[call.Tool]) {
			serving.Expected = append(serving.Expected, i)
		}
		if write := q.behind[call.ID]; write != "" {
			serving.Behind[i] = write
		}
		if q.steers(call) {
			serving.Steering = append(serving.Steering, i)
		} else if !q.comesBack(call) && q.clientTool(call).Effect.Writes() {
			serving.Exposed = append(serving.Exposed, i)
			if (q.Forced || looksLikeOutput(call)) && !q.declared(call.Tool) {
				serving.Forced = append(serving.Forced, i)
			}
		}
	}
	return serving, nil
}

// onceByCall returns a call in the client with its arguments, or nil if its tool has no once_by.
func (r *HostedRun) onceByCall(call state.Step) *turn.Call {
	if tool := r.clientTool(call); len(tool.OnceBy) > 0 {
		return turn.NewCall(call, tool, r.x.Unseal)
	}
	return nil
}

// canReplay reports whether a finished call can be served again without running again.
func (q *Request) canReplay(call state.Step, streaming bool) bool {
	if !q.offers(call.Tool) {
		return false
	}
	if !call.RanUnclaimed() {
		return (call.Served > 0 || streaming && call.Result.Outcome == event.Skipped) && q.comesBack(call)
	}
	// A client that skipped a handoff would be left with the wrong tools. One that was not known when
	// it was served shows by what has followed it.
	asked := q.Step(state.TurnOf(call.ID))
	next := q.Step(q.NextTurn(asked.ID)).Place
	return call.Steering || looksLikeHandoff(call) && next != nil && next.Tools != asked.Place.Tools
}

// HandOut commits that calls of a turn are going to the client, if it is still connected. It
// reports false if another run has taken a once_by value since [Request.Review], which must then
// be asked again.
func (q *Request) HandOut(t state.Turn, serving *event.Serving) (ok bool, err error) {
	var once []*turn.Call
	for _, i := range serving.Exposed {
		if c := q.onceByCall(t.Calls[i]); c != nil {
			once = append(once, c)
		}
	}
	release, reserved, err := q.holdReservations(q.ctx, once)
	defer release()
	if !reserved {
		return false, err
	}
	began := q.log.Now()
	err = q.log.CommitIf(func(run *state.Run) error {
		if q.Connection.Err() != nil {
			return ErrGone
		}
		return step.NotCancelled(run)
	}, &event.Event{Type: event.Served, Step: t.Answer.ID, Serving: serving})
	if err == nil {
		err = q.log.StillOwned(q.ctx, began)
	}
	return err == nil, err
}

// Deliver records that a final answer is going to the client, if it is still connected.
func (q *Request) Deliver(id string) error {
	if q.Connection.Err() != nil {
		return ErrGone
	}
	return q.log.CommitSoon(&event.Event{Type: event.Served, Step: id, Serving: new(event.Serving)})
}
