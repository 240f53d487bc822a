package demo

import (
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
)

// narrate words what the journal holds and the services cannot see: Belay's
// decisions.
func narrate(timeline *belay.Timeline) (story []Beat) {
	add := func(at time.Time, text string) {
		if text != "" {
			story = append(story, Beat{At: at, Who: "belay", Text: text})
		}
	}
	for _, mark := range timeline.Marks {
		switch mark.Kind {
		case "retried":
			add(mark.At, "continues at the failed step")
		case "crashed":
			add(mark.At, "continues after the crash")
		case belay.MarkUndoing:
			add(mark.At, "the run has failed for good: undoes its charge")
		}
	}
	var last time.Time
	for _, step := range timeline.Steps {
		for _, attempt := range step.Attempts {
			last = attempt.Ended
			add(last, decision(attempt))
		}
		if step.Status == belay.StepCorrection && len(step.Attempts) == 0 {
			add(last, "breaks the schema: not sent; corrects the model")
		}
	}
	return story
}

func decision(a belay.Attempt) string {
	switch {
	case a.Check && a.Class == failure.OK && a.Message == "":
		return "takes that as the result"
	case a.Rule == "crash":
		return "the charge may have run"
	case a.Decision == belay.DecisionRetry:
		return fmt.Sprintf("%s: retries in %dms", a.Class, a.WaitMS)
	case a.Decision == belay.DecisionTell:
		return "tells the model"
	case a.Decision == belay.DecisionFail:
		return "gives up on this try"
	}
	return string(a.Decision)
}
