package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/journal"
)

// DefaultMaxRuns is how many runs are worked on at once, unless
// [APIConfig.MaxRuns] says otherwise.
const DefaultMaxRuns = 256

const (
	maxID     = 200
	maxPrompt = 4 << 20
)

// APIConfig configures an [API].
type APIConfig struct {
	Runtime *belay.Runtime
	// Store is the runtime's.
	Store journal.Store
	// Agent is the one whose runs are started and continued. If it has no models,
	// runs can only be looked at and settled.
	Agent *belay.Agent
	// State is the first state of each run.
	State   any
	MaxRuns int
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

	waiting *lru.Cache[revision, []inboxItem]
	summed  *lru.Cache[window, keptStats]
	summing chan struct{}
}

// NewAPI returns an API that has begun to continue the runs that are due. Close it.
func NewAPI(config APIConfig) *API {
	config.MaxRuns, config.Secrets = cmp.Or(config.MaxRuns, DefaultMaxRuns), cmp.Or(config.Secrets, new(mask.Masker))
	a := &API{APIConfig: config, mux: http.NewServeMux(), runner: newRunner(config), summing: make(chan struct{}, 1)}
	a.waiting, _ = lru.New[revision, []inboxItem](inboxRuns)
	a.summed, _ = lru.New[window, keptStats](statsKept)
	a.handle("/api/runs", methods{http.MethodGet: a.list, http.MethodPost: a.start})
	a.handleRun("", http.MethodGet, a.get)
	a.handleRun("/events", http.MethodGet, a.events)
	a.handleRun("/resolve", http.MethodPost, a.resolve)
	a.handleRun("/approve", http.MethodPost, a.approve)
	a.handleRun("/deny", http.MethodPost, a.deny)
	a.handleRun("/cancel", http.MethodPost, a.cancel)
	a.handle("/api/inbox", methods{http.MethodGet: a.inbox})
	a.handle("/api/health", methods{http.MethodGet: a.health})
	a.handle("/api/stats", methods{http.MethodGet: a.stats})
	a.handle("/api/server", methods{http.MethodGet: a.server})
	a.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		a.fail(w, refusef(http.StatusNotFound, "there is no such path; the API starts at /api/runs, and a run's id must be escaped"))
	})
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	a.mux.ServeHTTP(w, r)
}

// Close interrupts the runs in the background, waits for their writes in flight,
// and ends the streams of events. The next API on the store continues those runs.
func (a *API) Close() { a.runner.close() }

type handler func(http.ResponseWriter, *http.Request) error

type methods map[string]handler

func (a *API) handle(path string, by methods) {
	allowed := strings.Join(slices.Sorted(maps.Keys(by)), ", ")
	a.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		if serve := by[r.Method]; serve == nil {
			w.Header().Set("Allow", allowed)
			a.fail(w, refusef(http.StatusMethodNotAllowed, "this path takes %s", allowed))
		} else if err := serve(w, r.WithContext(belay.WithSource(r.Context(), sourceOf(r)))); err != nil {
			a.fail(w, err)
		}
	})
}

// handleRun serves a request about one run, whose id is in the path or in the query.
// No path can hold the id "..", since browsers and proxies resolve it.
func (a *API) handleRun(action, method string, serve handler) {
	by := methods{method: func(w http.ResponseWriter, r *http.Request) error {
		if err := takeRunID(r); err != nil {
			return err
		}
		return serve(w, r)
	}}
	a.handle("/api/runs/{id}"+action, by)
	a.handle("/api/run"+action, by)
}

// sourceOf names who sent a request, for the journal. A browser gives an Origin with
// each POST, and the guard lets only the inspector's through.
func sourceOf(r *http.Request) string {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	if r.Header.Get("Origin") != "" {
		return "inspector " + address
	}
	return "api " + address
}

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
	if id != nil && (*id == "" || len(*id) > maxID || !utf8.ValidString(*id) || strings.ContainsFunc(*id, unicode.IsControl)) {
		return badRequestf("%s must be 1 to %d bytes of printable text", what, maxID)
	}
	return nil
}

func (a *API) start(w http.ResponseWriter, r *http.Request) error {
	in := belay.Input{State: a.State}
	var runID, session *string
	err := fields{"prompt": &in.Prompt, "run_id": &runID, "session": &session}.read(w, r)
	switch err = cmp.Or(err, checkID("run_id", runID), checkID("session", session)); {
	case err != nil:
		return err
	case len(in.Prompt) > maxPrompt:
		return refusef(http.StatusRequestEntityTooLarge, "the prompt has %d bytes; the limit is %d MiB", len(in.Prompt), maxPrompt>>20)
	case runID == nil && strings.TrimSpace(in.Prompt) == "":
		return badRequestf("give a prompt, or the run_id of a run to continue")
	case len(a.Agent.Models) == 0:
		return refusef(http.StatusConflict, "this server starts no runs, since its configuration has no models")
	}
	in.RunID, in.Session = *cmp.Or(runID, new("run-"+strings.ToLower(rand.Text()[:16]))), *cmp.Or(session, new(""))
	result, err := a.runner.start(tracecontext.FromHeader(r.Context(), r.Header), in)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if result.Status == belay.StatusRunning {
		status = http.StatusAccepted
	}
	w.Header().Set("Location", "/api/runs/"+url.PathEscape(in.RunID))
	writeJSON(w, status, result)
	return nil
}

func (a *API) get(w http.ResponseWriter, r *http.Request) error {
	timeline, err := a.Runtime.Show(r.Context(), r.PathValue("id"))
	if err == nil {
		writeJSON(w, http.StatusOK, timeline)
	}
	return err
}

type page struct {
	Runs []belay.RunSummary `json:"runs"`
	// Next is the cursor of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

func (a *API) list(w http.ResponseWriter, r *http.Request) error {
	query, err := readListing(r)
	if err != nil {
		return err
	}
	size := query.Limit
	query.Limit++
	heads, err := a.Store.List(r.Context(), query)
	if err != nil {
		return err
	}
	p := page{Runs: []belay.RunSummary{}}
	if len(heads) > size {
		heads, p.Next = heads[:size], cursorAfter(heads[size-1])
	}
	for _, h := range heads {
		p.Runs = append(p.Runs, belay.RunSummary{
			RunID: h.Log.Name, Agent: h.Label, Status: belay.Status(h.Status), Created: h.Created.UTC(), Updated: h.Updated.UTC(), Wake: h.Wake.UTC()})
	}
	writeJSON(w, http.StatusOK, p)
	return nil
}

func (a *API) resolve(w http.ResponseWriter, r *http.Request) error {
	var done *json.RawMessage
	var notRun bool
	var attempts int
	return a.decide(w, r, fields{"done": &done, "not_run": &notRun, "attempts": &attempts}, func(ctx context.Context, runID, stepID string) error {
		if notRun == (done != nil) {
			return badRequestf(`give either "done" with the call's result, if it ran, or "not_run": true, if it did not`)
		}
		if attempts < 0 || attempts > 0 && !notRun {
			return badRequestf(`"attempts" goes with "not_run", and is the pending step's number of them`)
		}
		if notRun {
			return a.Runtime.ResolveNotRun(ctx, runID, stepID, attempts)
		}
		result, _ := placeholder.Text(*done)
		if len(result) > event.MaxResult {
			return refusef(http.StatusRequestEntityTooLarge, "the result has %d bytes; the limit is %d KiB", len(result), event.MaxResult>>10)
		}
		return a.Runtime.ResolveDone(ctx, runID, stepID, result)
	})
}

func (a *API) approve(w http.ResponseWriter, r *http.Request) error {
	return a.decide(w, r, fields{}, a.Runtime.Approve)
}

func (a *API) deny(w http.ResponseWriter, r *http.Request) error {
	var reason string
	return a.decide(w, r, fields{"reason": &reason}, func(ctx context.Context, runID, stepID string) error {
		return a.Runtime.Deny(ctx, runID, stepID, reason)
	})
}

// decide reads a body that names a step, and records a decision on that step.
func (a *API) decide(w http.ResponseWriter, r *http.Request, body fields, record func(ctx context.Context, runID, stepID string) error) error {
	var stepID string
	body["step"] = &stepID
	if err := body.read(w, r); err != nil {
		return err
	}
	if stepID == "" {
		return badRequestf(`"step" is missing; give one of the run's pending steps, such as "1.0"`)
	}
	if err := record(r.Context(), r.PathValue("id"), stepID); err != nil {
		return err
	}
	return a.writeResult(w, r)
}

func (a *API) cancel(w http.ResponseWriter, r *http.Request) error {
	if err := (fields{}).read(w, r); err != nil {
		return err
	}
	if err := a.Runtime.Cancel(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	return a.writeResult(w, r)
}

func (a *API) writeResult(w http.ResponseWriter, r *http.Request) error {
	timeline, err := a.Runtime.Show(r.Context(), r.PathValue("id"))
	if err == nil {
		writeJSON(w, http.StatusOK, timeline.Result)
	}
	return err
}
