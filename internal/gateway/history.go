package gateway

import (
	"slices"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
)

// segment is the part of a history from one prompt up to the next.
type segment struct {
	// prompt is the user's messages that open it, with any system text, and rest is
	// what follows them.
	prompt, rest []wire.Item
	// said holds the prompt's distinct texts. Own covers them, and digest covers those
	// of the segments before too.
	said        []string
	own, digest string
}

// history is a request's items, cut at its prompts.
type history struct {
	segments []segment
	// edited is set if the items are no longer those that the client sent.
	edited bool
}

func (h *history) last() *segment { return &h.segments[len(h.segments)-1] }

// readHistory finds the prompts among the items. A user's message that follows tool
// results is an aside, and no prompt.
func (t *turnRequest) readHistory(items []wire.Item, prior string) history {
	h := history{segments: []segment{{digest: schema.Digest(prior)}}}
	for _, item := range items {
		s := h.last()
		switch answered := item.Role == wire.User && endsInAnswer(s.rest); {
		case answered && slices.Equal(s.said, []string{item.Text}) && t.isUnanswered(s.digest):
			// What passes for an answer is the client's note of its failure, and this is its retry.
			s.rest, h.edited = s.rest[:len(s.rest)-1], true
		case answered:
			h.segments = append(h.segments, segment{digest: s.digest})
			h.last().add(item)
		case len(s.rest) == 0 && (item.Role == wire.User || item.Role == wire.Other):
			s.add(item)
		default:
			s.rest = append(s.rest, item)
		}
	}
	h.edited = t.dropRetry(h.last()) || h.edited
	return h
}

func (s *segment) add(item wire.Item) {
	s.prompt = append(s.prompt, item)
	if item.Role == wire.User && !slices.Contains(s.said, item.Text) {
		s.said, s.own, s.digest = append(s.said, item.Text), schema.Digest(s.own, item.Text), schema.Digest(s.digest, item.Text)
	}
}

// dropRetry removes the prompt from the end of a segment, where a client that keeps
// its failed attempts has sent it again.
func (t *turnRequest) dropRetry(s *segment) (dropped bool) {
	items, keep := &s.rest, 0
	if len(s.rest) == 0 {
		items, keep = &s.prompt, len(s.said)
		if len(t.exchanges(s.digest)) == 0 {
			return false
		}
	} else if tail := s.tail(); slices.ContainsFunc(s.rest, func(item wire.Item) bool { return item.Role == wire.Result }) {
		// If the model has not been asked without it, the user is saying it again.
		if next := t.Step(t.NextTurn(t.lastEcho(s.rest))).Place; next == nil || next.Tail == digestOf(tail) {
			return false
		}
	}
	isPrompt := func(item wire.Item, text string) bool { return item.Role == wire.User && item.Text == text }
	for n := len(s.said); n > 0 && len(*items) >= n && countUsers(*items)-n >= keep && slices.EqualFunc((*items)[len(*items)-n:], s.said, isPrompt); {
		*items, dropped = (*items)[:len(*items)-n], true
	}
	return dropped
}

func countUsers(items []wire.Item) int { return len(only(items, wire.User)) }

func only(items []wire.Item, role wire.Role) []wire.Item {
	return slices.DeleteFunc(slices.Clone(items), func(item wire.Item) bool { return item.Role != role })
}

// tail returns what a segment has after its last call or result, less system text.
func (s *segment) tail() (tail []wire.Item) {
	for _, item := range s.rest {
		if len(item.Calls) > 0 {
			tail = nil
		} else if item.Role != wire.Other {
			tail = append(tail, item)
		}
	}
	return tail
}

func digestOf(items []wire.Item) (digest string) {
	for _, item := range items {
		if digest = schema.Digest(digest, item.Text); item.Role != wire.User {
			digest = schema.DigestText(digest, item.Raw)
		}
	}
	return digest
}

func endsInAnswer(items []wire.Item) bool {
	for _, item := range slices.Backward(items) {
		if item.Role != wire.Other {
			return item.Role != wire.Result && item.Role != wire.User && len(item.Calls) == 0
		}
	}
	return false
}

// exchanges returns the first turns of those with these prompts, oldest first.
func (t *turnRequest) exchanges(digest string) []string {
	return engine.View(t.HostedRun, func(run *state.Run) []string { return slices.Clip(run.Gateway.ByPrompts[digest]) })
}

func (t *turnRequest) isAnswered(exchange string) bool {
	return engine.View(t.HostedRun, func(run *state.Run) bool { return run.Gateway.Answered[exchange] })
}

func (t *turnRequest) isUnanswered(prompts string) bool {
	return slices.ContainsFunc(t.exchanges(prompts), func(first string) bool { return !t.isAnswered(first) })
}

// lastEcho returns the turn of the last call that the items echo, or "".
func (t *turnRequest) lastEcho(items []wire.Item) string {
	for _, item := range slices.Backward(items) {
		for _, id := range item.Calls {
			if call := t.CallByID(id); call.Begun() {
				return state.TurnOf(call.ID)
			}
		}
	}
	return ""
}
