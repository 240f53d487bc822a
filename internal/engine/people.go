package engine

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// ownerPatience is how long a decision waits for the run's owner to leave.
const ownerPatience = 15 * time.Second

// maxSource is the most bytes that are kept of a source.
const maxSource = 256

type sourceKey struct{}

// WithSource implements belay.WithSource.
func WithSource(ctx context.Context, source string) context.Context {
	return context.WithValue(ctx, sourceKey{}, source)
}

func (eng *Engine) sourceOf(ctx context.Context) string {
	source, _ := ctx.Value(sourceKey{}).(string)
	return mask.Cut(eng.masker.All(source), maxSource)
}

// ResolveDone implements the method of belay.Runtime that has this name.
func (eng *Engine) ResolveDone(ctx context.Context, runID, stepID, result string) error {
	if len(result) > event.MaxResult {
		return refuse.Usagef("the result has %d bytes; the limit is %d KiB", len(result), event.MaxResult>>10)
	}
	if result != "" && strings.TrimSpace(result) == "" {
		return refuse.Usagef("the result is only white space; give what the service answered, or say what you found")
	}
	done := &event.Result{Outcome: event.Succeeded, Changed: true, Sealed: mask.Sealed{Text: eng.masker.All(result)}}
	decision := &event.Event{Type: event.Resolved, Step: stepID, Reason: "done", Result: done}
	return eng.settle(ctx, runID, decision, func(run *state.Run) error {
		// A write that is still with a program has no intent yet, and a repeat is recognised by that.
		if s := run.Step(stepID); s.Exposed && s.Intent == nil {
			c := eng.callOf(s, nil, run.Start.Nonce)
			decision.Intent = &event.Intent{Route: event.InClient, Signature: signature(run.Start.Nonce, s.Tool, c), After: s.Asked}
		}
		if run.IsFlowStep(stepID) { // Code will read it, and must get it as it was given.
			done.Sealed = eng.masker.Seal(result, run.Start.Nonce)
		}
		return nil
	}, belaytype.PendingUnknown, belaytype.PendingEscalated, belaytype.PendingProgram)
}

// ResolveNotRun implements the method of belay.Runtime that has this name.
func (eng *Engine) ResolveNotRun(ctx context.Context, runID, stepID string, attempts int) error {
	if attempts < 0 {
		return refuse.Usagef("the number of attempts cannot be negative")
	}
	return eng.settle(ctx, runID, &event.Event{Type: event.Resolved, Step: stepID, Reason: "not run"}, func(run *state.Run) error {
		if run.Step(stepID).Result != nil {
			return refuse.Usagef("step %s of run %q has run, and its flow no longer replays it; restore the code, or resolve it as done", stepID, runID)
		}
		if made := run.Step(stepID).Attempts; attempts != 0 && made != attempts {
			return refuse.Usagef("step %s of run %q is at attempt %d, not %d; check the latest with the service before you settle it", stepID, runID, made, attempts)
		}
		return nil
	}, belaytype.PendingUnknown, belaytype.PendingEscalated)
}

// Approve implements the methods Approve and ApproveWith of belay.Runtime. The arguments are nil for the former.
func (eng *Engine) Approve(ctx context.Context, runID, stepID string, arguments json.RawMessage) error {
	decision := &event.Event{Type: event.Approved, Step: stepID}
	if arguments == nil {
		return eng.settle(ctx, runID, decision, nil, belaytype.PendingApproval)
	}
	if len(arguments) > event.MaxResult {
		return refuse.Usagef("the arguments have %d bytes; the limit is %d KiB", len(arguments), event.MaxResult>>10)
	}
	value, err := schema.Parse(string(arguments))
	if err != nil {
		return refuse.Usagef("the arguments are not valid JSON: %w", err)
	}
	return eng.settle(ctx, runID, decision, func(run *state.Run) error {
		s := run.Step(stepID)
		switch _, isObject := value.(map[string]any); {
		case !isEditable(s):
			return refuse.Usagef("the arguments of step %s can no longer be changed, or its program would not use them; approve it as it is, or deny it", stepID)
		case !isObject && !run.IsFlowStep(stepID):
			return refuse.Usagef("the arguments must be a JSON object")
		case mask.HasPlaceholder(string(arguments)) && s.Arguments.Hides():
			return refuse.Usagef("the arguments hold %s, which stands for a secret; write the secret itself in its place", mask.Placeholder)
		}
		decision.Value, decision.Reason = new(eng.masker.Seal(string(arguments), run.Start.Nonce)), "with other arguments"
		return nil
	}, belaytype.PendingApproval)
}

// isEditable reports whether a step awaits an approval that may replace its arguments.
func isEditable(s state.Step) bool {
	return s.Hold != nil && s.Hold.Kind == event.Approval && !s.Hold.Fixed && s.Intent == nil && s.Attempts == 0
}

// Deny implements the method of belay.Runtime that has this name.
func (eng *Engine) Deny(ctx context.Context, runID, stepID, reason string) error {
	reason = mask.Cut(eng.masker.All(reason), event.MaxError)
	denial := &event.Result{Outcome: event.Denied, Sealed: mask.Sealed{Text: reason}}
	return eng.settle(ctx, runID, &event.Event{Type: event.Declined, Step: stepID, Reason: reason, Result: denial}, func(run *state.Run) error {
		if s := run.Step(stepID); len(s.Heard().Questions) > 0 && s.Intent != nil { // It is a write, and has been sent.
			denial.Warning = "A person declined to answer the question of " + s.Tool + ", so the call was not finished. " +
				"Whatever the tool did before it asked stands. Do not repeat the call."
		} else if s.Hold != nil && s.Hold.Earlier != "" {
			*denial = *madeBeforeRewind(run.Step(s.Hold.Earlier))
		}
		return nil
	}, belaytype.PendingApproval, belaytype.PendingEscalated, belaytype.PendingQuestion, belaytype.PendingProgram)
}

// errNotHeld means that a guest cannot settle a step, because the run's owner may be sending it.
var errNotHeld = errors.New("the step is not held")

// settle records a decision on a step that is pending as one of the kinds, if it passes any check.
//
// A step that is held can be settled beside a live owner, who sends nothing for it. Any other may be in
// flight, so for that it waits until it can own the run itself.
func (eng *Engine) settle(ctx context.Context, runID string, decision *event.Event, check func(*state.Run) error, kinds ...belaytype.PendingKind) error {
	decision.Source = eng.sourceOf(ctx)
	deadline := time.Now().Add(ownerPatience)
	var visited *step.Log
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		log, owned, leave, err := eng.open(ctx, runID, visited)
		if err != nil {
			return err
		}
		visited = log // Only a guest comes round again.
		decision.At = time.Time{}
		err = log.CommitIf(func(run *state.Run) error {
			if err := checkNotOvertaken(ctx, run, decision); err != nil {
				return err
			}
			if s := run.Step(decision.Step); !owned && (s.Hold == nil || s.InFlight) && s.Result == nil {
				return errNotHeld
			}
			if err := checkPending(run, decision.Step, kinds); err != nil || check == nil {
				return err
			}
			return check(run)
		}, decision)
		if leave(); !errors.Is(err, errNotHeld) {
			eng.nudge()
			return err
		}
		if time.Now().After(deadline) {
			return refuse.Busyf("run %q is being worked on, and step %s waits for no decision; wait until it does, or cancel the run", runID, decision.Step)
		}
		if err := breaker.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// open returns a run's log for one event: as its owner, or as a guest if it has a live one. The
// caller must then call leave. A guest that has visited before reads only what is new.
func (eng *Engine) open(ctx context.Context, runID string, visited *step.Log) (log *step.Log, owned bool, leave func(), err error) {
	if err := eng.exists(ctx, runID); err != nil {
		return nil, false, nil, err
	}
	held, err := lease.Try(ctx, eng.store, step.LogOf(runID))
	switch {
	case errors.Is(err, journal.ErrHeld) && visited != nil:
		return visited, false, func() {}, visited.CatchUp(ctx)
	case errors.Is(err, journal.ErrHeld):
		log, err = eng.shared.Visit(ctx, runID)
		return log, false, func() {}, err
	case err != nil:
		return nil, false, nil, err
	}
	if log, err = eng.shared.Own(ctx, held, func(error) {}); err != nil {
		held.Release()
		return nil, false, nil, err
	}
	return log, true, held.Release, nil
}

// post commits an event that may come at any time, whether the run has an owner or not.
func (eng *Engine) post(ctx context.Context, runID string, check func(*state.Run) error, e *event.Event) error {
	log, _, leave, err := eng.open(ctx, runID, nil)
	if err != nil {
		return err
	}
	defer eng.nudge()
	defer leave()
	e.Source = eng.sourceOf(ctx)
	return log.CommitIf(check, e)
}

// remedies says what settles each kind of pause.
var remedies = map[belaytype.PendingKind]string{
	belaytype.PendingUnknown:   "may or may not have run; resolve it as done or as not run",
	belaytype.PendingApproval:  "awaits approval; approve or deny it",
	belaytype.PendingWaiting:   "only waits; resume the run when it is due",
	belaytype.PendingSignal:    "waits for a signal; send that",
	belaytype.PendingQuestion:  "asks a question; answer or deny it",
	belaytype.PendingEscalated: "has no route left; resolve or deny it",
	belaytype.PendingProgram:   "is for the run's program to make; start that again, resolve it as done, or deny it",
}

func checkPending(run *state.Run, stepID string, kinds []belaytype.PendingKind) error {
	// A write that may have run can be settled in any state of its run, also while it waits for
	// its check, or for a program that may never report it.
	mayHaveRun := run.Step(stepID).MayHaveRun()
	if mayHaveRun && slices.Contains(kinds, belaytype.PendingUnknown) {
		return nil
	}
	var others []string
	for _, p := range pendingOf(run) {
		if p.Step != stepID {
			others = append(others, p.Step)
			continue
		}
		if mayHaveRun {
			p.Kind = belaytype.PendingUnknown
		}
		if slices.Contains(kinds, p.Kind) {
			return nil
		}
		return refuse.Usagef("step %s of run %q %s", stepID, run.ID, remedies[p.Kind])
	}
	if err := overtaken(run, stepID); err != nil {
		return err
	}
	if len(others) == 0 {
		return refuse.Usagef("step %q is not pending: run %q is %s, and waits for no decision", stepID, run.ID, run.Status)
	}
	return refuse.Usagef("step %q is not pending: run %q waits on %s", stepID, run.ID, strings.Join(others, ", "))
}

func (eng *Engine) exists(ctx context.Context, runID string) error {
	if err := refuse.BadID("run id", runID); err != nil {
		return err
	}
	_, err := eng.store.Head(ctx, step.LogOf(runID))
	if errors.Is(err, journal.ErrNotFound) {
		return eng.noSuchRun(ctx, runID)
	}
	return err
}
