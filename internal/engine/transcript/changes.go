package transcript

import (
	"fmt"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// This file tells a model what people have changed about its calls: by editing, undoing or rewinding.

// maxEdit bounds the edited arguments that a model is shown.
const maxEdit = 8 << 10

// EditNotice returns what precedes the result of a call whose arguments a person has replaced, or "".
func EditNotice(call state.Step) string {
	if !call.Edited || call.Result.Outcome == event.Denied {
		return ""
	}
	return "A person has changed the arguments of this call to: " + mask.Cut(call.Arguments.Text, maxEdit) + "\n"
}

// tell words a result, with all that must precede it.
func (tr *Transcript) tell(r result) *model.Result {
	worded := tr.word(r)
	if r.earlier {
		worded.Text = madeEarlier + r.Text
	}
	worded.Text = r.preface + worded.Text
	return worded
}

// TellOfEarlier adds a note about writes that stand, and that the history does not show.
func (tr *Transcript) TellOfEarlier(writes []state.Step) {
	if note := EarlierWrites(writes); note != "" {
		tr.push(entry{message: userText(note), ledger: true})
	}
}

// tellOfUndone adds a note about the calls of an earlier run that have been taken back, or may have been.
func (tr *Transcript) tellOfUndone(run *state.Run) {
	if !run.Undoing() {
		return
	}
	var lines []string
	for _, write := range run.Made() {
		call := fmt.Sprintf("- %s(%s)", write.Tool, mask.Cut(write.Arguments.Text, maxQuote))
		if run.IsUndone(write.ID) {
			lines = append(lines, call)
		} else if run.Step(state.UndoID(write.ID)).MayHaveRun() {
			lines = append(lines, call+", unless its undo has failed, which is not known")
		}
	}
	if lines != nil {
		tr.push(entry{message: userText("[Note from Belay: the calls below have since been undone.]\n" + strings.Join(lines, "\n")), ledger: true})
	}
}
