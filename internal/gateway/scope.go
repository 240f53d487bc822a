package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// This file serves a client's run scopes, as clients/PROTOCOL.md describes them.

// scopeHeartbeat is how often a scope's connection gets an empty line, so that no proxy takes it for idle.
const scopeHeartbeat = 10 * time.Second

const scopeFailed = "its scope ended with an error: "

// startScope opens a scope, and holds the connection for as long as that lasts. So the gateway learns at
// once if the program dies.
func (g *Gateway) startScope(w http.ResponseWriter, r *http.Request, runID string) {
	var in struct {
		OnFailure belay.OnFailure `json:"on_failure"`
	}
	if !readJSON(w, r, runID, &in) {
		return
	}
	if r.Header.Get(startHeader) == "" {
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
		scope, err = g.host.OpenScope(starting(r.Context()), runID, g.startOf(r.Header), in.OnFailure)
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

	say(encode(startReply{RunID: runID, Undo: scope.Undoing, tenancy: tenancyOf(scope.Run)}))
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
			scope.Close(g.Private)
		}
		return
	}
}

type startReply struct {
	RunID string `json:"run_id"`
	Undo  bool   `json:"undo,omitempty"`
	tenancy
}

type endRequest struct {
	Error       *string `json:"error"`
	Interrupted bool    `json:"interrupted"`
	Stop        bool    `json:"stop"`
}

type endReply struct {
	Result   *belay.Result `json:"result"`
	Awaiting bool          `json:"awaiting"`
	Notes    []string      `json:"notes"`
}

func (g *Gateway) endScope(_ context.Context, r *engine.HostedRun, start string, in *endRequest) (endReply, error) {
	exit := engine.Exit{Interrupted: in.Interrupted}
	if in.Error != nil {
		exit.Failure, exit.Stopped = scopeFailed+withoutCredentials(*in.Error), in.Stop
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

// RunScope is a scope around work in this process, whose requests bear the given Belay-Start. Of the
// input, only the run's id, scope and metadata count.
func (g *Gateway) RunScope(ctx context.Context, in belay.Input, start string, work func(route.RunInfo) error) (*belay.Result, error) {
	runID := in.RunID
	if err := cmp.Or(refuse.BadID("run id", runID), engine.ValidateScope(in.Scope, in.Metadata)); err != nil {
		return nil, err
	}
	if runID == "." || runID == ".." {
		return nil, refuse.Usagef("%q can't be part of a URL; choose another run id", runID)
	}
	ctx = engine.WithTenancy(ctx, engine.Tenancy{Scope: in.Scope, Metadata: in.Metadata, Binding: true})
	scope, err := g.host.OpenScope(ctx, runID, g.startOf(http.Header{startHeader: {start}}), "")
	if err != nil {
		return nil, err
	}
	defer scope.Close(true) // Only after a panic has the scope not ended.
	var exit engine.Exit
	var failed error
	if !scope.Undoing {
		failed = work(scope.Run)
	}
	if failed != nil {
		exit = engine.Exit{Failure: scopeFailed + withoutCredentials(failed.Error()), Interrupted: errors.Is(ctx.Err(), context.Canceled),
			Stopped: errors.Is(failed, event.ErrStop)}
	}
	result, err := scope.End(exit)
	switch {
	case err != nil:
		return nil, errors.Join(failed, fmt.Errorf("record the end of run %q: %w", runID, err))
	case failed != nil && result.Status == belay.StatusFailed:
		return result, failed // The run's own error would only say the same.
	}
	return result, errors.Join(engine.ErrorOf(result), failed)
}
