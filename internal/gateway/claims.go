package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire/chat"
)

// This file serves the packages under clients/, with which a tool inside the agent
// claims its slot before it runs, and reports afterwards.

type claimRequest struct {
	Tool      string          `json:"tool"`
	Effect    belay.Effect    `json:"effect"`
	Arguments json.RawMessage `json:"arguments"`
	// Optional names the arguments that hold their default.
	Optional []string `json:"optional"`
	// CallID finds the slot without a look at the arguments.
	CallID string `json:"call_id"`
	// Nonce is the same when the request is repeated because its reply was lost.
	Nonce string `json:"nonce"`
}

type claimReply struct {
	Action  string          `json:"action"` // run, replay or error
	Step    string          `json:"step"`
	Key     string          `json:"key,omitempty"`
	Attempt int             `json:"attempt,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Message string          `json:"message,omitempty"`
}

type reportRequest struct {
	Step    string          `json:"step"`
	Attempt int             `json:"attempt"`
	Result  json.RawMessage `json:"result"`
	Error   *struct {
		Message string `json:"message"`
		Kind    string `json:"kind"`
	} `json:"error"`
}

type reportReply struct {
	Again bool `json:"again"`
}

// serveJSON returns a handler that serves a request of a wrapped tool within its run.
func serveJSON[In, Out any](g *Gateway, serve func(*engine.HostedRun, In) (Out, error)) func(http.ResponseWriter, *http.Request, string) {
	answer := func(ctx context.Context, runID, body string) (out Out, err error) {
		var in In
		if err := json.Unmarshal([]byte(body), &in); err != nil {
			return out, refusef("the request is not the JSON that is expected here: %v", err)
		}
		if runID == "" {
			return out, refusef("BELAY_URL names no run; it must end in /runs/ID")
		}
		r, err := g.host.Enter(ctx, runID)
		if err != nil {
			return out, err
		}
		defer r.Leave()
		out, err = serve(r, in)
		return out, r.Halt(err)
	}
	return func(w http.ResponseWriter, req *http.Request, runID string) {
		body, ok := readBody(w, req)
		if !ok {
			return
		}
		out, err := answer(req.Context(), runID, body)
		if err != nil {
			status, code, message := describe(err)
			writeError(w, chat.Dialect, status, code, message)
			return
		}
		encoded, _ := json.Marshal(out)
		writeJSON(w, http.StatusOK, string(encoded))
	}
}

func claim(r *engine.HostedRun, in claimRequest) (claimReply, error) {
	if !slices.Contains([]belay.Effect{belay.Read, belay.Idempotent, belay.Keyed, belay.Write}, in.Effect) || in.Tool == "" {
		return claimReply{}, refusef("a claim needs a tool, and an effect that is read, idempotent, keyed or write")
	}
	nonce := schema.Digest(cmp.Or(in.Nonce, rand.Text()))
	slot, err := slotFor(r, in, nonce)
	if err == nil {
		slot, err = r.Claim(engine.Claim{Tool: in.Tool, Effect: in.Effect, Arguments: string(in.Arguments), Nonce: nonce}, slot)
	}
	switch {
	case err != nil:
		return claimReply{}, err
	case !slot.Begun():
		return claimReply{Action: "run", Attempt: 1}, nil
	case slot.Result == nil:
		key := engine.View(r, func(run *state.Run) string { return run.Key(slot.ID) })
		return claimReply{Action: "run", Step: slot.ID, Key: key, Attempt: slot.Attempts + 1}, nil
	case !slot.Result.Outcome.OK():
		return claimReply{Action: "error", Step: slot.ID, Message: cmp.Or(slot.Result.Text, string(slot.Result.Outcome))}, nil
	}
	text, err := r.Unseal(slot.Result.Sealed)
	if err != nil {
		return claimReply{}, refusef("step %s has run, but its result cannot be replayed: %v", slot.ID, err)
	}
	result := json.RawMessage(text)
	if !json.Valid(result) { // It came from a person, or from a check.
		result, _ = json.Marshal(text)
	}
	return claimReply{Action: "replay", Step: slot.ID, Result: result}, nil
}

func slotFor(r *engine.HostedRun, in claimRequest, nonce string) (state.Step, error) {
	for _, s := range engine.View(r, (*state.Run).InFlight) {
		if s.Intent.Claim == nonce {
			return s, nil
		}
	}
	if slot := r.CallByID(in.CallID); slot.Served > 0 && engine.AnswersTo(in.Tool, slot.Tool) {
		return slot, nil
	}
	fits, err := matching(r, in.Arguments, leeway{parsed: true, optional: in.Optional})
	if err != nil {
		return state.Step{}, err
	}
	return r.ClaimSlot(func(s state.Step) bool { return s.Tool == in.Tool && fits(s) }), nil
}

// reportKinds make a tool's error of a report's.
var reportKinds = map[string]func(error) error{
	"not_run": belay.NotRun, "fail": belay.Fail, "correct": belay.Correct,
	"unknown": func(err error) error { return err },
}

func report(r *engine.HostedRun, in reportRequest) (reportReply, error) {
	var failed error
	if in.Error != nil {
		kind := reportKinds[in.Error.Kind]
		if kind == nil {
			return reportReply{}, refusef("an error's kind must be unknown, not_run, fail or correct")
		}
		failed = kind(errors.New(in.Error.Message))
	}
	again, err := r.Report(in.Step, in.Attempt, cmp.Or(string(in.Result), "null"), failed)
	return reportReply{Again: again}, err
}
