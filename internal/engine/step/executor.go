// Package step executes steps. Every model request and tool call goes through
// [Executor.Run], the only retry loop: it asks package decide what to do, does
// it, and journals what happened.
package step

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// ErrPaused means that a step is held, and that the journal says why.
var ErrPaused = errors.New("the run is paused")

// Failure ends a try.
type Failure struct {
	// Step is the one at fault, if one is.
	Step   string
	Reason string
	// Final is set if the run was stopped on purpose, or has failed at something that it must do.
	Final bool
}

func (f *Failure) Error() string { return f.Reason }

// Spec says how to make one step.
type Spec struct {
	ID string
	// Call introduces a tool step that no answer announced.
	Call *event.Call
	// Agent is as in [event.Event].
	Agent string
	// Approval is the [state.Step.ApprovedAt] that the step had when its arguments were read.
	Approval *time.Time
	// Fixed is as in [event.Hold].
	Fixed   bool
	Policy  decide.Policy
	Targets []*Target
	Check   *Target
	// Changes is set for every effect but read. Such an attempt is not abandoned
	// when the run is interrupted.
	Changes bool
	// Required is noted on a failure, for when the tool is no longer there to ask.
	Required bool
	// CorrectionsLeft is passed on to the tool.
	CorrectionsLeft int

	// Signature is set for a write whose repeats matter.
	Signature string
	Repeats   state.Repeats
	// Next is journaled with the step's events. See [event.Event].
	Next int
	// Sequential is set if the step waits for calls of its answer whose events do not say so. For
	// finding repeats it then counts as later than all that has finished.
	Sequential bool
	Once       Once
	// Diverges is as in [decide.World].
	Diverges string

	// Admit is asked before each attempt, and its error ends the step's execution. It may be nil.
	Admit func() error
	// CostLimit is the run's, if the step is a model request. Zero means none.
	CostLimit money.Amount
	// CanShrink reports whether a request that overflowed can be halved. It
	// reads the whole history, so it is asked only then.
	CanShrink func(*state.Step) bool
	// Rides reports whether an answer leads straight to another event, and so can share its commit. It may be nil.
	Rides func(*model.Answer) bool
	// Demoted names the routes of the models that have used up their corrections.
	Demoted []string
	// Interpret may change the class of a failure that no rule recognised.
	Interpret func(context.Context, state.Step, *event.Failure)
	// Lesson returns what fixed this error before, if anything did.
	Lesson func(ctx context.Context, message string) string

	span *spans.Span
	// announced is set once the observer has been told that the step has started.
	announced bool
	// queued is when the step began to queue at open breakers, while it does.
	queued time.Time
	// blank is an empty answer that was set aside, so that the next model could be asked.
	blank *event.Result
}

// In returns the spec's step in a run, with its call even if nothing is journaled yet.
func (s *Spec) In(run *state.Run) state.Step {
	step := run.Step(s.ID)
	if !step.Begun() {
		return step.After(&event.Event{Call: s.Call})
	}
	return step
}

// rides reports whether an event can wait for the next one's commit. The answer to a request that is a write never
// does, nor one whose span would be exported before that commit.
func (s *Spec) rides(e *event.Event) bool {
	return s.Rides != nil && e.Result != nil && e.Result.Answer != nil && s.Rides(e.Result.Answer) && !s.span.Recording() &&
		!slices.ContainsFunc(s.Targets, func(t *Target) bool { return t.hosted })
}

// Once says what has become of a write's once_by value, if it has one.
type Once struct {
	// Log names the log of the value.
	Log string
	// Result is what the step gets in place of running, if the value has had its one success.
	Result *event.Result
	// InDoubt names the run and step that may have had it.
	InDoubt string
	// Confirm proves that the reservation is still this step's.
	Confirm func(context.Context) error
}

// Executor makes the steps of one run. It is safe for concurrent use.
type Executor struct {
	*Shared
	Log *Log
	// Observe is told of each step before its first attempt, with a nil event,
	// and of each event that is committed for it.
	Observe func(*Spec, *event.Event)
	// Nonce is the run's, and salts its digests.
	Nonce string
	// About is what the run's tools are told about it.
	About route.RunInfo
	// Inherited holds the [state.Run.Edits] of the earlier runs of its session.
	Inherited map[string]event.Edits

	stateTurn chan struct{}
	// purse is nil until a model with a price is asked.
	purse atomic.Pointer[purse]
}

// NewExecutor returns the executor of a run that has started.
func NewExecutor(shared *Shared, log *Log, observe func(*Spec, *event.Event)) *Executor {
	return View(log, func(run *state.Run) *Executor {
		return &Executor{Shared: shared, Log: log, Observe: observe, Nonce: run.Start.Nonce, stateTurn: make(chan struct{}, 1),
			About: route.RunInfo{ID: run.ID, Session: run.Start.Session, Scope: run.Start.Scope, Metadata: run.Start.Metadata}}
	})
}

// Run takes a step as far as it can go. It returns nil once the step has a result,
// or else ErrPaused, ErrReady, a [*Failure], the cause of ctx's end, or the store's
// error.
func (x *Executor) Run(ctx context.Context, spec *Spec) (err error) {
	ctx = x.trace(ctx, spec)
	defer func() { spec.span.End(err) }()
	x.bind(x.About.Scope, spec.Targets...)
	if spec.Check != nil {
		x.bind(x.About.Scope, spec.Check)
	}
	spec.announced = false
	for over := false; !over && err == nil; {
		var a *attempt
		if a, over, err = x.advance(ctx, spec); a != nil {
			err = a.make(ctx)
		}
	}
	return err
}

// advance carries out the next decision on a step, and reports whether the step already has its result.
// If the decision is to send, it only returns the attempt, so that its large frame is off the stack
// while the call lasts.
func (x *Executor) advance(ctx context.Context, spec *Spec) (_ *attempt, over bool, err error) {
	step := x.Log.unfinished(spec.ID)
	if step == nil {
		return nil, true, nil
	}
	if a := x.outInClient(spec, step); a != nil {
		return nil, false, a.conclude(ctx)
	}
	if err := context.Cause(ctx); err != nil {
		return nil, false, err
	}
	if step.Edited && !sameTime(step.ApprovedAt, spec.Approval) {
		return nil, false, ErrPaused // A guest has changed the arguments since, so the owner must come to the step anew.
	}
	for _, target := range spec.Targets {
		x.listenForWait(ctx, target, x.Log.Now())
	}

	switch d := x.decide(spec, step); {
	case x.Playback != nil:
		err = x.play(ctx, spec, step, d)
	case spec.leftToClient(d):
		err = ErrReady
	case d.At.After(x.Log.Now()):
		if err = x.Log.commitRider(); err == nil {
			err = breaker.Sleep(ctx, d.At.Sub(x.Log.Now()))
		}
	case d.Action == event.Pause:
		// A wait that has just begun may be over already, as when its signal has come early.
		if err = x.hold(spec, step, *d.Hold); step.Hold == nil && d.Hold.IsWait() && errors.Is(err, ErrPaused) {
			err = nil
		}
	case d.Action == event.Wake:
		err = x.wake(spec, step)
	case d.Action == event.Fail:
		err = &Failure{Step: step.ID, Reason: explain(spec, step), Final: step.Last().Stop}
	case d.Action == event.Mend:
		err = x.repair(spec, step, spec.Targets[d.Route])
	case d.Action == event.Skip:
		err = x.skip(spec, step)
	case d.Action == event.Correct, d.Action == event.Tell:
		err = x.commit(spec, nil, &event.Event{Type: event.Finished, Result: x.failedResult(ctx, spec, step, d)})
	default:
		a, err := x.newAttempt(spec, step, d)
		return a, false, err
	}
	return nil, false, err
}

func sameTime(a, b *time.Time) bool { return a == b || a != nil && b != nil && a.Equal(*b) }

// Begin journals a call that no answer has announced, unless that has been done or there is none.
func (x *Executor) Begin(id string, call *event.Call) error {
	if call == nil || x.Log.Begun(id) {
		return nil
	}
	return x.Log.Commit(&event.Event{Type: event.Begun, Step: id, Call: call})
}

// Finish gives a step a result without an attempt, as when its arguments are
// rejected. It masks and cuts the text of a failure.
func (x *Executor) Finish(ctx context.Context, id string, result *event.Result) error {
	if !result.Outcome.OK() {
		result.Text = x.ErrorText(result.Text)
	}
	spec := &Spec{ID: id}
	x.trace(ctx, spec)
	err := x.commit(spec, nil, &event.Event{Type: event.Finished, Result: result})
	spec.span.End(err)
	return err
}

// Hold pauses the run on a step that the executor is not making. It returns ErrPaused, or the
// store's error.
func (x *Executor) Hold(step state.Step, hold event.Hold) error {
	return x.hold(&Spec{ID: step.ID}, &step, hold)
}

// trace starts the step's span, unless the step is only replayed.
func (x *Executor) trace(ctx context.Context, spec *Spec) context.Context {
	if x.Tracer == nil {
		return ctx
	}
	return View(x.Log, func(run *state.Run) context.Context {
		if step := spec.In(run); step.Result == nil {
			ctx, spec.span = x.Tracer.Step(ctx, run, step, x.Masker)
		}
		return ctx
	})
}

// ErrorText masks and then cuts an error's text.
func (x *Executor) ErrorText(message string) string {
	return mask.Cut(x.Masker.All(message), event.MaxError)
}

// Unseal restores the secrets in text from this run's journal.
func (x *Executor) Unseal(sealed mask.Sealed) (string, error) {
	return x.Masker.Unseal(sealed, x.Nonce)
}

// decide gathers what the decision needs.
func (x *Executor) decide(spec *Spec, step *state.Step) decide.Decision {
	sum := sha256.Sum256([]byte(x.Nonce + step.ID + " " + strconv.Itoa(step.Attempts)))
	world := decide.World{
		Now:         x.Log.Now(),
		Jitter:      float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32),
		Routes:      make([]decide.Route, len(spec.Targets)),
		CanShrink:   step.Last().Class == failure.ContextOverflow && spec.CanShrink != nil && spec.CanShrink(step),
		Blank:       spec.blank != nil,
		Repeats:     x.repeated(spec, step) != nil,
		OnceDone:    spec.Once.Result != nil,
		OnceInDoubt: spec.Once.InDoubt,
		Diverges:    spec.Diverges,
	}
	for i, target := range spec.Targets {
		planned, lastResort := x.planRepair(target, step)
		world.Routes[i] = decide.Route{ID: target.id, CarriesKey: target.carriesKey, Demoted: slices.Contains(spec.Demoted, target.id),
			Repairable: planned != nil, LastResort: lastResort}
		target.breaker.Describe(&world.Routes[i])
	}
	return decide.Next(step, &spec.Policy, &world)
}

// repeated returns the result of the write that this one would repeat, or nil.
func (x *Executor) repeated(spec *Spec, step *state.Step) *event.Result {
	if spec.Repeats == state.NoRepeats {
		return nil
	}
	return View(x.Log, func(run *state.Run) *event.Result {
		if earlier := run.Repeated(*step, event.Intent{Signature: spec.Signature, After: spec.after(run, step)}, spec.Repeats, nil); earlier != nil {
			return earlier.Result
		}
		return nil
	})
}

// after returns the [event.Intent.After] of the step.
func (s *Spec) after(run *state.Run, step *state.Step) int {
	if s.Sequential {
		return run.Length
	}
	return step.Asked
}

func (x *Executor) skip(spec *Spec, step *state.Step) error {
	result := cmp.Or(spec.Once.Result, spec.blank)
	if result == nil {
		earlier := x.repeated(spec, step)
		if earlier == nil {
			return nil // A different write has just followed it, so the caller decides again.
		}
		result = Skipped(earlier)
	}
	return x.commit(spec, nil, &event.Event{Type: event.Finished, Result: result})
}

// Skipped returns the result of a write that is not run, because an earlier one stands in for it.
func Skipped(earlier *event.Result) *event.Result {
	return &event.Result{Outcome: event.Skipped, Sealed: earlier.Sealed, Media: earlier.Media, Rich: earlier.Rich, Changed: true, Repeat: true,
		Code: earlier.ErasedCode()}
}

func (x *Executor) failedResult(ctx context.Context, spec *Spec, step *state.Step, d decide.Decision) *event.Result {
	last := step.Last()
	result := &event.Result{Outcome: event.Failed, Route: last.Route, Sealed: mask.Sealed{Text: last.Message},
		Fatal: last.Stop, Required: spec.Required, Write: spec.Policy.Write}
	if last.Count == 0 {
		result.Text = "no route can take the call"
	}
	if d.Action == event.Correct {
		result.Outcome = event.Correction
		if spec.Lesson != nil {
			result.Lesson = spec.Lesson(ctx, last.Message)
		}
	}
	return result
}

func (x *Executor) hold(spec *Spec, step *state.Step, hold event.Hold) error {
	hold.Reason = x.ErrorText(hold.Reason)
	hold.Fixed = hold.Fixed || hold.Kind == event.Approval && spec.Fixed
	if step.Hold == nil || *step.Hold != hold {
		// A step that a guest has settled meanwhile stays settled, and its owner comes to it anew.
		if err := x.commit(spec, unsettled(step), &event.Event{Type: event.Held, Hold: &hold}); err != nil && !errors.Is(err, errOvertaken) {
			return err
		}
	}
	return ErrPaused
}

// commit journals an event of the spec's step, and reports it.
func (x *Executor) commit(spec *Spec, check func(*state.Run) error, e *event.Event) (err error) {
	e.Step, e.Next, e.Agent, e.Trace = spec.ID, spec.Next, spec.Agent, spec.span.Reference()
	if spec.Call != nil && !x.Log.Begun(spec.ID) {
		e.Call = spec.Call
	}
	if spec.rides(e) {
		err = x.Log.commitWithNext(e)
	} else {
		err = x.Log.commitShared(check, e)
	}
	if err != nil {
		return err
	}
	spec.span.Record(e)
	x.Observe(spec, e)
	return nil
}
