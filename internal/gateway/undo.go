package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/schema"
)

// This file serves the undoing of runs. See clients/PROTOCOL.md for a client's part in it.

// Undo carries out the undoing that [belay.Runtime.Undo] has asked for, as far as it goes without the
// run's program. It returns what [belay.Runtime.Run] would.
func (g *Gateway) Undo(ctx context.Context, runID string) (*belay.Result, error) {
	g.currentTools(ctx)
	return g.host.Undo(ctx, runID)
}

// PlanUndo is [belay.Runtime.PlanUndo] for a run that was made through the gateway.
func (g *Gateway) PlanUndo(ctx context.Context, runID, from string) ([]belay.PlannedUndo, error) {
	g.currentTools(ctx)
	return g.host.PlanUndo(ctx, runID, from)
}

// Tend carries out the undoing of the agent's gateway runs as it falls due, until [Gateway.Shutdown].
func (g *Gateway) Tend(onError func(error)) { g.host.Tend(onError) }

func (g *Gateway) askUndo(ctx context.Context, runID string, _ *struct{}) error {
	return g.host.AskUndo(starting(ctx), runID)
}

type undoRequest struct {
	Nonce     string `json:"nonce"`
	Functions map[string]struct {
		Undo  *event.UndoPolicy `json:"undo"`
		Check bool              `json:"check"`
	} `json:"functions"`
}

type undoReply struct {
	claimReply
	// Tool names the wrapped function, and Undoes is set unless it is that function's own check that is to run.
	Tool   string `json:"tool,omitempty"`
	Undoes string `json:"undoes,omitempty"`
	// Run is the run's result, once the action is done.
	Run *belay.Result `json:"run,omitempty"`
}

func (g *Gateway) undo(ctx context.Context, r *engine.HostedRun, _ string, in *undoRequest) (undoReply, error) {
	program := &engine.Undoer{Functions: map[string]engine.Companions{}, Nonce: schema.Digest(cmp.Or(in.Nonce, rand.Text())),
		Gone: func() bool { return ctx.Err() != nil }}
	for name, offered := range in.Functions {
		program.Functions[name] = engine.Companions(offered)
	}
	errand, result, err := r.Unwind(program)
	if err != nil {
		return undoReply{}, err
	}
	if errand == nil {
		g.noteScope(r.ID, result.Status != belay.StatusCancelled)
		return undoReply{claimReply: claimReply{Action: "done"}, Run: result}, nil
	}
	reply := undoReply{claimReply: permit(r, errand.Step, errand.CheckFrom), Tool: errand.Call.Claim.Name, Undoes: errand.Step.Undoes()}
	arguments, _ := r.Unseal(errand.Call.Arguments) // The engine gives no errand for a call that cannot be read.
	if reply.Arguments = json.RawMessage(arguments); !json.Valid(reply.Arguments) {
		reply.Arguments = json.RawMessage("{}") // A model may send no text for no arguments.
	}
	if errand.Step.IsUndo() {
		made, err := replay(r, errand.Call)
		reply.Result, reply.Memo = made.Result, made.Memo
		return reply, err
	}
	return reply, nil
}
