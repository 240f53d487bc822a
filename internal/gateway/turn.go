package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

// turnRequest is one model request of a client, on its way through a run.
type turnRequest struct {
	*engine.Request
	g        *Gateway
	dialect  wire.Dialect
	req      *wire.Request
	to       destination
	header   http.Header
	rawQuery string
	// credentials are the keys among the headers and the query, dummies included.
	credentials []string
	out         *responder

	// echoes and opening are read only if the format's calls may lack ids.
	echoes  []*echo
	opening opening
	history *history
	// at describes the request at the turn that it has come to.
	at event.Place
	// passed lists the turns that it has been taken past on the way there.
	passed []string
}

// handleModels serves the providers' paths under a prefix.
func (g *Gateway) handleModels(prefix string) {
	for _, d := range []wire.Dialect{chat.Dialect, responses.Dialect, anthropic.Dialect} {
		// Clients disagree on whether a base URL ends in /v1.
		for _, version := range []string{"", "/v1", "/v1/v1"} {
			g.handle("POST "+prefix+version+d.Path(""), func(w http.ResponseWriter, r *http.Request, runID string) { g.relay(w, r, d, runID, nil) })
		}
	}
	for _, version := range append([]string{"v1"}, geminiVersions...) {
		g.handle(prefix+"/"+version+"/{rest...}", g.serveOther)
	}
	g.handleAzure(prefix)
	g.handleBesideGemini(prefix)
	// LiteLLM takes its base URL to end in the version.
	g.handle("POST "+prefix+"/models/{rest...}", func(w http.ResponseWriter, r *http.Request, runID string) {
		r.SetPathValue("rest", "models/"+r.PathValue("rest"))
		g.serveOther(w, r, runID)
	})
}

// relay serves a model request. The work goes on if the client leaves, so that its
// next request finds the answer.
func (g *Gateway) relay(w http.ResponseWriter, r *http.Request, d wire.Dialect, runID string, azure *azureRequest) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	var to destination
	req, err := wire.Parse(d, body)
	if err == nil {
		to, err = g.destinationOf(r, d, req, azure)
	}
	if err == nil && req.MayCall && runID != "" { // Only then is there a call to protect.
		err = req.Unjournaled
	}
	if err == nil && req.Unjournaled != nil && g.Agent.Limits.Cost > 0 {
		err = fmt.Errorf("limits.cost cannot be kept for a request that the journal cannot hold (%w)", req.Unjournaled)
	}
	if err == nil && req.Unjournaled != nil && to[0].translated {
		err = fmt.Errorf("the request cannot be translated (%w), and %w", req.Unjournaled, errNoModel(d))
	}
	if err != nil {
		code := "belay_refused"
		if errors.Is(err, anthropic.ErrThread) {
			code = anthropic.ThreadCode
		}
		writeError(w, d, http.StatusBadRequest, code, err.Error())
		return
	}

	if req.Unjournaled != nil {
		g.passUnjournaled(w, r, to[0], d, body)
		return
	}

	out := newResponder(r.Context(), d, req)
	t := &turnRequest{g: g, dialect: d, req: req, to: to, header: r.Header.Clone(), rawQuery: r.URL.RawQuery, credentials: credentials(r), out: out}
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				out.finish("", fmt.Errorf("panic: %v", cause))
			}
		}()
		run, err := g.host.Enter(r.Context(), runID)
		if err != nil {
			out.finish("", err)
			return
		}
		defer run.Leave()
		t.Request = &engine.Request{HostedRun: run, Start: g.startOf(t.header), Body: body, Keys: slices.DeleteFunc(slices.Clone(t.credentials), mask.IsDummy),
			Tools: req.Tools, Descriptions: req.Descriptions, Unlisted: req.Unlisted, Wrapped: namedWrapped(t.header, req), Forced: req.Forced,
			NoCalls: req.NoCalls, Models: len(to), Connection: out.ctx}
		if runID == "" {
			defer context.AfterFunc(out.ctx, run.Abandon)()
		}
		t.serve()
	}()
	out.write(w)
}

// destinationOf returns all the models that a request may go to.
func (g *Gateway) destinationOf(r *http.Request, d wire.Dialect, req *wire.Request, azure *azureRequest) (destination, error) {
	to, err := g.upstreams.choose(r, d, azure)
	if err != nil {
		return nil, err
	}
	deployment := deploymentIn(r.Header.Get(upstreamHeader))
	if azure != nil && azure.deployment != "" {
		// Requests that differ only in their deployment are not equal.
		deployment, req.Settings = azure.deployment, map[string]string{"deployment": azure.deployment}
	}
	req.Model = cmp.Or(req.Model, deployment)
	return g.upstreams.fallbacks.extend(to, d, cmp.Or(deployment, req.Model), req.Model).distinct(req.Model), nil
}

// namedWrapped returns the tools that the header Belay-Wrapped names, of those that a request offers.
func namedWrapped(header http.Header, req *wire.Request) (names []string) {
	for _, line := range header.Values("Belay-Wrapped") {
		for field := range strings.SplitSeq(line, ",") {
			name, _ := url.PathUnescape(strings.TrimSpace(field))
			if _, offered := req.Descriptions[name]; offered && name != "" {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (t *turnRequest) serve() {
	answer, final, err := t.answer()
	err = t.Halt(err)
	t.Done()
	if t.out.finish(answer, err); err == nil && final {
		t.Answered()
	}
}

// answer takes the request from its place to the first answer that its client should
// get, asking the model if the journal has none.
func (t *turnRequest) answer() (answer string, final bool, err error) {
	t.describeSetup()
	t.recognise()
	t.history = t.readHistory(t.expand())
	t.describe()
	id, echoed, err := t.place()
	if err != nil {
		return "", false, err
	}
	if note := t.Step(id).Place.Note; note != "" && !echoed && t.history.prompt != "" && t.Step(id).Place.After == "" {
		t.history.notes[t.history.lastPrompt] = note
	}
	for err == nil {
		if answer, final, err = t.visit(id, echoed); answer != "" || err != nil {
			break
		}
		t.out.withdraw()
		id, err = t.after(id, echoed)
		echoed = false
	}
	return answer, final, err
}

func isPlainAnswer(turn state.Turn) bool {
	return len(turn.Calls) == 0 && turn.Answer.Result.Relayed != nil
}

// visit returns the answer to serve at a turn, or none if the request goes on past it.
func (t *turnRequest) visit(id string, echoed bool) (answer string, final bool, err error) {
	defer t.Lock(id)()
	if t.Step(id).Result == nil {
		if err := t.ask(id); err != nil {
			return "", false, err
		}
	}
	turn := t.Turn(id)
	relayed := turn.Answer.Result.Relayed
	switch {
	case relayed == nil:
		return "", false, nil // There is no answer, and the next turn tells the model why.
	case isPlainAnswer(turn):
		if ok, err := t.ReviewFinal(turn); !ok {
			return "", false, err
		}
		if answer, err = t.servable(relayed); err == nil {
			err = t.Deliver(id)
		}
		return answer, true, err
	}

	served := engine.Served{Echoed: echoed, Streaming: t.out.position().Started}
	for _, call := range t.dialect.Calls(relayed.Body.Text) {
		served.Builtin = append(served.Builtin, call.Builtin)
	}
	for {
		serving, err := t.Review(t.Turn(id), served)
		if serving == nil {
			return "", false, err
		}
		if answer, err = t.withOnly(turn, serving); err != nil {
			return "", false, err
		}
		if ok, err := t.HandOut(turn, serving); ok || err != nil {
			return answer, false, err
		}
	}
}

func (t *turnRequest) servable(relayed *event.Relayed) (string, error) {
	if relayed.Format != t.dialect.Name() {
		return "", refusef("this point of run %q was answered in the format of %s; ask in that format, or use another run id", t.ID, relayed.Format)
	}
	body, err := t.Unseal(relayed.Body)
	if err != nil {
		return "", refusef("the recorded answer cannot be served: %v", err)
	}
	return body, nil
}

// withOnly returns an answer with only the calls that are to be served.
func (t *turnRequest) withOnly(turn state.Turn, serving *event.Serving) (string, error) {
	answer, err := t.servable(turn.Answer.Result.Relayed)
	if err != nil {
		return "", err
	}
	calls, served := t.dialect.Calls(answer), map[string]bool{}
	for _, i := range serving.Calls {
		if served[calls[i].ID] = true; !calls[i].Builtin && !t.req.Unlisted && !slices.Contains(t.req.Tools, calls[i].Name) {
			return "", refusef("step %s of run %q is an unfinished call of %s, which this request does not offer; offer it again, or use another run id",
				turn.Calls[i].ID, t.ID, calls[i].Name)
		}
	}
	if len(served) < len(calls) {
		answer = t.dialect.Only(answer, func(id string) bool { return served[id] })
	}
	return answer, nil
}

// ask has the engine get a turn's answer, by sending the client's own request.
func (t *turnRequest) ask(id string) error {
	var items []wire.Item
	attempt := &relayed{failures: t.Step(id).Attempts}
	err := t.Ask(id, &t.at, func() []model.Model {
		var edited bool
		items, edited = t.splice(id)
		return t.models(items, edited, attempt)
	}, func(result *event.Result) {
		result.Relayed = &event.Relayed{Format: t.dialect.Name(), Body: t.Seal(attempt.answer), Marks: attempt.marks}
		t.remember(result.Relayed, items)
	})
	if err == nil && attempt.warning != "" {
		return t.Warn(attempt.warning)
	}
	failed, ok := errors.AsType[*engine.ModelError](err)
	if !ok {
		return err
	}
	if failed.Reply == nil { // Otherwise this request is a repeat, and gets what the first one got.
		failed.Reply = t.errorFor(failed, attempt)
	}
	return failed.Reply.(error)
}
