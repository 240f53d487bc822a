package transcript

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// All that Belay itself says to a model about a failure is in this file.
const (
	// A small model that is asked only to think and try again explains the mistake and stops, so
	// reflectOnCall asks for the call itself. realmodel/README.md says how to measure a new wording.
	reflectOnCall    = "Work out why, and answer with a corrected call that does what the user asked. If none can, say so."
	reflectOnAnswer  = "Work out why this failed and what to change, then try again."
	reflectOnFailure = "Work out why this failed and what to change. If nothing can help, say so plainly."
	diagnoseFailure  = "Call no tool now. In a few sentences, work out why that failed and what exactly you will change."
	diagnoseMistake  = "Call no tool now. In one or two sentences, say why that failed and which exact arguments would do what the user asked."
	loopWarning      = "You have made the same calls with the same results three times. Do something different, " +
		"or give your final answer. One more repetition ends the run."
	stuckWarning = "Your last five turns have all ended in the same error, whatever the arguments. Do something different, " +
		"or give your final answer. Five more end the run."
	ledgerHeading = "Already done:"
	skipped       = "Not run again: this call was already made. Its result was:\n"
	madeEarlier   = "Not run: an equal call was made earlier, perhaps for other work. Call again only if it must run again. " +
		"The earlier call's result was:\n"
	earlierWrites = "[Note from Belay: an earlier attempt has already made the calls below, perhaps for other work. Do not repeat one needlessly.]"
	degraded      = "The tool is unavailable. This is a stand-in answer, which may be out of date:\n"
	denied        = "A person denied this call, and it was not run. Do not repeat it."

	// maxQuote bounds the arguments and the outline that follow an error.
	maxQuote = 300
	// maxNoted is how many writes a note lists, and maxNoteLine the most bytes for each.
	maxNoted, maxNoteLine = 10, 200
)

// word gives a result its final text. An error that the history already holds is
// referred to, so that it does not pile up.
func (tr *Transcript) word(r result) *model.Result {
	worded := r.Result
	worded.IsError = !r.outcome.OK()
	switch r.outcome {
	case event.Succeeded:
	case event.Skipped:
		worded.Text = skipped + r.Text
		if r.warning != "" {
			worded.Text = "Warning: " + r.warning + "\n" + worded.Text
		}
	case event.Degraded:
		worded.Text = degraded + r.Text
	case event.Denied:
		worded.Text = cmp.Or(r.warning, denied)
		if r.Text != "" {
			worded.Text += " Their reason: " + r.Text
		}
	case event.Correction, event.Failed:
		worded.Text = "Error: " + r.Text + r.advice
		if first, told := tr.told[mistake{r.Name, r.Text}]; told {
			worded.Text = fmt.Sprintf("Error: the same as for the earlier call of %s (%s).%s", r.Name, first, r.advice)
		} else if tr.told == nil {
			tr.told = map[mistake]string{{r.Name, r.Text}: r.CallID}
		} else {
			tr.told[mistake{r.Name, r.Text}] = r.CallID
		}
	}
	return &worded
}

// Word gives one result the text that a model is shown, where another program keeps
// the history.
func Word(r event.Result, reflect bool) *model.Result {
	plain := result{Result: model.Result{Text: r.Text, Media: r.Media, IsError: !r.Outcome.OK()}, outcome: r.Outcome, warning: r.Warning}
	if r.Earlier != "" {
		plain.Text = madeEarlier + r.Text
	}
	if r.Reported || r.Earlier != "" {
		return &plain.Result
	}
	if reflect {
		plain.advice = "\n" + reflectOnFailure
	}
	return new(Transcript).word(plain)
}

// EarlierWrites returns the note that tells a model of the latest of these writes, which its history
// does not show. It returns "" if there are none.
func EarlierWrites(writes []state.Step) string {
	if len(writes) == 0 {
		return ""
	}
	lines := []string{earlierWrites}
	for _, write := range writes[max(0, len(writes)-maxNoted):] {
		outcome := "outcome unknown"
		if write.Failed() {
			outcome = "error: " + write.Result.Text
		} else if write.Result != nil {
			outcome = "result: " + write.Result.Text
		}
		call := mask.Cut(write.Tool+"("+write.Arguments.Text+")", maxNoteLine/2)
		lines = append(lines, strings.Join(strings.Fields("- "+call+" "+mask.Cut(outcome, maxNoteLine-len(call)-4)), " "))
	}
	return strings.Join(lines, "\n")
}

// Advice returns what Belay's own loop would tell a model after a turn that has just been judged, for
// a program that keeps the history itself. It leaves out what [Word] has already said.
func Advice(progress *turn.Progress, t state.Turn, outcome turn.Outcome, rules turn.Rules) string {
	tr := &Transcript{Progress: *progress}
	var notes []string
	for _, call := range t.Calls {
		if advice := tr.adviceOnCall(call, rules); advice != "" && (call.Result.Reported || call.Result.Outcome == event.Correction) {
			notes = append(notes, "Your call of "+call.Tool+"("+mask.Cut(call.Arguments.Text, maxQuote)+") has failed."+advice)
		}
	}
	return strings.Join(append(notes, tr.notesOn(t, outcome, rules)...), "\n\n")
}

// notesOn returns the messages that follow a turn whose answer was rejected, or that is part of a loop.
func (tr *Transcript) notesOn(t state.Turn, outcome turn.Outcome, rules turn.Rules) (notes []string) {
	if rejection := t.Vetting.Result; rejection != nil {
		notes = append(notes, "Your answer was not accepted: "+rejection.Text+adviceOnAnswer(rules))
	}
	if outcome.Looping {
		notes = append(notes, loopWarning)
	}
	if outcome.Stuck {
		notes = append(notes, stuckWarning)
	}
	return notes
}

// diagnosisRequest asks what went wrong in a turn.
func diagnosisRequest(t state.Turn) string {
	request, quotes := diagnoseFailure, ""
	for _, call := range t.Calls {
		if call.Result.Outcome == event.Correction {
			request, quotes = diagnoseMistake, quotes+malformedArguments(call)
		}
	}
	return request + quotes
}

func afterFailure(diagnosis string) string {
	return "Your diagnosis of that failure:\n" + diagnosis + "\n\nNow act on it."
}

// Resolved tells the model what a person found after its request had failed, in the middle of
// tools that the provider runs.
func Resolved(r event.Result) string {
	return "Your last request broke off after the provider had run tools for you. Do not run them again. This is what happened: " + r.Text
}

func (tr *Transcript) adviceOnCall(step state.Step, rules turn.Rules) string {
	switch {
	case !step.Failed():
		return ""
	case !rules.Reflect:
		return lessonOf(step)
	case step.Result.Outcome == event.Failed:
		return "\n" + reflectOnFailure
	}
	advice := malformedArguments(step)
	// A call that has reached its service fits the schema, and the outline would only mislead.
	if outline := rules.Tool(step.Tool).Outline; step.Result.Route == "" && outline != nil && outline() != "" {
		advice += "\nExpected: " + mask.Cut(outline(), maxQuote)
	}
	if tr.WasRejected(step) {
		advice += "\nThese very arguments were already rejected."
	}
	return advice + lessonOf(step) + "\n" + reflectOnCall
}

// malformedArguments quotes arguments in whose place the history holds {}. The model can see all others.
func malformedArguments(step state.Step) string {
	if isObject(step.Arguments.Text, false) {
		return ""
	}
	return "\nYou sent: " + mask.Cut(step.Arguments.Text, maxQuote)
}

func lessonOf(step state.Step) string {
	if step.Result.Lesson == "" {
		return ""
	}
	return "\nWhat fixed this error in an earlier run: " + step.Result.Lesson
}

// adviceOnAnswer follows the rejection of a whole answer.
func adviceOnAnswer(rules turn.Rules) string {
	if !rules.Reflect {
		return ""
	}
	return "\n" + reflectOnAnswer
}
