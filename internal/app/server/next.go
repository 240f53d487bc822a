package server

import (
	"context"
	"net/http"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/advice"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// A glance at a run is remembered for glancedRuns runs, if it has at most glanceBytes of text.
const glancedRuns, glanceBytes = 4096, 8 << 10

// revision names a run's log at one length.
type revision struct {
	runID  string
	serial int64
	length int
}

// glance returns as much of a run as the inbox and the next step need. It reads the journal only
// if that has changed since the last time. The caller must not change what it gets.
func (a *API) glance(ctx context.Context, head journal.Head) (*belay.Timeline, error) {
	at := revision{head.Log.Name, head.Serial, head.Length}
	if run, known := a.glances.Get(at); known {
		return run, nil
	}
	run, err := a.Runtime.Show(ctx, head.Log.Name)
	if err != nil {
		return nil, err
	}
	run.Steps, run.Marks, run.Output, run.State, run.Metadata, run.Prompt = nil, nil, "", nil, nil, search.Excerpt(run.Prompt)
	run.Degraded, run.Unrecovered, run.Undone, run.Standing, run.Warnings = nil, nil, nil, nil, nil
	if head.Length > 0 && len(run.Reason)+textIn(slices.Concat(run.Pending, run.HandedOut)...) <= glanceBytes {
		a.glances.Add(at, run)
	}
	return run, nil
}

func textIn(calls ...belay.Pending) (size int) {
	for _, p := range calls {
		size += len(p.Arguments) + len(p.Reason) + len(p.Key) + len(p.Schema)
	}
	return size
}

// ownAgent names the agent whose runs this server starts and continues, if there is one.
func (a *API) ownAgent() string {
	if len(a.Agent.Models) == 0 {
		return ""
	}
	return a.Agent.Name
}

// nextOf returns the next step of a run, and notes whether this server takes it.
func (a *API) nextOf(ctx context.Context, run *belay.Timeline) *advice.Next {
	next := advice.Adviser{Agent: a.ownAgent()}.Next(&run.Result, advice.Look(ctx, a.Store, run))
	if next != nil && (next.Action == advice.Resume && run.Agent == a.ownAgent() ||
		next.Action == advice.Undo && run.Agent == a.Agent.Name && a.PlanGatewayUndo != nil) {
		next.Automatic, next.Stalled, next.Why = true, false, ""
	}
	return next
}

// next serves a run's next step alone. That can change with no event, as when the run's process is killed.
func (a *API) next(w http.ResponseWriter, r *http.Request) error {
	log := step.LogOf(r.PathValue("id"))
	head, _ := a.Store.Head(r.Context(), log) // If this fails, Show does too, and explains it better.
	head.Log = log
	run, err := a.glance(r.Context(), head)
	if err == nil {
		writeJSON(w, http.StatusOK, map[string]*advice.Next{"next": a.nextOf(r.Context(), run)})
	}
	return err
}

// retry starts another try of a failed run, also past its limit on tries. The body may name the try that has
// failed, so that two people who have seen one failure start one try.
func (a *API) retry(w http.ResponseWriter, r *http.Request) error {
	var failed int
	if err := (fields{"try": &failed}).read(w, r); err != nil {
		return err
	}
	run, err := a.Runtime.Show(r.Context(), r.PathValue("id"))
	switch {
	case err != nil:
	case run.Status != belay.StatusFailed || failed != 0 && failed != run.Try:
		err = refusef(http.StatusConflict, "no try was started: run %q is at try %d, and its status is %s%s", run.RunID, run.Try, run.Status, lastRetry(run))
	case run.Door == belay.DoorGateway:
		err = (*engine.Engine)(a.Runtime).GrantTry(r.Context(), run.RunID)
	case run.Door == belay.DoorAgent && run.Agent == a.ownAgent():
		_, err = a.runner.start(r.Context(), belay.Input{RunID: run.RunID, Force: true})
	default:
		next := a.nextOf(r.Context(), run)
		err = refusef(http.StatusConflict, "no try was started: this server does not run the agent %q. %s %s", run.Agent, next.Text, next.Command)
	}
	if err != nil {
		return err
	}
	return a.writeResult(w, r)
}

// lastRetry says who started a run's latest try, if the journal knows.
func lastRetry(run *belay.Timeline) string {
	for _, mark := range slices.Backward(run.Marks) {
		if mark.Kind == belay.MarkRetried && mark.Source != "" {
			return "; that try was started by " + mark.Source + " at " + mark.At.UTC().Format("2006-01-02 15:04:05 UTC")
		} else if mark.Kind == belay.MarkRetried {
			break
		}
	}
	return ""
}
