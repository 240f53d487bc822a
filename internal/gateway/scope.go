package gateway

import (
	"errors"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
)

// This file serves a client's run scopes, as docs/protocol.md describes them.

// scopeHeartbeat is how often a scope's connection gets an empty line, so that no proxy takes it for idle.
const scopeHeartbeat = 10 * time.Second

// startScope opens a scope, and holds the connection for as long as that lasts. So the gateway learns at
// once if the program dies.
func (g *Gateway) startScope(w http.ResponseWriter, r *http.Request, runID string) {
	if _, ok := readBody(w, r); !ok {
		return
	}
	if runID == "" || r.Header.Get(startHeader) == "" {
		writeRefusal(w, refusef("a scope needs a run and a name; post to /runs/ID/start, with random text in the header %s", startHeader))
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	say := func(line string) { _ = deliver(w, line+"\n") } // The request's context shows if the client has gone.
	say("")

	var scope *engine.Scope
	var err error
	opened := make(chan struct{})
	go func() {
		defer close(opened)
		scope, err = g.host.OpenScope(r.Context(), runID, g.startOf(r.Header))
	}()
	heartbeat := time.NewTicker(scopeHeartbeat)
	defer heartbeat.Stop()
	for waiting := true; waiting; {
		select {
		case <-opened:
			waiting = false
		case <-heartbeat.C:
			say("")
		}
	}
	if g.noteScope(runID, !errors.Is(err, belay.ErrCancelled)); err != nil {
		if g.host.Context().Err() == nil { // After a shutdown, a lost connection has the client try again.
			_, body := refusalOf(err)
			say(body)
		}
		return
	}

	say(encode(map[string]string{"run_id": runID}))
	for {
		select {
		case <-heartbeat.C:
			say("")
			continue
		case <-scope.Ended():
			scope.Close(false)
		case <-r.Context().Done():
			scope.Close(true)
		case <-g.host.Context().Done():
			// A private gateway stops when its program has gone. The programs of any other live on.
			scope.Close(g.ProgramKey != "")
		}
		return
	}
}

type endRequest struct {
	Error       *string `json:"error"`
	Interrupted bool    `json:"interrupted"`
}

type endReply struct {
	Result   *belay.Result `json:"result"`
	Awaiting bool          `json:"awaiting"`
	Notes    []string      `json:"notes"`
}

func (g *Gateway) endScope(r *engine.HostedRun, start string, in *endRequest) (endReply, error) {
	exit := engine.Exit{Interrupted: in.Interrupted}
	if in.Error != nil {
		exit.Failure = "its scope ended with an error: " + *in.Error
	}
	result, found, err := r.EndScope(start, exit)
	if err != nil {
		return endReply{}, err
	}
	g.noteScope(r.ID, result.Status != belay.StatusSucceeded && result.Status != belay.StatusCancelled)
	reply := endReply{Result: result, Awaiting: found.Awaiting, Notes: []string{}}
	if found.Silent && engine.Bypassed(result) {
		reply.Notes = append(reply.Notes, "no model request or step of a scope went through Belay, so nothing that it did was protected")
	}
	if found.TextReplayed {
		reply.Notes = append(reply.Notes, "recorded answers were replayed in a run that shows no native tool call and no step; "+
			"if the model calls tools through text, as in ReAct or generated code, they have run again, so wrap them as steps")
	}
	return reply, nil
}
