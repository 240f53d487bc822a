package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/shell"
)

// These are the results that a person gives to an undo.
const (
	undoneByHand    = "undone by hand"
	undoneAtService = "seen at the service"
)

// describePending says what a step waits for. Its arguments are never cut: a
// person decides on them.
func describePending(s *screen, p belay.Pending) {
	s.printf("\n%s\n", s.paint(bold, oneLine(fmt.Sprintf("Step %s: %s", p.Step, headline(p)))))
	escapeLines := strings.NewReplacer("\n", " ", "\t", " ")
	isWait := p.Kind == belay.PendingSignal || p.Kind == belay.PendingQuestion
	if p.Arguments != "" && (!isWait || !repeatsReason(p)) {
		s.printf("  arguments  %s\n", harmless(escapeLines.Replace(p.Arguments)))
	}
	if p.Kind == belay.PendingUnknown && p.Key != "" {
		s.printf("  key        %s\n", oneLine(p.Key))
	}
	switch {
	case p.Kind == belay.PendingQuestion:
		s.paragraph("  question   ", plain, p.Reason, 0)
		s.paragraph("  schema     ", plain, p.Schema, 0)
	case p.Kind != belay.PendingSignal && p.Cause != belay.CausePolicy:
		s.paragraph("  reason     ", plain, p.Reason, 0)
	}
	if isWait && !p.Until.IsZero() {
		s.printf("  deadline   %s\n", moment(p.Until))
	}
}

// repeatsReason reports whether a wait's arguments say no more than the wait does.
func repeatsReason(p belay.Pending) bool {
	var arguments map[string]string
	return json.Unmarshal([]byte(p.Arguments), &arguments) == nil && (len(arguments) == 0 || len(arguments) == 1 && arguments["question"] == p.Reason)
}

func headline(p belay.Pending) string {
	subject := p.Tool
	switch {
	case p.HasRun:
		return subject + " has run, but the flow did not replay it"
	case p.Tool == "" && p.Kind == belay.PendingUnknown:
		return "the model's provider may or may not have run its own tools"
	case p.Undoes != "" && p.Kind == belay.PendingEscalated:
		return subject + " has not been undone, and needs you"
	case p.Cause == belay.CauseFailed:
		return subject + " has failed"
	case p.Undoes != "":
		subject = "the undo of " + subject
	case p.Tool == "":
		subject = "the model"
	}
	return subject + " " + map[belay.PendingKind]string{
		belay.PendingUnknown:   "may or may not have run",
		belay.PendingApproval:  "needs approval",
		belay.PendingEscalated: "has no route left",
		belay.PendingWaiting:   "must wait until " + moment(p.Until),
		belay.PendingSignal:    fmt.Sprintf("waits for the signal %q", p.Signal),
		belay.PendingQuestion:  "has a question",
		belay.PendingProgram:   "waits for the run's program",
	}[p.Kind]
}

// moment writes a time, and how far off it is.
func moment(t time.Time) string {
	if left := time.Until(t); left > 0 {
		return fmt.Sprintf("%s (%s)", clock(t), span(left))
	}
	return clock(t) + " (which has passed)"
}

// advisePending prints each pending step with the commands that settle it.
func (a *app) advisePending(s *screen, result *belay.Result) {
	for _, p := range result.Pending {
		if a.logs.logger != nil {
			p.Arguments = "" // A log is kept, and read by more people than a terminal.
		}
		describePending(s, p)
		for _, o := range a.optionsFor(result, p) {
			s.printf("  %s\n    %s\n", s.paint(dim, o.when), o.command)
		}
	}
	if isFinal(result.Status) && len(result.Pending) > 0 {
		s.printf("\nThe run is over, so resolving only corrects its record. A write that is still in flight settles itself.\n")
	}
}

// option is one way to settle a step.
type option struct{ when, command string }

func (a *app) optionsFor(run *belay.Result, p belay.Pending) []option {
	step := []string{run.RunID, p.Step}
	done := func(when, result string) option { return option{when, a.command("resolve", step, "--done", result)} }
	deny := func(when string) option { return option{when, a.command("deny", step)} }
	send := func(when string) option { return option{when, a.command("resolve", step, shell.NotRun(p.Attempts)...)} }
	notRun := func(condition, subject string) option {
		if !isFinal(run.Status) && (!run.Undoing || p.Undoes != "") {
			condition += ", to have " + subject + " sent again"
		}
		return send(condition + ":")
	}
	switch {
	case p.Kind == belay.PendingSignal:
		return []option{{"To send it, put its value for JSON:", a.command("signal", []string{run.RunID, p.Signal, "JSON"})}}
	case p.Kind == belay.PendingQuestion:
		return []option{{"To answer, put your answer for TEXT:", a.command("answer", append(step, "TEXT"))}, deny("To decline:")}
	case p.Kind == belay.PendingApproval:
		allow := "To allow it:"
		if p.Editable {
			allow = "To allow it (--arguments JSON replaces its arguments):"
		}
		return []option{{allow, a.command("approve", step)}, deny("To refuse it (--reason tells the model why):")}
	case p.Kind == belay.PendingUnknown && p.Undoes != "":
		return []option{done("If the service shows that step "+oneLine(p.Undoes)+" was taken back:", undoneAtService), notRun("If it was not", "the undo")}
	case p.Kind == belay.PendingUnknown && p.Tool == "":
		return []option{done("If they ran, put what the model should know of that for TEXT:", "TEXT"), notRun("If they did not run", "the request")}
	case p.Kind == belay.PendingUnknown:
		return []option{done("If the service shows that it ran, put its answer for RESULT:", "RESULT"), notRun("If it did not run", "it")}
	case p.Kind == belay.PendingProgram:
		return []option{done("The program makes it at its next start. If you have undone it by hand instead:", undoneByHand), deny("To leave it standing:")}
	case p.HasRun:
		return []option{done("Restore the code that made this step. Or, to let the run end without it:", "accepted")}
	case p.Kind == belay.PendingEscalated && p.Undoes != "":
		when := "To have the undo sent, once you have dealt with the reason:"
		if p.Cause == belay.CauseNoUndo {
			when = "To have it undone, give its tool an undo, and then:"
		}
		return []option{done("If you have undone it by hand:", undoneByHand), send(when), deny("To leave it standing, and go on with the earlier writes:")}
	case p.Kind == belay.PendingEscalated:
		return []option{done("If you have done it another way, put the answer for RESULT:", "RESULT"), send("To have it tried again:"), deny("To give it up and tell the model:")}
	}
	return nil
}
