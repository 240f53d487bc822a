package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/advice"
)

// await returns when a paused run has something to do: a wait is over, a step
// was settled, or the run has moved on under another owner.
func (d *driver) await(ctx context.Context, paused *belay.Result) error {
	const shortest, longest = 100 * time.Millisecond, 2 * time.Second
	for interval := shortest; ; interval = min(interval*5/4, longest) {
		sleep, due := interval, false
		for _, p := range paused.Pending {
			if left := time.Until(p.Until); !p.Until.IsZero() && left <= sleep {
				// The store's clock may be behind ours, so there is always a sleep.
				sleep, due = max(left, shortest), true
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(sleep):
		}
		if due {
			return nil
		}
		now, err := d.engine.Show(ctx, paused.RunID)
		if err != nil || now.Status != belay.StatusPaused || !slices.EqualFunc(now.Pending, paused.Pending, sameHold) {
			return err
		}
	}
}

func sameHold(a, b belay.Pending) bool { return a.Step == b.Step && a.Kind == b.Kind }

// errLater is the answer that leaves a step as it is.
var errLater = errors.New("left for later")

// ask puts each pending step to the person at the terminal, and reports whether
// the run can go on.
func (d *driver) ask(ctx context.Context, result *belay.Result) (bool, error) {
	settled := false
	for _, p := range result.Pending {
		if !advice.NeedsPerson(p) || d.deferred[p.Step] {
			continue
		}
		describePending(d.err, p)
		switch err := d.askAbout(ctx, result, p); {
		case errors.Is(err, errLater):
			d.deferred[p.Step] = true
		case errors.Is(err, belay.ErrUsage), errors.Is(err, belay.ErrBusy):
			// It was settled from elsewhere meanwhile.
			d.err.printf("%s\n", oneLine(err.Error()))
			settled = true
		case err != nil:
			return false, err
		default:
			settled = true
		}
	}
	if len(result.Pending) == 0 || slices.ContainsFunc(result.Pending, advice.NeedsPerson) {
		d.err.printf("\n")
		return settled, nil
	}
	for _, p := range result.Pending {
		describePending(d.err, p)
	}
	if _, err := d.choose(ctx, "Wait here?", "yes"); errors.Is(err, errLater) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, d.await(ctx, result)
}

func (d *driver) askAbout(ctx context.Context, run *belay.Result, p belay.Pending) error {
	ctx, runID := asUser(ctx), run.RunID
	switch {
	case p.Kind == belay.PendingQuestion:
		answer, err := d.readLine(ctx, "Your answer, or Enter for later:")
		if err != nil || answer == "" {
			return cmp.Or(err, errLater)
		}
		return d.engine.Answer(ctx, runID, p.Step, answer)
	case p.Undoes != "":
		return d.askAboutUndo(ctx, runID, p)
	}
	question, choices := "Allow it?", []string{"yes", "no"}
	switch p.Kind {
	case belay.PendingUnknown:
		if question = "Check with the service. Did it run?"; p.Tool == "" {
			question = "Check with the services behind those tools. Did any of them run?"
		}
	case belay.PendingEscalated:
		question, choices = "What now?", []string{"retry", "done", "give up"}
	default:
	}
	choice, err := d.choose(ctx, question, choices...)
	switch {
	case err != nil:
		return err
	case p.Kind == belay.PendingApproval && choice == "yes":
		return d.engine.Approve(ctx, runID, p.Step)
	case p.Kind == belay.PendingApproval, choice == "give up":
		reason, err := d.readLine(ctx, "Reason, for the model (optional):")
		if err != nil {
			return err
		}
		return d.engine.Deny(ctx, runID, p.Step, reason)
	case choice == "no", choice == "retry":
		return d.engine.ResolveNotRun(ctx, runID, p.Step, p.Attempts)
	}
	if question = "Its result, for the model:"; p.Tool == "" {
		question = "What happened, for the model:"
	} else if run.Undoing {
		question = "Its result, for its undo:"
	}
	for {
		answer, err := d.readLine(ctx, question)
		if err != nil {
			return err
		} else if answer != "" {
			return d.engine.ResolveDone(ctx, runID, p.Step, answer)
		}
	}
}

func (d *driver) askAboutUndo(ctx context.Context, runID string, p belay.Pending) error {
	question, choices := "What now?", []string{"send the undo", "done by hand", "leave it standing"}
	if p.Kind == belay.PendingUnknown {
		question, choices = "Check with the service. Was the call taken back?", []string{"yes", "no"}
	} else if p.Cause == belay.CauseNoUndo {
		choices = choices[1:]
	}
	switch choice, err := d.choose(ctx, question, choices...); {
	case err != nil:
		return err
	case choice == "yes":
		return d.engine.ResolveDone(ctx, runID, p.Step, undoneAtService)
	case choice == "done by hand":
		return d.engine.ResolveDone(ctx, runID, p.Step, undoneByHand)
	case choice == "leave it standing":
		return d.engine.Deny(ctx, runID, p.Step, "")
	}
	return d.engine.ResolveNotRun(ctx, runID, p.Step, p.Attempts)
}

// choose asks until it is given one of the choices or its start. An empty answer
// is errLater, so that a stray Enter decides nothing.
func (d *driver) choose(ctx context.Context, question string, choices ...string) (string, error) {
	for {
		answer, err := d.readLine(ctx, question+" ["+strings.Join(choices, ", ")+", or Enter for later]")
		if answer = strings.ToLower(answer); err != nil {
			return "", err
		} else if answer == "" || answer == "later" {
			return "", errLater
		}
		if i := slices.IndexFunc(choices, func(choice string) bool { return strings.HasPrefix(choice, answer) }); i >= 0 {
			return choices[i], nil
		}
	}
}

func (d *driver) readLine(ctx context.Context, prompt string) (string, error) {
	d.err.printf("%s ", prompt)
	line, more, err := d.nextLine(ctx)
	if err == nil && !more {
		d.err.printf("\n")
		return "", errLater
	}
	return line, err
}

func (d *driver) nextLine(ctx context.Context) (line string, more bool, err error) {
	// A read can't be interrupted, so after Ctrl-C it is left to the exit.
	typed := make(chan bool, 1)
	go func() { typed <- d.keyboard.Scan() }()
	select {
	case <-ctx.Done():
		return "", false, ctx.Err()
	case more = <-typed:
		return strings.TrimSpace(d.keyboard.Text()), more, nil
	}
}
