package cli

import (
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/shell"
)

// command returns a line that can be pasted into a shell in this directory.
func (a *app) command(name string, operands []string, flags ...string) string {
	return shell.Belay(name, operands, append(flags, a.placeFlags()...)...)
}

// placeFlags returns the flags by which another command finds the same store.
func (a *app) placeFlags() (flags []string) {
	if a.file != "" {
		flags = append(flags, "-f", a.file)
	}
	if store, err := config.ParseStore(a.store, ""); err == nil {
		flags = append(flags, "--store", store.Address)
	}
	return flags
}

func (a *app) resumption(runID string, flags ...string) string {
	return a.command("resume", []string{runID}, flags...)
}

// isFinal reports whether a run with this status will send nothing more.
func isFinal(status belay.Status) bool {
	return status == belay.StatusSucceeded || status == belay.StatusCancelled
}

// adviseNext says how a run that has stopped goes on.
func (a *app) adviseNext(s *screen, result *belay.Result) {
	a.advisePending(s, result)
	switch onlyWaits := len(result.Pending) > 0 && !slices.ContainsFunc(result.Pending, needsPerson); {
	case result.RewoundTo != "":
		s.printf("\nTo see the run that has taken its place: %s\n", a.command("show", []string{result.RewoundTo}))
	case wasCutShort(result):
		s.printf("\nIts undoing was cut short. To see what still stands: %s\n", a.command("undo", []string{result.RunID}, "--dry-run"))
	case isFinal(result.Status):
	case result.Door == belay.DoorGateway && result.Undoing && !slices.ContainsFunc(result.Pending, needsProgram):
		s.printf("\nTo continue: %s\n", a.command("undo", []string{result.RunID}))
	case result.Door == belay.DoorFlow && result.Undoing:
		s.printf("\nTo have the undoing go on, have its program run the flow again with the same run id.\n")
	case result.Door == belay.DoorGateway:
		s.printf("\nTo continue, start its agent again with the same run id.\n")
	case result.Door == belay.DoorFlow:
		s.printf("\nTo continue, have its program run the flow again with the same run id.\n")
	case result.Status == belay.StatusFailed:
		s.printf("To try again: %s\n", a.resumption(result.RunID))
	case result.Status == belay.StatusRunning:
		s.printf("\nTo continue, if no process is working on it: %s\n", a.resumption(result.RunID))
	case onlyWaits:
		s.printf("\nTo wait and then continue: %s\n", a.resumption(result.RunID, "--wait"))
	default:
		s.printf("\nTo continue: %s\n", a.resumption(result.RunID))
	}
}

// needsCommand reports whether a step waits for more than time, and needsPerson whether that is a decision.
func needsCommand(p belay.Pending) bool { return p.Kind != belay.PendingWaiting }
func needsPerson(p belay.Pending) bool  { return needsCommand(p) && p.Kind != belay.PendingSignal }

func needsProgram(p belay.Pending) bool { return p.Kind == belay.PendingProgram }

// printCaveats lists what an answer should be read with.
func printCaveats(s *screen, result *belay.Result) {
	printProblems(s, "degraded: ", yellow, result.Degraded)
	printProblems(s, "unrecovered: ", yellow, result.Unrecovered)
}

// printUndos lists the calls that undoing has dealt with so far.
func printUndos(s *screen, result *belay.Result) {
	printProblems(s, "undone: ", plain, result.Undone)
	printProblems(s, "left standing: ", yellow, result.Standing)
}

func printProblems(s *screen, lead string, c colour, problems []belay.Problem) {
	for _, p := range problems {
		s.paragraph(lead, c, join(": ", fmt.Sprintf("step %s, %s", p.Step, p.Tool), p.Message), briefLines)
	}
}
