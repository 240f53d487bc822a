package turn

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

const (
	warnAtSameErrors = 5
	failAtSameErrors = 10
)

// streak recognises a model that keeps meeting one error, whatever arguments it tries.
type streak struct {
	gist   string
	length int
}

// add returns how many turns in a row, up to this one, have ended in one error.
func (s *streak) add(t state.Turn, rules Rules) int {
	if len(t.Calls) == 0 || polls(t, rules) || slices.ContainsFunc(t.Calls, isAnswered) {
		*s = streak{}
		return 0
	}
	for _, call := range t.Calls {
		if gist := gistOf(call); gist != s.gist {
			*s = streak{gist: gist}
		}
	}
	s.length++
	return s.length
}

// brokenTool names the permanent failures that say nothing about the matter that the call was for.
var brokenTool = []string{"unrecognised", "broken-tool", "unsupported", "unusable", "challenge", "region", "redirect", "told-not-to-retry", "panic"}

// isAnswered reports whether a call has taught the model something about its own arguments. A card that
// is declined or a file that is not there does that, and a batch may well meet it many times over.
func isAnswered(call state.Step) bool {
	last := call.Last()
	return !call.Failed() || last.Class == failure.Refused || last.Rule == event.NotFound || failure.NotFound(0, call.Result.Text) ||
		last.Class == failure.Permanent && !slices.Contains(brokenTool, last.Rule)
}

// serial tells one occurrence of an error from the next. A line number does not, since the next line may be progress.
var serial = regexp.MustCompile(`(?i)\battempt[ :#]+\d+|\bref(?:erence)?[ :#]+\w*\d\w*`)

// gistOf returns the words of a call's error, less its stamps, its serial and the words that it quotes from the arguments.
func gistOf(call state.Step) string {
	words := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	}
	quoted := map[string]bool{}
	for _, word := range words(call.Arguments.Text) {
		quoted[word] = true
	}
	own := slices.DeleteFunc(words(serial.ReplaceAllString(withoutStamps(call.Result.Text), "")), func(word string) bool { return quoted[word] })
	return cmp.Or(strings.Join(own, " "), call.Tool)
}
