package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/model"
)

// turnRequest is one model request of a client, on its way through a run.
type turnRequest struct {
	*run
	dialect wire.Dialect
	req     *wire.Request
	header  http.Header
	query   string
	out     *responder

	history history
	// at is what the request would put into a new turn's place, and opens is the
	// place of the turn that it has reserved last.
	at    event.Place
	opens *event.Place
	// exchange is the first turn of the request's own, and seen the log's length
	// when it arrived.
	exchange string
	seen     int
	// unsure is set once the request has gone past a turn that the client has not seen.
	unsure bool
}

// errGone means that the client is no longer there to be handed calls.
var errGone = errors.New("the client has gone")

// relay serves a model request. The work goes on if the client leaves, so that its
// next request finds the answer.
func (g *Gateway) relay(w http.ResponseWriter, r *http.Request, d wire.Dialect, runID string) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	req, err := wire.Parse(d, body)
	if err == nil {
		err = g.upstreams.check(d)
	}
	if err != nil {
		code := "belay_refused"
		if errors.Is(err, anthropic.ErrThread) {
			code = anthropic.ThreadCode
		}
		writeError(w, d, http.StatusBadRequest, code, err.Error())
		return
	}

	out := newResponder(r.Context(), d, req)
	t := &turnRequest{dialect: d, req: req, header: r.Header.Clone(), query: r.URL.RawQuery, out: out}
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				out.finish("", step.Panicked(cause))
			}
		}()
		var err error
		if t.run, err = g.enter(r.Context(), runID); err != nil {
			out.finish("", err)
			return
		}
		defer t.leave()
		if runID == "" {
			defer context.AfterFunc(out.ctx, func() { t.halt(errGone) })()
		}
		t.serve()
	}()
	out.write(w)
}

func (t *turnRequest) serve() {
	t.host.Executor().Masker.Add(slices.DeleteFunc(credentials(t.header), mask.IsDummy)...)
	answer, final, err := t.answer()
	t.out.finish(answer, t.host.Halt(err))
	if err == nil && final && t.id != "" && t.g.Program == "" {
		// Nothing else tells a gateway that a run is over. Another prompt reopens it.
		_ = t.log.CommitIf(func(run *state.Run) error {
			if run.Status != event.StatusRunning || len(run.Open()) > 0 || run.Relay.Tripped != "" {
				return errGone
			}
			return nil
		}, &event.Event{Type: event.Ended, Status: event.StatusSucceeded, Output: view(t.run, func(run *state.Run) string { return run.Relay.Output })})
	}
}

// answer takes the request from its place to the first answer that its client should
// get, asking the model if the journal has none.
func (t *turnRequest) answer() (answer string, final bool, err error) {
	if err := view(t.run, step.NotCancelled); err != nil {
		return "", false, err
	}
	t.seen = view(t.run, func(run *state.Run) int { return run.Length })
	expanded := t.expand()
	t.history = t.readHistory(t.req.Items, t.req.Previous)
	t.history.edited = t.history.edited || expanded
	err = t.collect()
	if err := cmp.Or(t.heedTripwire(), err); err != nil {
		return "", false, err
	}
	if err := t.reviewPause(); err != nil {
		return "", false, err
	}
	id, echoed, err := t.place()
	if err != nil {
		return "", false, err
	}
	t.exchange = cmp.Or(t.log.Step(id).Exchange, id)
	for {
		if answer, final, err = t.visit(id, echoed); answer != "" || err != nil {
			return answer, final, err
		}
		t.unsure = t.unsure || !echoed && !isPlainAnswer(t.log.Turn(id))
		id, echoed = t.after(id), false
	}
}

func isPlainAnswer(turn state.Turn) bool { return len(turn.Calls) == 0 && !turn.Answer.Failed() }

// visit returns the answer to serve at a turn, or none if the request goes on past it.
func (t *turnRequest) visit(id string, echoed bool) (answer string, final bool, err error) {
	defer t.lock(id)()
	if t.log.Step(id).Result == nil {
		if err := t.ask(id); err != nil {
			return "", false, err
		}
	}
	turn := t.log.Turn(id)
	if turn.Answer.Failed() {
		return "", false, t.countCorrections(turn)
	}
	relayed := turn.Answer.Result.Relayed
	if isPlainAnswer(turn) {
		// A request that ends with this answer, or with more words of the user's, asks
		// the model to go on.
		if t.at.Tail != "" && t.at.Tail != turn.Answer.Place.Tail && (!t.unsure || endsInAnswer(t.history.last().rest)) {
			return "", false, nil
		}
		answer, err = t.servable(relayed)
		return answer, true, err
	}

	if withheld, err := t.withhold(turn); withheld || err != nil {
		return "", false, err
	}
	serving, err := t.choose(turn, echoed)
	switch err = cmp.Or(t.heedTripwire(), err); {
	case err != nil:
		return "", false, err
	case len(serving.Calls) > 0:
		answer, err = t.handOut(turn, serving)
		return answer, false, err
	case !echoed && !turn.Answer.Hidden:
		t.out.withdraw()
		err = t.log.Commit(&event.Event{Type: event.Forwarded, Step: id})
	}
	return "", false, err
}

func (t *turnRequest) servable(relayed *event.Relayed) (string, error) {
	if relayed.Format != t.dialect.Name() {
		return "", refusef("this point of run %q was answered in the format of %s; ask in that format, or use another run id", t.id, relayed.Format)
	}
	body, err := t.host.Executor().Unseal(relayed.Body)
	if err != nil {
		return "", refusef("the recorded answer cannot be served: %v", err)
	}
	return body, nil
}

// choose picks the calls of a turn to serve. A client that claims its calls is served
// them all, and gets their results by replay. Once one cannot be replayed, it is
// served only those that are unfinished.
func (t *turnRequest) choose(turn state.Turn, echoed bool) (*event.Serving, error) {
	var errs []error
	for _, call := range turn.Calls {
		if call.Result == nil && t.runsInClient(call) {
			errs = append(errs, t.inClient(call, "", &step.Client{}))
		}
	}
	if err := firstOf(errs); err != nil {
		return nil, err
	}

	turn = t.log.Turn(turn.Answer.ID)
	replays := !echoed && !slices.ContainsFunc(turn.Calls, func(call state.Step) bool { return call.Result != nil && !t.canReplay(call) })
	serving := new(event.Serving)
	for i, call := range turn.Calls {
		if call.Result != nil && !replays {
			continue
		}
		serving.Calls = append(serving.Calls, i)
		if call.Result == nil && !t.comesBack(call) && writes(t.policyOf(call, "")) {
			serving.Exposed = append(serving.Exposed, i)
		}
	}
	return serving, nil
}

// runsInClient reports whether an unfinished call is for the client to make, claimed
// or not, rather than for the gateway.
func (r *run) runsInClient(call state.Step) bool {
	return call.Claimed() || call.RanUnclaimed() || !routed(call) && (call.Exposed || !r.comesBack(call) || r.ownTool(call.Tool) == nil)
}

// canReplay reports whether a finished call can be served again without running again.
func (t *turnRequest) canReplay(call state.Step) bool {
	if !slices.Contains(t.req.Tools, call.Tool) {
		return false
	}
	if !call.RanUnclaimed() {
		return call.Served > 0 && t.comesBack(call)
	}
	// A framework's handoff changes which agent speaks, and nothing else. A client
	// that skipped it would be left with the wrong tools.
	turn := t.log.Step(state.TurnOf(call.ID))
	next := t.log.Step(t.next(turn.ID)).Place
	arguments := strings.Join(strings.Fields(call.Arguments.Text), "")
	return strings.HasPrefix(call.Tool, "transfer_to_") && (arguments == "" || arguments == "{}") && next != nil && next.Tools != turn.Place.Tools
}

// handOut commits that calls are going to a client that is still connected.
func (t *turnRequest) handOut(turn state.Turn, serving *event.Serving) (string, error) {
	answer, err := t.servable(turn.Answer.Result.Relayed)
	if err != nil {
		return "", err
	}
	calls, served := t.dialect.Calls(answer), map[string]bool{}
	for _, i := range serving.Calls {
		if served[calls[i].ID] = true; !calls[i].Builtin && !slices.Contains(t.req.Tools, calls[i].Name) {
			return "", refusef("step %s of run %q is an unfinished call of %s, which this request does not offer; offer it again, or use another run id",
				turn.Calls[i].ID, t.id, calls[i].Name)
		}
	}
	if len(served) < len(calls) {
		answer = t.dialect.Only(answer, func(id string) bool { return served[id] })
	}
	err = t.log.CommitIf(func(run *state.Run) error {
		if t.out.ctx.Err() != nil {
			return errGone
		}
		return step.NotCancelled(run)
	}, &event.Event{Type: event.Served, Step: turn.Answer.ID, Serving: serving})
	return answer, err
}

// firstOf returns the first error that stops a request.
func firstOf(errs []error) error {
	for _, err := range errs {
		if err != nil && !errors.Is(err, step.ErrReady) {
			return err
		}
	}
	return nil
}

// ask has the executor get a turn's answer.
func (t *turnRequest) ask(id string) error {
	// A repeat that has waited for a request that failed shares its failure.
	if t.log.Step(id).GaveUp != "" && view(t.run, func(run *state.Run) bool { return run.Stopped >= t.seen }) {
		return t.failureOf(id, "", view(t.run, func(run *state.Run) string { return run.Reason }))
	}
	if err := t.heedTripwire(); err != nil {
		return err
	}
	if err := t.host.Retry(false); err != nil {
		return err
	}
	items, edited := t.splice(id)
	attempt := &relayed{failures: t.log.Step(id).Attempts}
	request := &model.Request{Tools: make([]model.Tool, len(t.req.Tools))}
	for i, name := range t.req.Tools {
		request.Tools[i].Name = name
	}
	x := t.host.Executor()
	targets := x.ModelTargets(t.models(items, edited, attempt), step.Prompt{
		Request: func(state.Step) *model.Request { return request },
		Annotate: func(result *event.Result) {
			result.Relayed = &event.Relayed{Format: t.dialect.Name(), Body: x.Masker.Seal(attempt.answer, x.Nonce), Marks: attempt.marks}
			t.remember(result.Relayed, items)
		},
	})
	err := t.host.Ask(t.ctx, &step.Spec{ID: id, Place: t.opens, Targets: targets})
	if failure, ok := errors.AsType[*step.Failure](err); ok {
		_ = t.host.Halt(err)
		return t.failureOf(id, attempt.code, failure.Reason)
	}
	return err
}

// failureOf reports a model's failure under the code that clients know it by.
func (t *turnRequest) failureOf(id, providers, reason string) error {
	codes := map[failure.Class]string{failure.ContextOverflow: "context_length_exceeded", failure.Refused: "content_filter",
		failure.Quota: "insufficient_quota", failure.Auth: "invalid_api_key"}
	return &refusal{code: cmp.Or(providers, codes[t.log.Step(id).Last().Class], "belay_failed"), message: fmt.Sprint("the model request failed: ", reason)}
}
