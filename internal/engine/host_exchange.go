package engine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/model"
)

// This file places a request in an exchange. An answer is replayed only to an equal request, and
// only if the exchange that has it is adrift: in trouble, or left by another start of the program.
// Any other request opens a new exchange, as it would get a new answer without Belay.

// Diverge says what happens when a run that has writes is given work that is not the same as before.
type Diverge string

// The choices. By default, only a write of a declared tool has to wait for a person.
const (
	// DivergeAsk has writes of undeclared tools wait too.
	DivergeAsk Diverge = "ask"
	// DivergeRefuse refuses every new exchange that offers a tool which has written in the run.
	DivergeRefuse Diverge = "refuse"
)

// waiting reports whether a client is waiting for an answer in an exchange. The caller holds placing.
func (r *ownership) waiting(run *state.Run, exchange string) bool {
	return run.Gateway.Unanswered[exchange] && slices.ContainsFunc(r.requests[exchange], func(q *Request) bool { return q.Connection.Err() == nil })
}

// inTrouble reports whether the last request of an exchange has gone without its answer, because of
// an error, a client that left, or a crash. Only the owner of a run serves its requests, so one that
// is not waiting here is waiting nowhere. The caller holds placing.
func (r *ownership) inTrouble(run *state.Run, exchange string) bool {
	return run.Gateway.Unanswered[exchange] && !r.waiting(run, exchange)
}

// adrift reports whether an exchange is in trouble or belongs to another start. The caller holds placing.
func (q *Request) adrift(run *state.Run, exchange string) bool {
	x := run.Gateway.Exchanges[exchange]
	return !x.Requested || x.Start != q.Start || q.inTrouble(run, exchange)
}

// Adrift reports whether an exchange is in trouble or belongs to another start.
func (q *Request) Adrift(exchange string) bool {
	q.placing.Lock()
	defer q.placing.Unlock()
	return View(q.HostedRun, func(run *state.Run) bool { return q.adrift(run, exchange) })
}

// join places the request in the exchange of a turn, which is new if it comes with its place. The
// caller holds placing.
func (q *Request) join(id string, place *event.Place) error {
	q.exchange = cmp.Or(q.Step(id).Exchange, id)
	q.requests[q.exchange] = append(q.requests[q.exchange], q)
	wrapped := View(q.HostedRun, func(run *state.Run) []string {
		return slices.DeleteFunc(slices.Clone(q.Wrapped), func(tool string) bool { return run.Gateway.Claimed[tool] })
	})
	return q.log.CommitSoon(&event.Event{Type: event.Requested, Step: id, Place: place,
		Request: &event.Request{Start: q.Start, Retry: q.Retry, Keys: q.newKeyPrints(), Wrapped: wrapped}})
}

// Done takes the request out of its exchange, which is then in trouble unless it has been served. It
// must be called before the client hears the outcome, so that the client's next request finds it so.
func (q *Request) Done() {
	q.tellSaved()
	q.placing.Lock()
	defer q.placing.Unlock()
	if q.requests[q.exchange] = slices.DeleteFunc(q.requests[q.exchange], func(other *Request) bool { return other == q }); len(q.requests[q.exchange]) == 0 {
		delete(q.requests, q.exchange)
	}
}

// continueFrom places the request in the exchange of the turn that it echoes, if that is the turn
// which the exchange served last, and no other client is waiting there.
func (q *Request) continueFrom(echo string) (bool, error) {
	q.placing.Lock()
	defer q.placing.Unlock()
	if echo == "" || View(q.HostedRun, func(run *state.Run) bool {
		exchange := run.Step(echo).Exchange
		return run.Gateway.Current[exchange] != echo || q.waiting(run, exchange)
	}) {
		return false, nil
	}
	return true, q.join(echo, nil)
}

// Place has a request that continues no exchange take one up that has had an equal request, or else
// open a new one. It returns the turn at which the request then stands. Prompts is the request's
// [event.Place.Prompts], by which it can equal a request of format 1.
func (q *Request) Place(at event.Place, prompts string) (string, error) {
	q.placing.Lock()
	defer q.placing.Unlock()
	q.prompts = prompts
	if id := q.takeUp(q.equalTurns(at)); id != "" {
		return id, q.join(id, nil)
	}
	for _, name := range q.Tools {
		if q.host.OnDiverge == DivergeRefuse && View(q.HostedRun, func(run *state.Run) bool { return run.Gateway.Wrote[name] }) {
			return "", refuse.Usagef("this request does not continue run %q, and offers the tool %s, which may have written in it; "+
				"send the prompt and tools as before, declare the tool a read if it is one, or use another run id", q.ID, name)
		}
	}
	if at.Prompt != "" {
		at.Note = q.noteOf(q.leftOvers())
	}
	at.Message = strings.Clone(mask.Cut(q.Masker().All(q.Prompt), event.MaxResult))
	id := q.newTurnID()
	return id, q.join(id, &at)
}

func (q *Request) offers(tool string) bool { return q.Unlisted || slices.Contains(q.Tools, tool) }

// newTurnID numbers a turn or a standalone step. The caller holds placing.
func (r *HostedRun) newTurnID() string {
	return strconv.Itoa(View(r, func(run *state.Run) int { return run.Gateway.Turns }) + 1)
}

// equalTurns returns the turns that have had an equal request and may be replayed, oldest first. If the
// start is known, it leaves out the exchanges that have served that start their final answer: a task
// that is sent again after that is new work.
func (q *Request) equalTurns(at event.Place) []state.Step {
	return View(q.HostedRun, func(run *state.Run) (turns []state.Step) {
		ids, reached := slices.Concat(run.Gateway.ByPrompts[q.prompts], run.Gateway.ByHistory[at.History]), run.Gateway.Reached[at.History]
		if reached != "" {
			ids = append(ids, reached)
		}
		for _, id := range ids {
			s := run.Step(id)
			equal := s.Place.Setup == at.Setup && (s.Place.History == at.History || id == reached) || s.Place.Setup == "" && s.Place.Tools == at.Tools
			if equal && mayReplay(s, at.Setup) && (q.Start == "" || q.adrift(run, s.Exchange) || run.Gateway.Current[s.Exchange] != "") {
				turns = append(turns, s)
			}
		}
		return turns
	})
}

// takeUp picks the turn whose exchange the request takes up, or "". The caller holds placing.
func (q *Request) takeUp(turns []state.Step) string {
	if len(turns) > 0 && q.Start == "" {
		return turns[len(turns)-1].ID // The run's id works as an idempotency key.
	}
	for _, s := range turns {
		if View(q.HostedRun, func(run *state.Run) bool { return q.adrift(run, s.Exchange) }) {
			return s.ID
		}
	}
	// If a write is out, the client may be retrying after a failure that Belay did not see. That does
	// not hold for a forced call: frameworks use one to get typed output, and never report a result.
	for _, s := range turns {
		last := View(q.HostedRun, func(run *state.Run) state.Turn { return run.Turn(run.Gateway.Current[s.Exchange]) })
		if !q.Forced && slices.ContainsFunc(last.Calls, func(call state.Step) bool {
			return call.Served > 0 && call.Result == nil && !call.Forced && q.toolOf(call).Effect.Writes()
		}) {
			return s.ID
		}
	}
	return ""
}

// mayReplay reports whether a turn can serve a request with this setup. A final answer cannot if it is
// empty, was cut off, or was asked for with another setup. A client that asks again wants a better one.
func mayReplay(turn state.Step, setup string) bool {
	if turn.Result == nil || turn.Result.Relayed == nil || turn.Withheld {
		return true
	}
	answer := turn.Result.Answer
	if len(model.Calls(answer.Parts)) > 0 {
		return true
	}
	whole := answer.Finish == model.Unfinished || answer.Finish != model.Truncated && strings.TrimSpace(model.Text(answer.Parts)) != ""
	return whole && (turn.Place.Setup == setup || turn.Place.Setup == "")
}
