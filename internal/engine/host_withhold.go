package engine

import (
	"cmp"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
)

// withhold keeps back an answer that a client must not act on, and gives its calls
// results that correct the model. It reports whether the answer is withheld.
func (q *Request) withhold(t state.Turn, served Served) (bool, error) {
	if !t.Answer.Withheld && slices.ContainsFunc(t.Calls, q.hasBegun) {
		return false, nil
	}
	objections, reason := make([]*event.Result, len(t.Calls)), ""
	for i, call := range t.Calls {
		if call.Result != nil {
			continue
		}
		if objections[i] = q.object(t, call, served.Streaming, i < len(served.Builtin) && served.Builtin[i]); objections[i] == nil {
			continue
		}
		if reason = cmp.Or(reason, objections[i].Text); objections[i].Outcome == event.Skipped {
			reason = "it repeats a call of " + call.Tool + " that was already made"
		}
	}
	if !t.Answer.Withheld {
		if reason == "" {
			return false, nil
		}
		if err := q.log.Commit(&event.Event{Type: event.Withheld, Step: t.Answer.ID, Reason: q.x.ErrorText(reason)}); err != nil {
			return false, err
		}
	}
	for i, call := range t.Calls {
		if call.Result != nil {
			continue
		}
		bystander := turn.Failure("not run, because of another call in the same answer; ask for it again if it is still needed")
		if err := q.x.Finish(q.ctx, call.ID, cmp.Or(objections[i], bystander)); err != nil {
			return false, err
		}
	}
	return true, nil
}

// hasBegun reports whether anything may have come of a call.
func (r *HostedRun) hasBegun(call state.Step) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return call.Exposed || call.Intent != nil || call.Attempts > 0 || call.Result != nil || call.Hold != nil || call.Approved || r.claims[call.ID] > 0
}

// object returns the result that a call is to get in place of being served, or nil.
func (q *Request) object(t state.Turn, call state.Step, streaming, builtin bool) *event.Result {
	c := turn.NewCall(call, nil, q.x.Unseal)
	if builtin || q.offers(call.Tool) {
		c.Definition = q.toolOf(call)
	}
	// Some clients would repair a malformed call, and run what the model never asked for.
	rejection := c.VetForm(q.offerTo(c.ID, turn.Offer{Tools: q.Tools, Masked: mask.HasPlaceholder(c.Input) && q.x.Masker.Seal(q.Body, "").Hides()}))
	// A repeat that is not withheld here is still caught by [Request.guard]. A client that claims its
	// calls can then be served it as a replay, which breaks no stream.
	if rejection != nil || t.Answer.Served > 0 || c.Definition.OnRepeat == belaytype.RepeatAsk || streaming && q.comesBack(call) {
		return rejection
	}
	return q.repeated(t, call)
}
