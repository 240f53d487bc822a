package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/app/inspector"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
)

// endpoint is a route: something that is served, and to whom. Whatever it leaves unsaid is refused.
type endpoint struct {
	// pattern is a method and a path. One about a run is also served under /api/run, with the id in the query.
	pattern string
	roles   []access.Role
	scoping scoping
	serve   handler
}

type handler func(http.ResponseWriter, *http.Request) error

// scoping says how a route keeps a token to its scope.
type scoping int

const (
	// allScopes is a route that cannot, and so is refused to a token that has a scope.
	allScopes scoping = iota
	// oneRun is a route about a run, which is not found if it is of another scope.
	oneRun
	// ownScope is a route whose handler keeps to the caller's scope, or has nothing of any.
	ownScope
)

var (
	operators = []access.Role{access.Operator}
	viewers   = []access.Role{access.Viewer, access.Operator}
	agents    = []access.Role{access.Agent, access.Operator}
	everyone  = []access.Role{access.Agent, access.Viewer, access.Operator}
)

// The gateway and the metrics route their own requests.
var (
	gatewayRoute = endpoint{roles: agents, scoping: ownScope}
	metricsRoute = endpoint{roles: viewers, scoping: allScopes}
)

func (a *API) routes() []endpoint {
	return []endpoint{
		{"GET /api/me", everyone, ownScope, me},
		{"GET /api/server", viewers, ownScope, a.server},
		{"GET /api/health", viewers, ownScope, a.health},
		{"GET /api/stats", viewers, ownScope, a.stats},
		{"GET /api/inbox", viewers, ownScope, a.inbox},
		{"GET /api/runs", viewers, ownScope, a.list},
		{"GET /api/runs/{id}", viewers, oneRun, a.get},
		{"GET /api/runs/{id}/events", viewers, oneRun, a.events},
		{"GET /api/runs/{id}/next", viewers, oneRun, a.next},

		{"POST /api/runs", operators, ownScope, a.start},
		{"POST /api/release", operators, ownScope, a.release},
		{"POST /api/forget", operators, ownScope, a.forget},
		{"POST /api/runs/{id}/resolve", operators, oneRun, a.resolve},
		{"POST /api/runs/{id}/approve", operators, oneRun, a.approve},
		{"POST /api/runs/{id}/deny", operators, oneRun, a.deny},
		{"POST /api/runs/{id}/answer", operators, oneRun, a.answer},
		{"POST /api/runs/{id}/retry", operators, oneRun, a.retry},
		{"POST /api/runs/{id}/cancel", operators, oneRun, a.cancel},
		{"POST /api/runs/{id}/signal", operators, oneRun, a.signal},
		{"POST /api/runs/{id}/signals/{name}", operators, oneRun, a.webhook},
		{"POST /api/runs/{id}/undo", operators, oneRun, a.undo},
		{"POST /api/runs/{id}/rewind", operators, oneRun, a.rewind},
	}
}

// Site serves the API, the metrics and the inspector's files, and leaves the other paths to the gateway.
func (a *API) Site(metrics, gateway http.Handler, writeError Refuser) http.Handler {
	metrics, gateway = Metrics(metrics, writeError), gatewayRoute.around(gateway, writeError)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api" || strings.HasPrefix(r.URL.Path, "/api/"):
			a.ServeHTTP(w, r)
		case r.URL.Path == "/metrics":
			metrics.ServeHTTP(w, r)
		case !inspector.Serve(w, r): // Its files are the same for everyone.
			gateway.ServeHTTP(w, r)
		}
	})
}

// Metrics keeps a handler of metrics to the callers who may read them.
func Metrics(metrics http.Handler, writeError Refuser) http.Handler {
	return metricsRoute.around(metrics, writeError)
}

func (to endpoint) around(next http.Handler, writeError Refuser) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := to.admit(access.From(r.Context())); err != nil {
			writeError(w, r, http.StatusForbidden, err.Error())
			return
		}
		next.ServeHTTP(w, r)
	})
}

// admit refuses a caller whom the route is not for.
func (to endpoint) admit(caller access.Caller) error {
	switch {
	case !slices.Contains(to.roles, caller.Role):
		return refusef(http.StatusForbidden, "the token %q has the role %s; this request needs a token with the role %s",
			caller.Name, caller.Role, strings.ReplaceAll(strings.Trim(fmt.Sprint(to.roles), "[]"), " ", " or "))
	case caller.Scope != "" && to.scoping == allScopes:
		return refusef(http.StatusForbidden, "the token %q is kept to one scope, and this request is about all of them; use a token without a scope", caller.Name)
	}
	return nil
}

// newMux serves routes. Unlike a plain mux, it says in JSON what is wrong with a path or a method.
func (a *API) newMux(routes []endpoint) *http.ServeMux {
	byPath := map[string]map[string]endpoint{}
	for _, to := range routes {
		method, path, _ := strings.Cut(to.pattern, " ")
		// No path can hold the id "..", since browsers and proxies resolve it.
		for _, path := range []string{path, strings.Replace(path, "/runs/{id}", "/run", 1)} {
			if byPath[path] == nil {
				byPath[path] = map[string]endpoint{}
			}
			byPath[path][method] = to
		}
	}
	mux := http.NewServeMux()
	for path, byMethod := range byPath {
		allowed := strings.Join(slices.Sorted(maps.Keys(byMethod)), ", ")
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if to, ok := byMethod[r.Method]; !ok {
				w.Header().Set("Allow", allowed)
				a.fail(w, refusef(http.StatusMethodNotAllowed, "this path takes %s", allowed))
			} else if err := a.dispatch(to, w, r); err != nil {
				a.fail(w, err)
			}
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		a.fail(w, refusef(http.StatusNotFound, "there is no such path; the API starts at /api/runs, and a run's id must be escaped"))
	})
	return mux
}

func (a *API) dispatch(to endpoint, w http.ResponseWriter, r *http.Request) error {
	caller := access.From(r.Context())
	if err := to.admit(caller); err != nil {
		return err
	}
	r = r.WithContext(belay.WithSource(r.Context(), caller.Source(placeOf(r))))
	if to.scoping == oneRun {
		if err := takeRunID(r); err != nil {
			return err
		}
		if err := a.checkScope(r.Context(), r.PathValue("id")); err != nil {
			return err
		}
	}
	return to.serve(w, r)
}

// checkScope gives a caller who has a scope one reply for a run of another scope, for a run whose
// scope cannot be read, and for no run at all.
func (a *API) checkScope(ctx context.Context, runID string) error {
	scope := access.From(ctx).Scope
	if scope == "" {
		return nil
	}
	switch start, err := step.ReadStart(ctx, a.Store, runID); {
	case err != nil && (ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable)):
		return err
	case err != nil || start.Scope != scope:
		return refuse.NotFoundf("there is no run %q in the scope %q", runID, scope)
	}
	return nil
}

// checkNewID refuses the id of another scope's run, before anything takes that run's lease.
func (a *API) checkNewID(ctx context.Context, runID string) error {
	if runID == "" || access.From(ctx).Scope == "" {
		return nil
	}
	if _, err := a.Store.Head(ctx, step.LogOf(runID)); errors.Is(err, journal.ErrNotFound) {
		return nil
	}
	if err := a.checkScope(ctx, runID); !errors.Is(err, belay.ErrNotFound) {
		return err
	}
	return refuse.Usagef("run %q belongs to another scope; use another run id", runID)
}

// placeOf says where a request has come from, for the journal. A browser gives an Origin with
// each POST, and the guard lets only the inspector's through.
func placeOf(r *http.Request) string {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	if r.Header.Get("Origin") != "" {
		return "inspector " + address
	}
	return "api " + address
}

// me tells a client who its token stands for.
func me(w http.ResponseWriter, r *http.Request) error {
	writeJSON(w, http.StatusOK, access.From(r.Context()))
	return nil
}
