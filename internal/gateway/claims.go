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
	"github.com/belay/belay/route"
)

// This file serves a client's wrapped functions, each of which claims its call before it runs, and
// reports afterwards. See clients/PROTOCOL.md.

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
	Editable   bool   `json:"editable"`
	// Wait makes the step a wait, and stands for the tool and the effect.
	Wait *waitRequest `json:"wait"`

	wait engine.Wait
}

// policy is an [event.Policy] as a client sends it. Where zero is a choice of its own, a field is a pointer.
type policy struct {
	Attempts      int               `json:"attempts"`
	Base          *millis           `json:"base_ms"`
	Cap           *millis           `json:"cap_ms"`
	MaxWait       *millis           `json:"max_wait_ms"`
	Timeout       *millis           `json:"timeout_ms"`
	SettleAfter   *millis           `json:"settle_after_ms"`
	KeyTTL        *millis           `json:"key_ttl_ms"`
	OnceBy        []string          `json:"once_by"`
	OnRepeat      belay.Repeat      `json:"on_repeat"`
	Corrections   *int              `json:"corrections"`
	Fallbacks     []string          `json:"fallbacks"`
	Check         bool              `json:"check"`
	Approve       bool              `json:"approve"`
	SingleRequest bool              `json:"single_request"`
	Expires       *millis           `json:"approval_expires_ms"`
	OnExhausted   belay.Exhausted   `json:"on_exhausted"`
	OnPermanent   belay.Exhausted   `json:"on_permanent"`
	Undo          *event.UndoPolicy `json:"undo"`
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
		ApprovalExpires: p.Expires.or(1), OnExhausted: p.OnExhausted, OnPermanent: p.OnPermanent, Undo: p.Undo,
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
	// Arguments are those to call the function with, if they are not the claim's.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	tenancy
}

func claim(ctx context.Context, r *engine.HostedRun, start string, in *claimRequest) (claimReply, error) {
	wait, err := in.asWait()
	if err != nil {
		return claimReply{}, err
	}
	if !slices.Contains([]belay.Effect{belay.Read, belay.Idempotent, belay.Keyed, belay.Write}, in.Effect) || in.Tool == "" {
		return claimReply{}, refusef("a claim needs a tool, and an effect that is read, idempotent, keyed or write")
	}
	names := slices.Concat([]string{in.Tool}, in.Policy.Fallbacks, in.Policy.OnceBy)
	if max(len(in.Policy.Fallbacks), len(in.Policy.OnceBy)) > maxNames || slices.ContainsFunc(names, func(name string) bool { return len(name) > maxName }) {
		return claimReply{}, refusef("a name in a claim may have %d bytes, and a policy %d fallbacks and once_by arguments", maxName, maxNames)
	}
	c := &engine.Claim{Claim: event.Claim{Name: in.Tool, Effect: in.Effect, Policy: in.Policy.event()},
		Arguments: cmp.Or(string(in.Arguments), "{}"), Nonce: schema.Digest(cmp.Or(in.Nonce, rand.Text())), Gone: func() bool { return ctx.Err() != nil }}
	c.Policy.Editable, c.Policy.Wait = in.Editable, wait
	var grant engine.Grant
	if in.Occurrence != nil {
		c.Start, c.Process, c.Occurrence = start, schema.Digest(in.Process)[:16], *in.Occurrence
		grant, err = r.ClaimStandalone(c, &in.wait)
	} else if grant.Step, err = slotFor(r, in, c.Nonce); err == nil {
		c.Policy.Editable = in.Editable && in.arrivesUnchanged(r, grant.Step)
		grant, err = r.Claim(c, grant.Step)
	}
	switch {
	case err != nil:
		return claimReply{}, err
	case grant.Result != nil:
		return replay(r, grant.Step)
	}
	reply := permit(r, grant.Step, grant.CheckFrom)
	if reply.Route, reply.CorrectionsLeft = grant.Fallback, &grant.CorrectionsLeft; grant.Edited {
		arguments, _ := r.Unseal(grant.Arguments) // They have just been vetted.
		reply.Arguments = json.RawMessage(arguments)
	}
	return reply, nil
}

// permit returns the reply that has a client make a step's next attempt, or check it from the given time.
func permit(r *engine.HostedRun, s state.Step, checkFrom time.Time) claimReply {
	reply := claimReply{Action: "run", Step: s.ID, Attempt: s.Attempts + 1, Check: checkFrom, tenancy: tenancyOf(r.About())}
	if s.Begun() {
		reply.Key = engine.View(r, func(run *state.Run) string { return run.Key(s.ID) })
	}
	if !checkFrom.IsZero() {
		reply.Action = "check"
	}
	return reply
}

// replay returns the reply to the claim of a call that has finished.
func replay(r *engine.HostedRun, call state.Step) (claimReply, error) {
	if call.Standalone() && call.Result.Code == event.Erased { // Code would take the note for the function's value.
		return claimReply{}, refusef("step %s (%s): %s", call.ID, call.Tool, engine.ErasedMessage)
	}
	reply := claimReply{Action: "replay", Step: call.ID}
	text, err := r.Unseal(call.Result.Sealed)
	if !call.Result.Outcome.OK() {
		reply.Action, reply.Message, err = "error", cmp.Or(call.Result.Text, string(call.Result.Outcome)), nil
	} else if reply.Result = json.RawMessage(text); !json.Valid(reply.Result) || call.Waits() && call.Claim.Policy.Wait.Kind == route.Ask { // It came from a person, or from a check.
		reply.Result, _ = json.Marshal(text)
	}
	if call.Standalone() && call.Failed() && call.Last().Rule == event.SaidByTool {
		reply.Kind = map[event.Outcome]string{event.Failed: "fail", event.Correction: "correct"}[call.Result.Outcome]
	}
	left := r.Step(call.Result.Earlier)
	if call.Result.Code == event.TimedOut {
		reply.Kind = "timeout"
	} else if call.Standalone() && call.Last().Stop {
		reply.Kind = "stop"
	}
	if call.Standalone() && (call.Result.Code == event.TooLarge || left.Result != nil && left.Result.Code == event.TooLarge) {
		err = errors.New("it was larger than the limit of 16 MiB; have the function return a reference to it")
	}
	memo := call.Result.Memo
	if left.IsLeftOver() {
		memo = left.Result.Memo
	}
	if memo != nil && err == nil {
		text, err = r.Unseal(*memo)
		reply.Memo = json.RawMessage(text)
	}
	if err != nil {
		return claimReply{}, refusef("step %s has run, but its result cannot be replayed: %v", call.ID, err)
	}
	return reply, nil
}

// arrivesUnchanged reports whether a function has come with the model's own arguments. If its framework has
// converted them, those that a person writes in the model's terms cannot be put in their place.
func (in *claimRequest) arrivesUnchanged(r *engine.HostedRun, slot state.Step) bool {
	if in.CallID == "" { // The slot was found by them.
		return true
	}
	fits, err := matching(r, in.Arguments, leeway{parsed: true, optional: in.Optional})
	return err == nil && fits(slot)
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
