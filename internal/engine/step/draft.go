package step

import "github.com/belay/belay/internal/engine/draft"

// DraftRun names the executor's run on the board of drafts.
func (x *Executor) DraftRun() draft.Run { return draft.Run{ID: x.About.ID, Nonce: x.Nonce} }

// drafting returns a prompt whose text also goes to the step's draft, if it has one.
func (x *Executor) drafting(prompt Prompt, stepID string) Prompt {
	if !x.Drafts.Keeping() {
		return prompt
	}
	both := prompt
	both.OnText = func(text string) {
		if x.Drafts.Write(x.DraftRun(), stepID, text); prompt.OnText != nil {
			prompt.OnText(text)
		}
	}
	both.OnReset = func() {
		if x.Drafts.Reset(x.DraftRun(), stepID); prompt.OnReset != nil {
			prompt.OnReset()
		}
	}
	return both
}
