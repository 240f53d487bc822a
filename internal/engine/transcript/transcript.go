// Package transcript turns an agent's journaled turns into what its model is
// sent, with the wording of failures and the shrinking after an overflow. It is a pure fold, so
// a continued run rebuilds the same history, and a turn costs the same however
// many came before.
package transcript

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Transcript is the history of one agent, and of those that it hands off to.
// The zero value is empty.
type Transcript struct {
	entries  []entry
	messages []model.Message
	// told holds the id of the call with which each error was first told in full.
	told map[mistake]string
	// shrunk counts the halvings that have been made for the request of one step.
	shrunk struct {
		step  string
		times int
	}
	// promptAt indexes the prompt of the current run among the entries.
	promptAt int
	// bytes is about how much memory the entries take.
	bytes int
	turn.Progress
}

// entry is a user's message, or an answer with the results of its calls.
type entry struct {
	message model.Message
	results []result
	// note and ledger are user's messages that Belay wrote: about a failure, and in
	// place of calls that changed something.
	note, ledger bool
}

// result is a call's result before it is worded.
type result struct {
	model.Result
	outcome event.Outcome
	changed bool
	// advice follows an error, and warning precedes a result that stands in for the call.
	advice, warning string
	// preface comes before all else, and earlier is set if the result is that of a left-over write.
	preface string
	earlier bool
}

type mistake struct{ tool, text string }

// Messages returns the history. The caller must not change it.
func (tr *Transcript) Messages() []model.Message { return slices.Clip(tr.messages) }

// Bytes returns about how much memory the history takes.
func (tr *Transcript) Bytes() int { return tr.bytes }

// Clone returns a history that can go on, from its next prompt, without changing this one.
func (tr *Transcript) Clone() Transcript {
	return Transcript{entries: slices.Clip(tr.entries), messages: slices.Clip(tr.messages), told: maps.Clone(tr.told), bytes: tr.bytes}
}

// Prompt starts a run: the history goes on, and the counts start afresh.
func (tr *Transcript) Prompt(parts []model.Part) {
	tr.Progress, tr.promptAt, tr.shrunk.step = turn.Progress{}, len(tr.entries), ""
	tr.push(entry{message: model.Message{Role: model.User, Parts: parts}})
}

// Add folds in a turn whose steps have all finished.
func (tr *Transcript) Add(t state.Turn, rules turn.Rules) turn.Outcome {
	tr.ShrinkFor(t.Answer)
	outcome := tr.Judge(t, rules)

	if answer := t.Answer.Result; answer.Answer == nil && answer.Outcome.OK() {
		tr.push(entry{message: userText(Resolved(*answer)), ledger: true}) // Shrinking must keep it.
	} else if answer.Answer == nil {
		tr.note("Your last answer could not be used: " + answer.Text + adviceOnAnswer(rules))
	} else if len(answer.Answer.Parts) > 0 {
		tr.push(tr.answerEntry(t, rules))
	}
	for _, note := range tr.notesOn(t, outcome, rules) {
		tr.note(note)
	}
	tr.Remember(t, rules)
	return outcome
}

func userText(text string) model.Message {
	return model.Message{Role: model.User, Parts: []model.Part{{Text: text}}}
}

func (tr *Transcript) note(text string) { tr.push(entry{message: userText(text), note: true}) }

// safeInName replaces a character that providers do not allow in the name of a tool.
func safeInName(r rune) rune {
	if r == '-' || r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
		return r
	}
	return '_'
}

func (tr *Transcript) answerEntry(t state.Turn, rules turn.Rules) entry {
	answer := t.Answer.Result
	e := entry{message: model.Message{Role: model.Assistant, Parts: slices.Clone(answer.Answer.Parts), Origin: answer.Origin}}
	for i, part := range e.message.Parts {
		if part.Call == nil {
			continue
		}
		// Providers reject a history that holds the model's own malformed calls.
		call, step := *part.Call, t.Calls[len(e.results)]
		call.Name = strings.Map(safeInName, call.Name)
		call.Name = call.Name[:min(len(call.Name), 64)]
		if !isObject(call.Arguments, step.Result.Outcome.OK()) {
			call.Arguments = "{}"
		}
		e.message.Parts[i].Call = &call

		r := result{outcome: step.Result.Outcome, changed: step.Result.Changed, warning: step.Result.Warning, advice: tr.adviceOnCall(step, rules),
			Result: model.Result{CallID: call.ID, Name: call.Name, Text: step.Result.Text, Media: step.Result.Media}}
		r.earlier, r.preface = step.Result.Earlier != "", EditNotice(step)
		e.results = append(e.results, r)
	}
	return e
}

func isObject(text string, vetted bool) bool {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return false
	}
	if vetted {
		return json.Valid([]byte(text)) // Masking may have broken it.
	}
	_, err := schema.Parse(text)
	return err == nil
}

func (tr *Transcript) push(e entry) {
	tr.entries, tr.bytes = append(tr.entries, e), tr.bytes+e.bytes()
	tr.messages = append(tr.messages, e.message)
	if len(e.results) == 0 {
		return
	}
	parts := lists.Map(e.results, func(r result) model.Part { return model.Part{Result: tr.tell(r)} })
	tr.messages = append(tr.messages, model.Message{Role: model.ToolResults, Parts: parts})
}

// bytes counts media in full, which [entry.size] does not, and allows for the structures around the content.
func (e entry) bytes() int {
	const structures = 512
	bytes := structures + e.size()
	for _, part := range e.message.Parts {
		if part.Media != nil {
			bytes += len(part.Media.Data)
		}
	}
	for _, r := range e.results {
		for _, media := range r.Media {
			bytes += len(media.Data)
		}
	}
	return bytes
}
