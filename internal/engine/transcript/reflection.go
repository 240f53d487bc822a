package transcript

import (
	"strings"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/model"
)

// AskingForDiagnosis returns the history with a request for a diagnosis of a turn.
func (tr *Transcript) AskingForDiagnosis(t state.Turn) []model.Message {
	return append(tr.Messages(), userText(diagnosisRequest(t)))
}

// Diagnosed adds the diagnosis of the last turn's failures. If one was asked for in vain, the model
// is asked to make its own.
func (tr *Transcript) Diagnosed(reflection state.Step) {
	result := reflection.Result
	if result == nil {
		return
	}
	note := reflectOnFailure
	if result.Answer != nil {
		if diagnosis := strings.TrimSpace(model.Text(result.Answer.Parts)); diagnosis != "" {
			note = afterFailure(diagnosis)
		}
	}
	tr.note(note)
}
