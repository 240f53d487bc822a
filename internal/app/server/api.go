package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/app/advice"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/journal"
)

// DefaultConcurrency is how many runs are worked on at once, unless
// [APIConfig.Concurrency] says otherwise.
const DefaultConcurrency = 256

// APIConfig configures an [API].
type APIConfig struct {
	Runtime *belay.Runtime
	// Store is the runtime's.
	Store journal.Store
	// Agent is the one whose runs are started and continued. If it has no models,
	// runs can only be looked at and settled.
	Agent *belay.Agent
	// State is the first state of each run.
	State       any
	Concurrency int
	// PlanGatewayUndo plans the undoing of one of the agent's gateway runs. It is nil if no gateway is served.
	PlanGatewayUndo func(ctx context.Context, runID, from string) ([]belay.PlannedUndo, error)
	// Secrets masks errors, and may be nil.
	Secrets *mask.Masker
	// Log is told why runs in the background cannot be continued, and may be nil.
	Log func(line string)
}

// API serves the paths under /api/, and works on its agent's runs in the background.
type API struct {
	APIConfig
	mux    *http.ServeMux
	runner *runner

	glances *lru.Cache[revision, *belay.Timeline]
	summed  *lru.Cache[window, keptStats]
	summing chan struct{}
}

// NewAPI returns an API that has begun to continue the runs that are due. Close it.
func NewAPI(config APIConfig) *API {
	config.Concurrency, config.Secrets = cmp.Or(config.Concurrency, DefaultConcurrency), cmp.Or(config.Secrets, new(mask.Masker))
	draftsOf(config.Runtime).Keep()
	a := &API{APIConfig: config, runner: newRunner(config), summing: make(chan struct{}, 1)}
	a.glances, _ = lru.New[revision, *belay.Timeline](glancedRuns)
	a.summed, _ = lru.New[window, keptStats](statsKept)
	a.mux = a.newMux(a.routes())
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	a.mux.ServeHTTP(w, r)
}

// Close interrupts the runs in the background, waits for their writes in flight,
// and ends the streams of events. The next API on the store continues those runs.
func (a *API) Close() { a.runner.close() }

func (a *API) fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch refused, ok := errors.AsType[*refusal](err); {
	case ok:
		status = refused.status
	case errors.Is(err, belay.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, belay.ErrUsage), errors.Is(err, belay.ErrBusy):
		// The request itself has been checked, so it is the run that does not fit.
		status = http.StatusConflict
	case errors.Is(err, journal.ErrUnavailable):
		status = http.StatusServiceUnavailable
	}
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, status, a.describe(err))
}

func (a *API) describe(err error) (body errorBody) {
	body.Error.Message = mask.Cut(a.Secrets.Known(err.Error()), event.MaxError)
	return body
}

// checkID checks an id unless it was left out.
func checkID(what string, id *string) error {
	if id != nil && refuse.BadID(what, *id) != nil {
		return badRequestf("%s must be 1 to %d bytes of printable text", what, refuse.MaxID)
	}
	return nil
}

func (a *API) start(w http.ResponseWriter, r *http.Request) error {
	in := belay.Input{State: a.State}
	var runID, session, scope *string
	err := fields{"prompt": &in.Prompt, "run_id": &runID, "session": &session, "scope": &scope, "metadata": &in.Metadata}.read(w, r)
	in.Scope = cmp.Or(access.From(r.Context()).Scope, *cmp.Or(scope, new("")))
	badMetadata := engine.ValidateScope("", in.Metadata)
	switch err = cmp.Or(err, checkID("run_id", runID), checkID("session", session), checkID("scope", scope)); {
	case err != nil:
		return err
	case badMetadata != nil:
		return badRequestf("%v", badMetadata)
	case len(in.Prompt) > engine.MaxPrompt:
		return refusef(http.StatusRequestEntityTooLarge, "the prompt has %d bytes; the limit is %d MiB", len(in.Prompt), engine.MaxPrompt>>20)
	case runID == nil && strings.TrimSpace(in.Prompt) == "":
		return badRequestf("give a prompt, or the run_id of a run to continue")
	case len(a.Agent.Models) == 0:
		return refusef(http.StatusConflict, "this server starts no runs, since its configuration has no models")
	}
	in.RunID, in.Session = *cmp.Or(runID, new(NewRunID())), *cmp.Or(session, new(""))
	if err := a.checkNewID(r.Context(), in.RunID); err != nil {
		return err
	}
	result, err := a.runner.start(tracecontext.FromHeader(r.Context(), r.Header), in)
	if err == nil {
		writeStarted(w, result)
	}
	return err
}

// NewRunID names a run that was given no id.
func NewRunID() string { return "run-" + strings.ToLower(rand.Text()[:16]) }

// writeStarted answers a request that may have given a run work to do in the background.
func writeStarted(w http.ResponseWriter, result *belay.Result) {
	status := http.StatusOK
	if result.Status == belay.StatusRunning {
		status = http.StatusAccepted
	}
	w.Header().Set("Location", "/api/runs/"+url.PathEscape(result.RunID))
	writeJSON(w, status, result)
}

func (a *API) get(w http.ResponseWriter, r *http.Request) error {
	timeline, err := a.Runtime.Show(r.Context(), r.PathValue("id"))
	if err == nil {
		writeJSON(w, http.StatusOK, advice.Shown{Timeline: timeline, Next: a.nextOf(r.Context(), timeline)})
	}
	return err
}

func (a *API) writeResult(w http.ResponseWriter, r *http.Request) error {
	timeline, err := a.Runtime.Show(r.Context(), r.PathValue("id"))
	if err == nil {
		writeJSON(w, http.StatusOK, timeline.Result)
	}
	return err
}
