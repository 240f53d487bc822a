package transcript

import (
	"strings"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/model"
)

// Diagnosed adds the model's diagnosis of the last turn's failures.
func (tr *Transcript) Diagnosed(reflection state.Step) {
	if result := reflection.Result; result != nil && result.Answer != nil {
		if text := strings.TrimSpace(model.Text(result.Answer.Parts)); text != "" {
			tr.note("Your diagnosis of that failure:\n" + text + "\n\nNow act on it.")
		}
	}
}

// AskingForDiagnosis returns the history with a request for a diagnosis.
func (tr *Transcript) AskingForDiagnosis() []model.Message {
	return append(tr.Messages(), userText(diagnosisRequest))
}
