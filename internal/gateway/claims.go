package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
)

// This file serves a client's wrapped functions, each of which claims its call before it runs, and
// reports afterwards. See docs/protocol.md.

// maxName is the most bytes in the name of a function, and maxNames the most names in a list of a policy.
const maxName, maxNames = 200, 32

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
	// Occurrence and Process are set only for a standalone step.
	Occurrence *int   `json:"occurrence"`
	Process    string `json:"process"`
	Policy     policy `json:"policy"`

	wait engine.Wait
}

// policy is an [event.Policy] as a client sends it. Where zero is a choice of its own, a field is a pointer.
type policy struct {
	Attempts      int          `json:"attempts"`
	Base          *millis      `json:"base_ms"`
	Cap           *millis      `json:"cap_ms"`
	MaxWait       *millis      `json:"max_wait_ms"`
	Timeout       *millis      `json:"timeout_ms"`
	SettleAfter   *millis      `json:"settle_after_ms"`
	KeyTTL        *millis      `json:"key_ttl_ms"`
	OnceBy        []string     `json:"once_by"`
	OnRepeat      belay.Repeat `json:"on_repeat"`
	Corrections   *int         `json:"corrections"`
	Fallbacks     []string     `json:"fallbacks"`
	Check         bool         `json:"check"`
	Approve       bool         `json:"approve"`
	SingleRequest bool         `json:"single_request"`
}

type millis float64

// or converts a time that may not have been given. A zero becomes the value that stands for none.
func (m *millis) or(none event.Nanoseconds) event.Nanoseconds {
	const century = 100 * 365 * 24 * time.Hour
	if m == nil {
		return 0
	}
	return cmp.Or(event.Nanoseconds(min(float64(*m)*float64(time.Millisecond), float64(century))), none)
}

func (p *policy) event() event.Policy {
	converted := event.Policy{Attempts: p.Attempts, Base: p.Base.or(1), Cap: p.Cap.or(1), MaxWait: p.MaxWait.or(belay.None), Timeout: p.Timeout.or(1),
		SettleAfter: p.SettleAfter.or(belay.None), KeyTTL: p.KeyTTL.or(1), OnRepeat: p.OnRepeat, Check: p.Check, Approve: p.Approve, SingleRequest: p.SingleRequest,
		OnceBy: append([]string(nil), p.OnceBy...), Fallbacks: append([]string(nil), p.Fallbacks...)} // Empty lists come back from the journal as nil.
	if p.Corrections != nil {
		converted.Corrections = cmp.Or(*p.Corrections, belay.None)
	}
	return converted
}

type claimReply struct {
	Action          string          `json:"action"` // run, check, replay or error
	Step            string          `json:"step"`
	Key             string          `json:"key,omitempty"`
	Attempt         int             `json:"attempt,omitempty"`
	Route           int             `json:"route,omitempty"`
	CorrectionsLeft *int            `json:"corrections_left,omitempty"`
	Check           time.Time       `json:"check,omitzero"`
	Result          json.RawMessage `json:"result,omitempty"`
	Message         string          `json:"message,omitempty"`
	Kind            string          `json:"kind,omitempty"`
	Memo            json.RawMessage `json:"memo,omitempty"`
}

func claim(ctx context.Context, r *engine.HostedRun, start string, in *claimRequest) (claimReply, error) {
	if !slices.Contains([]belay.Effect{belay.Read, belay.Idempotent, belay.Keyed, belay.Write}, in.Effect) || in.Tool == "" {
		return claimReply{}, refusef("a claim needs a tool, and an effect that is read, idempotent, keyed or write")
	}
	names := slices.Concat([]string{in.Tool}, in.Policy.Fallbacks, in.Policy.OnceBy)
	if max(len(in.Policy.Fallbacks), len(in.Policy.OnceBy)) > maxNames || slices.ContainsFunc(names, func(name string) bool { return len(name) > maxName }) {
		return claimReply{}, refusef("a name in a claim may have %d bytes, and a policy %d fallbacks and once_by arguments", maxName, maxNames)
	}
	c := &engine.Claim{Claim: event.Claim{Name: in.Tool, Effect: in.Effect, Policy: in.Policy.event()},
		Arguments: cmp.Or(string(in.Arguments), "{}"), Nonce: schema.Digest(cmp.Or(in.Nonce, rand.Text())), Gone: func() bool { return ctx.Err() != nil }}
	var grant engine.Grant
	var err error
	if in.Occurrence != nil {
		c.Start, c.Process, c.Occurrence = start, schema.Digest(in.Process)[:16], *in.Occurrence
		grant, err = r.ClaimStandalone(c, &in.wait)
	} else if grant.Step, err = slotFor(r, in, c.Nonce); err == nil {
		grant, err = r.Claim(c, grant.Step)
	}
	switch {
	case err != nil:
		return claimReply{}, err
	case grant.Result != nil:
		return replay(r, grant.Step)
	}
	reply := claimReply{Action: "run", Step: grant.ID, Attempt: grant.Attempts + 1, Route: grant.Fallback, CorrectionsLeft: &grant.CorrectionsLeft, Check: grant.CheckFrom}
	if grant.Begun() {
		reply.Key = engine.View(r, func(run *state.Run) string { return run.Key(grant.ID) })
	}
	if !grant.CheckFrom.IsZero() {
		reply.Action = "check"
	}
	return reply, nil
}

// replay returns the reply to the claim of a call that has finished.
func replay(r *engine.HostedRun, call state.Step) (claimReply, error) {
	reply := claimReply{Action: "replay", Step: call.ID}
	text, err := r.Unseal(call.Result.Sealed)
	if !call.Result.Outcome.OK() {
		reply.Action, reply.Message, err = "error", cmp.Or(call.Result.Text, string(call.Result.Outcome)), nil
	} else if reply.Result = json.RawMessage(text); !json.Valid(reply.Result) { // It came from a person, or from a check.
		reply.Result, _ = json.Marshal(text)
	}
	if call.Standalone() && call.Failed() && call.Last().Rule == event.SaidByTool {
		reply.Kind = map[event.Outcome]string{event.Failed: "fail", event.Correction: "correct"}[call.Result.Outcome]
	}
	if call.Result.Code == event.TooLarge && call.Standalone() {
		err = errors.New("it was larger than the limit of 16 MiB; have the function return a reference to it")
	}
	if memo := call.Result.Memo; memo != nil && err == nil {
		text, err = r.Unseal(*memo)
		reply.Memo = json.RawMessage(text)
	}
	if err != nil {
		return claimReply{}, refusef("step %s has run, but its result cannot be replayed: %v", call.ID, err)
	}
	return reply, nil
}

func slotFor(r *engine.HostedRun, in *claimRequest, nonce string) (state.Step, error) {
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
	if slot := r.ClaimSlot(func(s state.Step) bool { return s.Tool == in.Tool && fits(s) }); slot.Begun() {
		return slot, nil
	}
	// Some frameworks show the model a prefix before the function's name. A tool that is known to be
	// another function, such as a refund_charge that calls charge, is not this one.
	return r.ClaimSlot(func(s state.Step) bool { return r.MayBePrefixed(s, in.Tool) && fits(s) }), nil
}
