package decide

import (
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

// await decides for a step that sleeps, or waits for a signal or an answer. It reports false for any
// other. Once a wait has begun, the journal says what it is for and until when, whatever has been edited since.
func await(step *state.Step, world *World) (Decision, bool) {
	switch hold, heard := step.Hold, step.Heard(); {
	case len(heard.Questions) > len(heard.Answers) && (hold == nil || !hold.IsWait()): // It was put off while the write was in doubt.
		return pause(event.ForAnswer, heard.Questions[len(heard.Questions)-1].Text), true
	case hold == nil || !hold.IsWait():
		return Decision{}, false
	case heard.Signal != nil, !hold.Until.IsZero() && !world.Now.Before(hold.Until):
		return Decision{Action: event.Wake}, true
	}
	return Decision{Action: event.Pause, Hold: new(*step.Hold)}, true
}
