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
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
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

func (g *Gateway) claim(w http.ResponseWriter, r *http.Request, runID string) {
	serveJSON(g, w, r, runID, (*run).claim)
}

func (g *Gateway) report(w http.ResponseWriter, r *http.Request, runID string) {
	serveJSON(g, w, r, runID, (*run).report)
}

func serveJSON[In, Out any](g *Gateway, w http.ResponseWriter, req *http.Request, runID string, serve func(*run, In) (Out, error)) {
	body, ok := readBody(w, req)
	if !ok {
		return
	}
	out, err := func(ctx context.Context) (out Out, err error) {
		var in In
		if err := json.Unmarshal([]byte(body), &in); err != nil {
			return out, refusef("the request is not the JSON that is expected here: %v", err)
		}
		if runID == "" {
			return out, refusef("BELAY_URL names no run; it must end in /runs/ID")
		}
		r, err := g.enter(ctx, runID)
		if err != nil {
			return out, err
		}
		defer r.leave()
		out, err = serve(r, in)
		return out, r.host.Halt(err)
	}(req.Context())
	if err != nil {
		status, code, message := describe(err)
		writeError(w, chat.Dialect, status, code, message)
		return
	}
	encoded, _ := json.Marshal(out)
	writeJSON(w, http.StatusOK, string(encoded))
}

func (r *run) claim(in claimRequest) (claimReply, error) {
	if !slices.Contains([]belay.Effect{belay.Read, belay.Idempotent, belay.Keyed, belay.Write}, in.Effect) || in.Tool == "" {
		return claimReply{}, refusef("a claim needs a tool, and an effect that is read, idempotent, keyed or write")
	}
	nonce := schema.Digest(cmp.Or(in.Nonce, rand.Text()))
	slot, err := r.slotFor(in, nonce)
	if err != nil {
		return claimReply{}, err
	}
	if !slot.Begun() {
		if writes(r.policyOf(state.Step{Tool: in.Tool}, in.Effect)) {
			return claimReply{}, refusef("%s was not run: the model has not asked for it with these arguments in run %q; "+
				"wrap it under the name that the model calls, and send the model's requests through this gateway", in.Tool, r.id)
		}
		return claimReply{Action: "run", Attempt: 1}, nil
	}

	defer r.lock(slot.ID)()
	switch slot = r.log.Step(slot.ID); {
	case slot.InFlight && slot.Intent.Claim == nonce:
	case slot.Result == nil:
		err = r.follow(slot, in.Effect, &step.Client{Claim: nonce})
	}
	if err != nil && !errors.Is(err, step.ErrReady) {
		return claimReply{}, err
	}
	return r.replyFor(r.log.Step(slot.ID))
}

func (r *run) slotFor(in claimRequest, nonce string) (state.Step, error) {
	for _, s := range view(r, (*state.Run).InFlight) {
		if s.Intent.Claim == nonce {
			return s, nil
		}
	}
	if slot := r.callOf(in.CallID); slot.Served > 0 && answersTo(in.Tool, slot.Tool) {
		return slot, nil
	}
	fits, err := r.matching(in.Arguments, leeway{parsed: true, optional: in.Optional})
	if err != nil {
		return state.Step{}, err
	}
	return r.claimSlot(func(s state.Step) bool { return s.Tool == in.Tool && fits(s) }), nil
}

func (r *run) replyFor(slot state.Step) (claimReply, error) {
	switch {
	case slot.Result == nil:
		key := view(r, func(run *state.Run) string { return run.Key(slot.ID) })
		return claimReply{Action: "run", Step: slot.ID, Key: key, Attempt: slot.Attempts + 1}, nil
	case !slot.Result.Outcome.OK():
		return claimReply{Action: "error", Step: slot.ID, Message: cmp.Or(slot.Result.Text, string(slot.Result.Outcome))}, nil
	}
	text, err := r.host.Executor().Unseal(slot.Result.Sealed)
	if err != nil {
		return claimReply{}, refusef("step %s has run, but its result cannot be replayed: %v", slot.ID, err)
	}
	result := json.RawMessage(text)
	if !json.Valid(result) { // It came from a person, or from a check.
		result, _ = json.Marshal(text)
	}
	return claimReply{Action: "replay", Step: slot.ID, Result: result}, nil
}

// reportKinds make a tool's error of a report's.
var reportKinds = map[string]func(error) error{
	"not_run": belay.NotRun, "fail": belay.Fail, "correct": belay.Correct,
	"unknown": func(err error) error { return err },
}

func (r *run) report(in reportRequest) (reportReply, error) {
	report := &step.Report{Text: cmp.Or(string(in.Result), "null")}
	if in.Error != nil {
		kind := reportKinds[in.Error.Kind]
		if kind == nil {
			return reportReply{}, refusef("an error's kind must be unknown, not_run, fail or correct")
		}
		report.Err = kind(errors.New(in.Error.Message))
	}
	if !r.log.Step(in.Step).Claimed() {
		return reportReply{}, refusef("step %q of run %q has not been claimed", in.Step, r.id)
	}

	defer r.lock(in.Step)()
	slot := r.log.Step(in.Step)
	// A success settles the step whenever it comes. A failure says something only of
	// the attempt that is out.
	if report.Err != nil && (!slot.InFlight || in.Attempt != slot.Attempts+1) {
		return reportReply{Again: slot.Result == nil && slot.Hold == nil && !slot.InFlight}, nil
	}
	err := r.follow(slot, "", &step.Client{Report: report})
	if errors.Is(err, step.ErrPaused) {
		_ = r.host.Halt(err) // The tool's own error stands; the run refuses its next request.
		return reportReply{}, nil
	}
	// A check may have found the write, and then the next claim gets its result.
	result := r.log.Step(slot.ID).Result
	if errors.Is(err, step.ErrReady) || report.Err != nil && result != nil && result.Outcome == event.Succeeded {
		return reportReply{Again: true}, nil
	}
	return reportReply{}, err
}
