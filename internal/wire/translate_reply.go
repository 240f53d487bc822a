package wire

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Reply is a model's answer on its way to a client of another format.
type Reply struct {
	// ID is random. A format makes the ids of the answer and its parts from it.
	ID string
	// Model is the one that answers, which is not the one that the client named.
	Model   string
	Created int64

	Text      string
	Calls     []ReplyCall
	Truncated bool
	Usage     model.Usage
}

// ReplyCall is a call as its client is to get it.
type ReplyCall struct {
	ClientTool
	ID string
	// Arguments is what the model wrote, which need not be JSON.
	Arguments string
}

// Object returns the arguments for a format that has them as JSON. Any but an object stay
// text, so that the gateway rejects the call.
func (c ReplyCall) Object() any {
	if TooDeep(c.Arguments) || HistoryArguments(c.Arguments) != c.Arguments {
		return c.Arguments
	}
	return Raw(c.Arguments)
}

// NewReply begins the answer of a model.
func NewReply(model string) *Reply {
	return &Reply{ID: rand.Text(), Model: model, Created: time.Now().Unix()}
}

// HoldsText reports whether an answer's text must be checked whole before a client sees any of it.
func (p *Portable) HoldsText() bool { return p.Output != nil && p.Output.Schema == nil }

// Complete fills in a reply from the model's answer. It holds the answer to those of the
// client's settings that not every provider enforces.
func (p *Portable) Complete(r *Reply, answer *model.Answer) error {
	if answer.Finish == model.Unfinished {
		return InBody(failure.Permanent, Untranslatable, "the model paused its answer, which a client of another format cannot continue")
	}
	r.Text, r.Truncated, r.Usage = model.Text(answer.Parts), answer.Finish == model.Truncated, answer.Usage
	for _, part := range answer.Parts {
		switch {
		case part.Media != nil:
			return InBody(failure.Permanent, Untranslatable, fmt.Sprintf("the answer has an attachment of type %.60q, which the client's format cannot carry", part.Media.Type))
		case part.Call == nil:
		case p.Serial && len(r.Calls) > 0: // The model is never shown the others, and asks for them again.
			p.LeaveOut("calls after the first")
		default:
			call, err := p.replyCall(*part.Call, r.Truncated)
			if err != nil {
				return err
			}
			r.Calls = append(r.Calls, call)
		}
	}
	if p.HoldsText() && len(r.Calls) == 0 && !r.Truncated && !Blank(r.Text) {
		if r.Text = schema.WithoutFence(r.Text); !json.Valid([]byte(r.Text)) {
			return badOutput("schema-mismatch", "the answer must be JSON and nothing else")
		}
	}
	return nil
}

// Untranslatable is the [failure.Error.Rule] of a request or an answer that the other side's format cannot carry.
const Untranslatable = "untranslatable"

func (p *Portable) replyCall(call model.Call, truncated bool) (ReplyCall, error) {
	// Every provider accepts an id of nine letters and digits, so the client can take it back to its own.
	made := ReplyCall{ClientTool: cmp.Or(p.offered[call.Name], ClientTool{Name: call.Name}), ID: rand.Text()[:9], Arguments: call.Arguments}
	if made.Arguments == "" && !truncated {
		made.Arguments = "{}"
	}
	if made.FreeText {
		input := gjson.Get(HistoryArguments(call.Arguments), freeTextField)
		if input.Type != gjson.String {
			return made, badOutput("malformed-call", fmt.Sprintf("the arguments of %s must be an object with the text %q", call.Name, freeTextField))
		}
		made.Arguments = input.Str
	}
	return made, nil
}
