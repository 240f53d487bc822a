package turn

import (
	"fmt"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

// A tripwire is a guardrail or a tool that returns belay.Stop. Its step gets a fatal result,
// no call that has not yet left is made, and the try fails.

// Stopped returns the result of a call that is left unmade because of a tripwire.
func Stopped() *event.Result { return Failure("not run: another call stopped the run") }

// StopReason returns why a turn ends the try, or "" if none of its steps met a tripwire.
func StopReason(t state.Turn) string {
	if rejection := t.Vetting.Result; rejection != nil && rejection.Fatal {
		return rejection.Text
	}
	for _, call := range t.Calls {
		if call.Result != nil && call.Result.Fatal {
			return fmt.Sprintf("a call of %s stopped the run: %s", call.Tool, call.Result.Text)
		}
	}
	return ""
}

// Tripwire is [StopReason] for a flow or a gateway run, where a tripwire in any step stops all
// others for the rest of the try. It also returns the id of that step.
func Tripwire(run *state.Run) (id, reason string) {
	return run.Tripped, StopReason(state.Turn{Calls: []state.Step{run.Step(run.Tripped)}})
}

// VerdictStands reports whether a turn's verdict fails the current try. It does not if the try
// began after the turn had finished, because each new try asks the model once more.
func VerdictStands(t state.Turn, run *state.Run) bool { return t.Done() > run.TryBegan }

// OutOfTries returns what to add to the reason of a failed run that may not be tried again, or
// "" if it may. Behind the gateway only the failed starts of a program count, because an outage of
// the provider, which fails one request after another, must not use the run up.
func OutOfTries(run *state.Run, limits belaytype.Limits) string {
	used := run.Try
	if run.Start.Door == event.Gateway {
		used = run.Gateway.FailedStarts
	}
	if run.Status != event.StatusFailed || used < limits.Tries {
		return ""
	}
	return fmt.Sprintf(" (the run has used its %d tries; resume it with force to grant another)", used)
}

// OutOfTokens returns why the run may make no further model request, or "" if it may.
func OutOfTokens(run *state.Run, limits belaytype.Limits) string {
	used := run.Usage.InputTokens + run.Usage.OutputTokens
	if limits.Tokens == 0 || used < limits.Tokens {
		return ""
	}
	return fmt.Sprintf("the run has used %d tokens, and its limit is %d; raise limits.tokens to go on", used, limits.Tokens)
}

// OutOfCrashes returns why a run fails whose owners keep dying, or "" if it may go on.
func OutOfCrashes(run *state.Run, limits *belaytype.Limits) string {
	if run.Status == event.StatusFailed || run.Crashes < limits.Crashes {
		return ""
	}
	fate := "died"
	if run.Lapsed {
		fate = "died or stalled"
	}
	return fmt.Sprintf("its process %s %d times with no step finishing in between; "+
		"find out what kills it, such as a lack of memory, before the next try", fate, run.Crashes)
}
