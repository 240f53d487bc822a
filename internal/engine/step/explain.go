package step

import (
	"fmt"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/state"
)

// advice says what a person can do about a model that fails for good.
var advice = map[failure.Class]string{
	failure.Transient:       "check its base_url and that the server is up, or add a fallback model",
	failure.RateLimited:     "try again later, raise retry.attempts, or add a fallback model",
	failure.Quota:           "add credit or raise the limit, or add a fallback model",
	failure.Auth:            "check its api_key",
	failure.InvalidRequest:  "check its options and the tools' schemas",
	failure.ContextOverflow: "shorten the prompt, the instructions or the list of tools, or use a model with a larger context",
	failure.Permanent:       "check the model's name and base_url",
}

// explain gives the reason why a step fails its run, with a line for each route.
func explain(spec *Spec, step *state.Step) string {
	last := step.Last()
	switch {
	case last.Stop:
		return fmt.Sprintf("%s stopped the run: %s", step.Tool, last.Message)
	case last.Class == failure.Refused:
		return fmt.Sprintf("%s refused the request: %s", last.Route, last.Message)
	}
	var reasons []string
	for _, target := range spec.Targets {
		tally := step.Round[target.id]
		if target.unfit() != nil {
			reasons = append(reasons, target.id+" was "+tally.Message)
			continue
		}
		times := "once"
		if tally.Count != 1 {
			times = fmt.Sprint(tally.Count, " times")
		}
		reason := fmt.Sprintf("%s failed %s (%s): %s", target.id, times, tally.Class, strings.TrimRight(tally.Message, ". \n"))
		if !strings.Contains(reason, "api_key") && !strings.Contains(reason, "base_url") { // The adapter may have given its own.
			reason += " (" + advice[tally.Class] + ")"
		}
		reasons = append(reasons, reason)
	}
	return strings.Join(reasons, ";\n")
}
