package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/tidwall/sjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire/chat"
)

// This file has what the requests of Belay's own clients have in common. See clients/PROTOCOL.md.

// waitPoll is how often a request that waits for others of its run is tried again.
const waitPoll = 25 * time.Millisecond

// serveJSON returns a handler that serves a client's request within its run.
func serveJSON[In, Out any](g *Gateway, serve func(ctx context.Context, r *engine.HostedRun, start string, in *In) (Out, error)) func(http.ResponseWriter, *http.Request, string) {
	attempt := func(w http.ResponseWriter, req *http.Request, runID string, in *In) (answered bool) {
		r, err := g.host.Enter(req.Context(), runID)
		if err != nil {
			writeRefusal(w, err)
			return true
		}
		defer r.Leave()
		out, err := serve(req.Context(), r, g.startOf(req.Header), in)
		// The client acts on the reply at once, so all that has led to it must be in the journal.
		switch err = cmp.Or(r.Halt(err), r.Sync()); {
		case errors.Is(err, engine.ErrNotYet):
			return false
		case err != nil:
			writeRefusal(w, err)
		default:
			writeJSON(w, http.StatusOK, encode(out))
		}
		return true
	}
	return func(w http.ResponseWriter, req *http.Request, runID string) {
		var in In
		if !readJSON(w, req, runID, &in) {
			return
		}
		for !attempt(w, req, runID, &in) {
			select {
			case <-time.After(waitPoll):
			case <-req.Context().Done():
				return
			}
		}
	}
}

// serveOutside returns a handler for a request that is sent to a run, and is no part of its work.
func serveOutside[In any](serve func(ctx context.Context, runID string, in *In) error) func(http.ResponseWriter, *http.Request, string) {
	return func(w http.ResponseWriter, req *http.Request, runID string) {
		var in In
		if !readJSON(w, req, runID, &in) {
			return
		}
		tenancy, _ := engine.TenancyOf(req.Context())
		source := tenancy.Caller.Source("a client of the gateway")
		if err := serve(belay.WithSource(req.Context(), source), runID, &in); err != nil {
			writeRefusal(w, err)
			return
		}
		writeJSON(w, http.StatusOK, "{}")
	}
}

// readJSON reads the body of a request for a run, or refuses the request and reports false.
func readJSON(w http.ResponseWriter, req *http.Request, runID string, in any) bool {
	body, ok := readBody(w, req)
	if !ok {
		return false
	}
	if err := json.Unmarshal([]byte(cmp.Or(body, "{}")), in); err != nil {
		writeRefusal(w, refusef("the request is not the JSON that is expected here: %v", err))
		return false
	}
	if runID == "" {
		writeRefusal(w, refusef("BELAY_URL names no run; it must end in /runs/ID"))
	}
	return runID != ""
}

// refusalOf returns an error as a client is told of it.
func refusalOf(err error) (status int, body string) {
	status, code, message := describe(err)
	body = chat.Dialect.Error(status, code, "belay: "+message)
	if paused, ok := errors.AsType[*belay.PausedError](err); ok {
		body, _ = sjson.SetRaw(body, "error.pending", encode(paused.Pending))
	}
	return status, body
}

func writeRefusal(w http.ResponseWriter, err error) {
	status, body := refusalOf(err)
	writeJSON(w, status, body)
}

// encode is for the gateway's own replies, which always can be encoded.
func encode(reply any) string { return string(schema.JSON(reply)) }
