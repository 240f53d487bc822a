package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// history is a request's items, read against the journal.
type history struct {
	// items are the client's, less any retry of a prompt. owners holds the turn that each one is a
	// call, a result or another part of, or "".
	items  []wire.Item
	owners []string
	// edited is set if the items are no longer those that the client sent.
	edited bool
	// These say what Belay adds, by the index of an item. skipped holds the turns to put back before
	// it, answers the turn whose note then follows, and notes the note to append to it.
	skipped map[int][]string
	answers map[int]string
	notes   map[int]string

	// digest is the request's [event.Place.History].
	digest string
	// prompt is the digest of the user's message that the request ends with, if it ends with one,
	// and lastPrompt the index of the last such message, or -1.
	prompt     string
	lastPrompt int
	// said holds the texts of that message and of those directly before it.
	said []string
	// echo is the last turn whose calls the items hold after that message.
	echo string
	// These are as in [engine.Request].
	shown  map[string]bool
	recent []string
	retry  bool
}

// historyReader reads a request's items in one pass.
type historyReader struct {
	*turnRequest
	*history
	// amended is set if Belay has added to any history of the run. Only then is it worth finding
	// out which turn a final answer came from.
	amended bool
	// beforeAnswer is the digest of the items before the last answer, and answerAt its index.
	beforeAnswer string
	answerAt     int
}

func (t *turnRequest) readHistory(edited bool) *history {
	h := &history{edited: edited, skipped: map[int][]string{}, answers: map[int]string{}, notes: map[int]string{}, shown: map[string]bool{},
		digest: schema.Digest(t.req.Previous), lastPrompt: -1}
	r := &historyReader{turnRequest: t, history: h, amended: engine.View(t.HostedRun, func(run *state.Run) bool { return run.Gateway.AnyAmended })}
	for rest := t.req.Items; len(rest) > 0; {
		switch item := rest[0]; item.Role {
		case wire.User:
			rest = rest[r.readUser(rest):]
		case wire.Assistant, wire.Reference:
			rest = rest[r.readAnswer(rest):]
		default:
			r.add(item, t.turnOf(item))
			rest = rest[1:]
		}
	}
	return h
}

func (r *historyReader) add(item wire.Item, owner string) {
	r.items, r.owners = append(r.items, item), append(r.owners, owner)
	if item.Role == wire.Other {
		return // System text is part of the setup.
	}
	if r.prompt = ""; owner != "" && !r.shown[owner] {
		r.shown[owner], r.recent = true, append(r.recent, owner)
	}
	if owner != "" && len(item.Calls) > 0 {
		r.echo = owner
	}
	// For an MCP or wrapped call the model gets the journal's result, whatever the client reports. So
	// what the client reports must not make two requests differ.
	if item.Role == wire.Result && owner != "" {
		if call := r.CallByID(item.Calls[0]); call.Intent != nil && !call.RanUnclaimed() {
			item.Text, item.IsError = "", false
		}
	}
	r.digest = itemDigest(r.digest, item)
}

// readUser reads a user's message, or drops a retry of the last. It returns how many items it has used.
func (r *historyReader) readUser(rest []wire.Item) int {
	if n := r.repeatedPrompt(rest); n > 0 && r.dropRetry(rest[:n], rest[n:]) {
		return n
	}
	if r.prompt == "" && !rest[0].Aside {
		r.said = nil
	}
	if r.add(rest[0], ""); rest[0].Aside {
		return 1
	}
	r.said, r.prompt, r.lastPrompt, r.echo, r.recent = append(r.said, rest[0].Text), promptDigest(rest[0]), len(r.items)-1, "", nil
	r.retry = false
	return 1
}

// repeatedPrompt returns how many of the items, from the first on, say the user's last messages again.
// Those may hold the prompt twice already, if its first sending never reached a gateway.
func (r *historyReader) repeatedPrompt(items []wire.Item) int {
	if len(r.said) == 0 || items[0].Text != r.said[0] {
		return 0
	}
	// Inside a row of user's messages, a retry can begin only where a request has ended. To compare the
	// texts at every other place too would cost the square of the row's length.
	if r.prompt != "" && len(r.turnsAt(r.digest, true))+len(r.formerTurns(r.items)) == 0 {
		return 0
	}
	for _, said := range [][]string{r.said, slices.Compact(slices.Clone(r.said))} {
		if len(items) >= len(said) && slices.EqualFunc(items[:len(said)], said, func(item wire.Item, text string) bool { return item.Role == wire.User && item.Text == text }) {
			return len(said)
		}
	}
	return 0
}

// dropRetry reports whether a prompt that stands in the history a second time, before rest, is a retry.
// Some clients keep a failed attempt in their history, and then add its prompt again. If such a client
// has noted its failure in place of an answer, dropRetry drops the note.
func (r *historyReader) dropRetry(prompt, rest []wire.Item) bool {
	attempt, digest := r.items, r.digest
	noted := r.answerAt > r.lastPrompt && !slices.ContainsFunc(r.items[r.answerAt:], func(item wire.Item) bool { return len(item.Calls) > 0 })
	if noted {
		attempt, digest = r.items[:r.answerAt], r.beforeAnswer
	}
	// If the model has been asked with the prompt in this place, the user did say it twice.
	asked := r.digest
	for _, item := range prompt {
		asked = itemDigest(asked, item)
	}
	turns := append(r.turnsAt(digest, true), r.formerTurns(attempt)...)
	if len(turns) == 0 || len(r.turnsAt(asked, false)) > 0 || noted && len(r.formerTurns(r.items, prompt)) > 0 {
		return false
	}
	// The client may have retried several times, with no gateway there to see it. If it has got further
	// since, goesOn is the exchange of its next call.
	next := slices.IndexFunc(rest, func(item wire.Item) bool {
		return len(item.Calls) > 0 || item.Role == wire.User && !slices.Contains(r.said, item.Text)
	})
	last, goesOn := next < 0, ""
	if !last {
		goesOn = r.Step(r.turnOf(rest[next])).Exchange
	}
	if noted && slices.ContainsFunc(turns, func(id string) bool { return r.finalAnswer(id, r.items[r.answerAt:]) != "" }) {
		return false // It is no note, but an answer that the model gave here.
	}
	for _, id := range turns {
		exchange := r.Step(id).Exchange
		known := engine.View(r.HostedRun, func(run *state.Run) state.Exchange { return run.Gateway.Exchanges[exchange] })
		// Format 1 did not record retries, so there only goesOn shows one.
		if retried := known.Retried || goesOn == exchange || last && r.wentUnanswered(id, noted, known); !retried {
			continue
		}
		if noted {
			r.items, r.owners, r.digest, r.answerAt = attempt, r.owners[:r.answerAt], digest, 0
			if r.echo == "" {
				r.prompt = promptDigest(r.items[r.lastPrompt])
			}
		}
		r.edited, r.retry = true, last
		return true
	}
	return false
}

// wentUnanswered reports whether the client's attempt failed at a turn, which is either the last that
// it echoes or one that it then asked for. Noted is set if the history has some text in place of an answer.
func (r *historyReader) wentUnanswered(id string, noted bool, exchange state.Exchange) bool {
	switch {
	case exchange.Final && (noted || r.echo == ""): // The client may reword answers, or keep none.
		return false
	case r.Adrift(r.Step(id).Exchange):
		return true
	case id == r.echo: // Some agents stop at a tool's result, and their user may then say the same again.
		return false
	}
	// The client asked for this turn, and its history lacks it. That proves a failure only if the client
	// does echo calls, or if equal requests are one request anyway.
	return r.echo != "" || !noted && r.Start == ""
}

// turnsAt returns the turns that were asked for with this history, latest first. If orEcho is set,
// it adds the last turn whose calls the history holds.
func (r *historyReader) turnsAt(digest string, orEcho bool) []string {
	turns := engine.View(r.HostedRun, func(run *state.Run) []string { return slices.Clone(run.Gateway.ByHistory[digest]) })
	if slices.Reverse(turns); orEcho && r.echo != "" {
		turns = append(turns, r.echo)
	}
	return turns
}

// readAnswer reads the items of one answer, and returns how many they are.
func (r *historyReader) readAnswer(rest []wire.Item) int {
	if r.echoes == nil { // Otherwise the format has no ids, and its answers have been recognised already.
		r.restoreIDs(rest)
	}
	var owners []string
	turn := ""
	for _, item := range rest {
		owner := r.turnOf(item)
		if item.Role != wire.Assistant && item.Role != wire.Reference || owner != "" && turn != "" && owner != turn {
			break
		}
		owners, turn = append(owners, owner), cmp.Or(turn, owner)
	}
	answer := rest[:len(owners)]
	r.beforeAnswer, r.answerAt = r.digest, len(r.items)
	if r.amended && turn == "" {
		turn = r.findFinal(answer)
	}
	if r.amended && turn != "" && !r.shown[turn] {
		r.putBack(r.Step(turn))
	}
	digest := r.digest
	for i, item := range answer {
		r.add(item, cmp.Or(owners[i], turn))
	}
	// Clients keep more or less of an answer's text and reasoning, but its calls say which one it is.
	if turn != "" && r.echo == turn {
		r.digest = schema.Digest(digest, "turn", turn)
	}
	return len(answer)
}

// followers returns the turns at which an answer to the history so far may have begun.
func (r *historyReader) followers() []string {
	candidates := r.turnsAt(r.digest, false)
	if r.echo != "" {
		candidates = append(candidates, r.NextTurn(r.echo))
	} else if len(candidates) == 0 { // The client may have trimmed or summarised what came before the prompt.
		candidates = engine.View(r.HostedRun, func(run *state.Run) []string { return slices.Clone(run.Gateway.Amended[r.prompt]) })
		slices.Reverse(candidates)
	}
	return candidates
}

// findFinal returns the turn that a final answer came from, or "". Such an answer has no id, so it
// is known by what precedes it and by its text.
func (r *historyReader) findFinal(answer []wire.Item) string {
	for _, id := range r.followers() {
		if final := r.finalAnswer(id, answer); final != "" && !r.shown[final] {
			return final
		}
	}
	return ""
}

// finalAnswer starts at a turn, and steps over those that were skipped for the client. If it then
// stands at a final answer with the items' text, it returns that turn. Otherwise it returns "".
func (r *historyReader) finalAnswer(id string, items []wire.Item) string {
	for r.Step(id).Hidden {
		id = r.NextTurn(id)
	}
	turn := r.Turn(id)
	if turn.Answer.Result == nil || !isPlainAnswer(turn) {
		return ""
	}
	var text strings.Builder
	for _, item := range items {
		text.WriteString(itemText(item))
	}
	if strings.TrimSpace(r.Masker().Known(text.String())) != strings.TrimSpace(model.Text(turn.Answer.Result.Answer.Parts)) {
		return ""
	}
	return id
}

// putBack restores what Belay added to the history before a turn: the turns that the client was taken
// past, and the note on its prompt. They must stand in every later request, in the same place, because
// the provider's cache and its signatures on the model's thinking depend on it.
func (r *historyReader) putBack(turn state.Step) {
	first := turn
	var skipped []string
	for before := r.Step(first.Place.After); before.Hidden && !r.shown[before.ID]; before = r.Step(first.Place.After) {
		first, skipped = before, append(skipped, before.ID)
	}
	if place := first.Place; place.Note != "" && place.Prompt != "" && r.prompt == place.Prompt {
		r.notes[r.lastPrompt] = place.Note
	}
	// A history that the provider has kept for the client already holds the note.
	if note := turn.Place.Note; note != "" && turn.Place.After != "" && !slices.Contains(r.said, note) {
		r.answers[len(r.items)] = turn.ID
	}
	if slices.Reverse(skipped); len(skipped) == 0 {
		return
	}
	for _, id := range skipped {
		r.shown[id], r.recent = true, append(r.recent, id)
	}
	// A history with the turns put back must have the digest of one that never lacked them.
	if r.skipped[len(r.items)] = skipped; r.digest == first.Place.History {
		r.digest = turn.Place.History
	} else {
		r.digest = schema.Digest(r.digest, turn.ID)
	}
}
