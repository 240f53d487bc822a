package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// This file serves a client's waits, which are standalone steps with no function. See clients/PROTOCOL.md.

type waitRequest struct {
	Kind route.WaitKind `json:"kind"`
	// Name is a signal's. It also tells a sleep from the others of its run.
	Name     string    `json:"name"`
	Question string    `json:"question"`
	Duration *millis   `json:"duration_ms"`
	Until    time.Time `json:"until"`
	Timeout  *millis   `json:"timeout_ms"`
}

// asWait fills in the step that a claim's wait stands for, and returns that wait, or nil if it has none.
// Times are left out of the arguments, since code may work them out anew in each start.
func (in *claimRequest) asWait() (*event.Wait, error) {
	w := in.Wait
	if w == nil {
		return nil, nil
	}
	wait, arguments := &event.Wait{Kind: w.Kind, Timeout: w.Timeout.or(1)}, map[string]string{}
	switch {
	case in.Occurrence == nil:
		return nil, refusef("a wait is a step, and needs an occurrence")
	case w.Kind == route.Sleep && (w.Duration == nil) == w.Until.IsZero():
		return nil, refusef("a sleep needs either duration_ms or until")
	case w.Kind == route.Sleep:
		if wait.Duration = max(1, cmp.Or(w.Duration.or(1), event.Nanoseconds(time.Until(w.Until)))); w.Name != "" {
			arguments["name"] = w.Name
		}
	case w.Kind == route.Signal:
		if err := refuse.BadID("signal's name", w.Name); err != nil {
			return nil, err
		}
		wait.Name, arguments["name"] = w.Name, w.Name
	case w.Kind == route.Ask && w.Question != "":
		arguments["question"] = w.Question
	default:
		return nil, refusef("a wait's kind must be sleep, signal or ask, and the last needs a question")
	}
	in.Tool, in.Effect, in.Arguments, in.Policy = "belay."+string(w.Kind), belay.Read, json.RawMessage(encode(arguments)), policy{}
	return wait, nil
}

type signalRequest struct {
	Name  string          `json:"name"`
	ID    string          `json:"id"`
	Value json.RawMessage `json:"value"`
}

func (g *Gateway) signal(ctx context.Context, runID string, in *signalRequest) error {
	return g.host.SendSignal(ctx, runID, belay.Signal{Name: in.Name, ID: in.ID, Value: in.Value})
}
