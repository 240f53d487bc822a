package state

import (
	"cmp"
	"iter"
	"strconv"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/model"
)

// Prompt returns the run's prompt. For a gateway run that is the first message of its user, if one has written.
func (r *Run) Prompt() string {
	if s := r.firstTurn(func(s *Step) bool { return s.Place != nil && s.Place.Message != "" }); s != nil {
		return s.Place.Message
	}
	return model.Text(r.Start.Prompt)
}

// Title returns what a person knows the run by: its prompt, or else its first standalone step.
func (r *Run) Title() string {
	if prompt := r.Prompt(); prompt != "" {
		return prompt
	}
	if s := r.firstTurn((*Step).Standalone); s != nil {
		return s.Tool + " " + s.Arguments.Text
	}
	return ""
}

// firstTurn returns the first of a gateway run's turns that passes a test, or nil.
func (r *Run) firstTurn(passes func(*Step) bool) *Step {
	for n := 1; r.Start.Door == event.Gateway && n <= r.Gateway.Turns; n++ {
		if s := r.steps[strconv.Itoa(n)]; s != nil && passes(s) {
			return s
		}
	}
	return nil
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
