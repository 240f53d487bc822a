package transcript

import (
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/model"
)

// AskingForDiagnosis returns the history with a request for a diagnosis of a turn.
func (tr *Transcript) AskingForDiagnosis(t state.Turn) []model.Message {
	return append(tr.Messages(), userText(diagnosisRequest(t)))
}

// Replaceable reports whether a diagnosis can take the place of a turn. That is so if all of its calls
// were rejected as the model made them, surely had no effect, and brought only the text of an error.
func Replaceable(t state.Turn) bool {
	leftMore := func(call state.Step) bool {
		r := call.Result
		return r.Outcome != event.Correction || r.Changed || r.State != nil || call.Unsure || call.Edited || len(r.Media) > 0
	}
	return len(t.Calls) > 0 && !slices.ContainsFunc(t.Calls, leftMore)
}

// Diagnosed adds the diagnosis of the last turn's failures, if one was asked for.
func (tr *Transcript) Diagnosed(reflection state.Step) {
	result, diagnosis := reflection.Result, ""
	if result == nil {
		return
	}
	if result.Answer != nil {
		diagnosis = strings.TrimSpace(model.Text(result.Answer.Parts))
	}
	switch {
	case diagnosis == "":
		tr.note(reflectOnFailure)
	case result.Replaces:
		tr.note(inPlaceOf(tr.dropLastAnswer(), diagnosis))
	default:
		tr.note(afterFailure(diagnosis))
	}
}

// dropLastAnswer takes the latest answer out of the history, and returns the results of its calls.
// The warnings that follow it stay.
func (tr *Transcript) dropLastAnswer() []result {
	at := len(tr.entries) - 1
	for tr.entries[at].note {
		at--
	}
	results, warnings := tr.entries[at].results, tr.entries[at+1:]
	// Clipping makes the next message go to a new array, since earlier requests share this one.
	tr.entries = slices.Clip(tr.entries[:at])
	tr.messages = slices.Clip(tr.messages[:len(tr.messages)-len(warnings)-2]) // The answer and its results are two.
	for _, warning := range warnings {
		tr.push(warning)
	}
	for _, r := range results {
		if said := (mistake{r.Name, r.Text}); tr.told[said] == r.CallID {
			delete(tr.told, said)
		}
	}
	return results
}
