// Package advice says what takes a run further. The command line, the run API and the inspector
// all give this one answer.
package advice

import (
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/shell"
)

// Action is the kind of a next step.
type Action string

// The actions.
const (
	Wait    Action = "wait"    // a process is working on the run
	Resume  Action = "resume"  // belay resume continues it
	Restart Action = "restart" // only its own program continues it
	Retry   Action = "retry"   // it has failed, and can be started again
	Grant   Action = "grant"   // it has failed, and a person must grant another try
	Undo    Action = "undo"    // belay undo continues its undoing
	Rewind  Action = "rewind"  // belay rewind continues or follows the undoing of its later writes
	Inspect Action = "inspect" // it is over, and has left something to look at
)

// Next is what takes a run further, once its pending steps are settled.
type Next struct {
	Action Action `json:"action"`
	// Why says how the run stands, if its status does not.
	Why string `json:"why,omitempty"`
	// Text says what to do. It ends in a colon if Command follows.
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
	// Settle lists the calls to settle first, besides those that are pending.
	Settle []belay.Pending `json:"settle,omitempty"`
	// Stalled is set if the run waits for nothing but this step, and nobody is known to be taking it.
	Stalled bool `json:"stalled,omitempty"`
	// Automatic is set by a server that takes this step itself.
	Automatic bool `json:"automatic,omitempty"`
}

// Shown is a run with its next step, as belay show --json and the run API give it.
type Shown struct {
	*belay.Timeline
	Next *Next `json:"next,omitempty"`
}

// Adviser words advice for one configuration.
type Adviser struct {
	// Agent names the agent whose runs the configuration can continue, if there is one.
	Agent string
	// Flags are added to each command, so that it finds the same store. ResumeFlags are added to belay resume.
	Flags, ResumeFlags []string
}

// Next returns the next step of a run, or nil if there is none. The zero presence is for a run that nobody has looked for.
func (a Adviser) Next(run *belay.Result, who Presence) *Next {
	switch {
	case run.RewoundTo != "":
		return &Next{Action: Inspect, Text: "To see the run that has taken its place:", Command: a.command("show", run.RewoundTo)}
	case run.UndoCutShort:
		return &Next{Action: Inspect, Why: "Its undoing was cut short.", Text: "To see what still stands:", Command: a.command("undo", run.RunID, "--dry-run")}
	case run.Status == belay.StatusCancelled && run.UndoFrom != "":
		return &Next{Action: Rewind, Why: "It has not been rewound yet.", Text: "To rewind it:", Command: a.rewind(run)}
	case run.Status == belay.StatusSucceeded, run.Status == belay.StatusCancelled:
		return nil
	case run.Status == belay.StatusFailed:
		return a.afterFailure(run)
	case run.Status == belay.StatusRunning && who.working:
		return &Next{Action: Wait, Text: "A process is working on it."}
	}
	next := a.continuation(run, who)
	if next.Stalled = who.absent && !waits(run); who.absent && run.Status == belay.StatusRunning {
		next.Why = "No process is working on it."
	}
	if !who.silentSince.IsZero() {
		next.Stalled, next.Settle = !waits(run) && len(who.out) == 0, who.out
		next.Why = fmt.Sprintf("Its agent has sent nothing since %s UTC, and may have died.", who.silentSince.UTC().Format(time.DateTime))
	}
	return next
}

// rewind returns the command that goes on with a rewind which has asked for undoing.
func (a Adviser) rewind(run *belay.Result, flags ...string) string {
	flags = append([]string{"--to", run.UndoFrom}, flags...)
	if run.NewRunID != "" {
		flags = append(flags, "--run-id", run.NewRunID)
	}
	return a.command("rewind", run.RunID, flags...)
}

func (a Adviser) afterFailure(run *belay.Result) *Next {
	next := &Next{Action: Retry}
	if run.OutOfTries {
		next.Action, next.Stalled, next.Why = Grant, true, "Its tries are used up."
	} else if run.Stopped {
		next.Action, next.Stalled, next.Why = Grant, true, "It was stopped, and gets no new try by itself."
	}
	switch {
	case run.Door == belay.DoorGateway && next.Action == Grant:
		next.Text, next.Command = "Grant another try, and then start its agent again with the same run id:", a.command("resume", run.RunID, "--force")
	case run.Door == belay.DoorGateway:
		next.Text = "To try again, start its agent again with the same run id."
	case run.Door == belay.DoorFlow && next.Action == Grant:
		next.Text = "To grant another, have its program run the flow again with the same run id and Input.Force."
	case run.Door == belay.DoorFlow:
		next.Text = "To try again, have its program run the flow again with the same run id."
	case next.Action == Grant:
		a.resume(next, run, "To grant another", "--force")
	default:
		a.resume(next, run, "To try again")
	}
	return next
}

// continuation is the next step of a run that is running or paused, if no process takes it further.
func (a Adviser) continuation(run *belay.Result, who Presence) *Next {
	purpose := "To continue"
	if run.Status == belay.StatusRunning && !who.absent {
		purpose = "To continue, if no process is working on it"
	}
	id := "the same run id"
	if run.RewoundFrom != "" || run.UndoFrom != "" { // A rewind has two.
		id = "the run id " + shell.Quote(run.RunID)
	}
	next, onlyWaits := &Next{Action: Resume}, waits(run) && !slices.ContainsFunc(run.Pending, NeedsPerson)
	switch byCommand := run.Door == belay.DoorGateway && run.Undoing && !slices.ContainsFunc(run.Pending, needsProgram); {
	case byCommand && run.UndoFrom != "": // belay undo would take back the earlier writes too.
		next.Action, next.Text, next.Command = Rewind, purpose+":", a.rewind(run, "--undo")
	case byCommand:
		next.Action, next.Text, next.Command = Undo, purpose+":", a.command("undo", run.RunID)
	case run.Door == belay.DoorGateway:
		next.Action, next.Text = Restart, purpose+", start its agent again with "+id+"."
	case run.Door == belay.DoorFlow && run.Undoing:
		next.Action, next.Text = Restart, "To have the undoing go on, have its program run the flow again with "+id+"."
	case run.Door == belay.DoorFlow && onlyWaits:
		next.Action, next.Text = Restart, "Once its wait is over, a worker that has its workflow continues it. Without one, have its program run the flow again with "+id+"."
	case run.Door == belay.DoorFlow:
		next.Action, next.Text = Restart, purpose+", have its program run the flow again with "+id+"."
	case onlyWaits:
		a.resume(next, run, "To wait and then continue", "--wait")
	default:
		a.resume(next, run, purpose)
	}
	return next
}

// resume words a step that needs the run's agent. That may be in a Go program, and in no configuration.
func (a Adviser) resume(next *Next, run *belay.Result, purpose string, flags ...string) {
	next.Text, next.Command = purpose+":", a.command("resume", run.RunID, slices.Concat(a.ResumeFlags, flags)...)
	if run.Agent != a.Agent {
		how := "the same run id"
		if next.Action == Grant {
			how += " and Input.Force"
		}
		next.Text = fmt.Sprintf("%s, start its program again with %s. Or, with the configuration of the agent %q:", purpose, how, run.Agent)
	}
}

func (a Adviser) command(name, runID string, flags ...string) string {
	return shell.Belay(name, []string{runID}, slices.Concat(flags, a.Flags)...)
}

// NeedsPerson reports whether a step waits for a decision, and not for a time or a signal.
func NeedsPerson(p belay.Pending) bool {
	return p.Kind != belay.PendingWaiting && p.Kind != belay.PendingSignal
}

func needsProgram(p belay.Pending) bool { return p.Kind == belay.PendingProgram }

// waits reports whether a run still has something to wait for. A paused run goes on at the first of its times.
func waits(run *belay.Result) bool {
	due := func(p belay.Pending) bool { return !p.Until.IsZero() && time.Since(p.Until) > Grace }
	return slices.ContainsFunc(run.Pending, NeedsPerson) ||
		run.Status == belay.StatusPaused && len(run.Pending) > 0 && !slices.ContainsFunc(run.Pending, due)
}
