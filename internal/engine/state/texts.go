package state

import (
	"cmp"
	"iter"
	"strconv"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/model"
)

// Prompt returns what a person knows the run by. For a gateway run that is the first message of
// its user, or its first standalone step if no user has written.
func (r *Run) Prompt() string {
	if r.Start.Door != event.Gateway {
		return model.Text(r.Start.Prompt)
	}
	firstStep := ""
	for n := 1; n <= r.Gateway.Turns; n++ {
		switch s := r.steps[strconv.Itoa(n)]; {
		case s == nil:
		case s.Place != nil && s.Place.Message != "":
			return s.Place.Message
		case firstStep == "" && s.Standalone():
			firstStep = s.Tool + " " + s.Arguments.Text
		}
	}
	return firstStep
}

// Texts yields, in no order, the run's prompts and the arguments of its writes and standalone steps.
func (r *Run) Texts() iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(model.Text(r.Start.Prompt)) {
			return
		}
		for _, text := range r.collected.texts {
			if !yield(text) {
				return
			}
		}
		for _, s := range r.steps {
			for _, text := range s.texts() {
				if text != "" && !yield(text) {
					return
				}
			}
		}
	}
}

// DroppedTexts reports whether [Run.Texts] lacks some, because a flow has collected too many steps.
func (r *Run) DroppedTexts() bool { return r.collected.size > maxCollected }

func (s *Step) texts() [2]string {
	switch {
	case s.Place != nil:
		return [2]string{s.Place.Message}
	case !s.Standalone() && !s.meantToWrite():
		return [2]string{}
	case s.Original != nil:
		return [2]string{s.Arguments.Text, s.Original.Text}
	}
	return [2]string{s.Arguments.Text}
}

// meantToWrite reports whether the step is a call that changes something, whether or not it was made.
// The journal does not state a call's effect, but only such a call leaves one of these traces.
func (s *Step) meantToWrite() bool {
	result := cmp.Or(s.Result, &event.Result{})
	return s.Intent != nil && !s.Intent.Repeatable || s.Signature != "" || s.Exposed || s.Agent != "" ||
		s.Approved || s.Hold != nil && !s.Hold.IsWait() ||
		result.Changed || result.Write || result.Outcome == event.Skipped || result.Outcome == event.Denied
}

// maxCollected bounds the bytes that a flow keeps of the steps which it has collected.
const maxCollected = 8 << 10

// collected holds the texts of those steps.
type collected struct {
	texts []string
	size  int
}

func (c *collected) add(s *Step) {
	for _, text := range s.texts() {
		if c.size += len(text); c.size > maxCollected {
			c.texts = nil
		} else if text != "" {
			c.texts = append(c.texts, text)
		}
	}
}
