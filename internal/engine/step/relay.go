package step

import (
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/model"
)

// Relay is a model behind the gateway. It ignores the executor's request, and sends the client's.
type Relay interface {
	model.Model
	// Unfit returns why the client's request cannot be written for this model, or nil.
	Unfit() *failure.Error
	// Edited shows a visitor the pieces of the request, and returns a model that sends it with the visitor's edits.
	Edited(repair.Visitor) model.Model
	// Blank reports whether the answer that has just come holds nothing else than its text and its
	// calls, and whether the client has yet to be sent any of it.
	Blank() bool
}

func (t *Target) unfit() *failure.Error {
	if t.relay == nil {
		return nil
	}
	return t.relay.Unfit()
}

// emptyAnswer is the rule of an answer that was set aside.
const emptyAnswer = "empty-answer"

// setsAside keeps an empty answer from the gateway's client while there is another model to ask. The
// client gets it after all if none of them answers. A request that may have written is never sent on.
func (a *attempt) setsAside(result *event.Result) bool {
	untried := func(t *Target) bool { return t != a.target && a.step.Round[t.id].Count == 0 && t.unfit() == nil }
	if a.target.relay == nil || a.target.hosted || !isEmpty(result.Answer) || !a.target.relay.Blank() || !slices.ContainsFunc(a.spec.Targets, untried) {
		return false
	}
	a.record.Usage, result.Answer.Usage = new(result.Answer.Usage), model.Usage{} // The tokens are counted once.
	if result.Route = a.target.id; a.spec.blank == nil {
		a.spec.blank = result
	}
	return true
}

// isEmpty is false for an answer that was cut off, since a client may ask for one token just to test its key.
func isEmpty(answer *model.Answer) bool {
	return answer.Finish == model.Complete && len(model.Calls(answer.Parts)) == 0 && strings.TrimSpace(model.Text(answer.Parts)) == ""
}
