package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// A tool with once_by succeeds at most once for each value of those arguments, over all runs.
// Each value has a log of its own. Before a step sends the write, it takes that log's lease and
// appends a reservation that points at itself. So the last reservation names the only step that
// may have made the write, and that step's run knows whether it did.

// ReservationKind is the kind of the logs that hold reservations.
const ReservationKind = "once"

// reportTime is how long a value stays reserved after a stalled owner's deadline, so that the owner
// can report a write that it sent at the last moment.
const reportTime = time.Second

// howToFree is the advice for a value that no run can settle any more.
const howToFree = "if your service's records show that it has not, free the value with `belay release`"

// Reservation is a record in the log of one once_by value. One that names no run frees the value.
type Reservation struct {
	Run   string `json:"run"`
	Nonce string `json:"nonce"`
	Step  string `json:"step"`
	// Arguments are those of the step, masked and cut, and Digest is a hash of those that are not
	// among the once_by ones. A reservation of format 1 has neither.
	Arguments string `json:"arguments,omitempty"`
	Digest    string `json:"digest,omitempty"`
	// Edit is a hash of the arguments if a person has replaced them. The step may have held another value before.
	Edit string `json:"edit,omitempty"`
	// Result is copied here once the write has succeeded, so that it outlives the run.
	Result *event.Result `json:"result,omitempty"`
	// TakenBy names the first other run that has been given that result.
	TakenBy string `json:"taken_by,omitempty"`
}

func (r Reservation) sameStep(other Reservation) bool {
	return r.Run == other.Run && r.Nonce == other.Nonce && r.Step == other.Step
}

// Outcome finds out from its run what became of a reservation. It returns the reservation with
// its result if the write has succeeded, and reports whether the write may have been made or
// may yet be. If neither holds, the value is free.
func (r Reservation) Outcome(run *state.Run) (_ Reservation, open bool) {
	switch s, undo := run.Step(r.Step), run.Step(state.UndoID(r.Step)); {
	case run.IsUndone(r.Step), s.Edited && r.Edit != editOf(s, r.Nonce):
		return r, false
	case undo.MayHaveRun(), undo.Begun() && undo.Result == nil && run.Status != event.StatusCancelled:
		return r, true
	case s.Result != nil && s.Result.Outcome == event.Succeeded:
		r.Result = keptResult(s.Result)
		return r, false
	case s.Hold != nil && s.Hold.Kind == event.Escalated && run.Status != event.StatusCancelled:
		return r, true // A person may be making the write by hand.
	default:
		return r, s.MayHaveRun()
	}
}

// editOf returns the [Reservation.Edit] of a step, for the run with this nonce.
func editOf(s state.Step, nonce string) string {
	if !s.Edited {
		return ""
	}
	return schema.Digest(nonce, s.Arguments.Text, fmt.Sprint(s.Arguments.Spots))
}

func keptResult(result *event.Result) *event.Result {
	return &event.Result{Outcome: result.Outcome, Sealed: result.Sealed, Media: result.Media, Rich: result.Rich, Reported: result.Reported, Found: result.Found,
		Code: result.ErasedCode()}
}

func (o *owner) reservationLog(c *turn.Call) journal.Log { return reservationLog(c, o.x.About.Scope) }

func reservationLog(c *turn.Call, scope string) journal.Log {
	return valueLog(c.Definition.Name, c.Definition.OnceBy, c.Values, scope)
}

func valueLog(tool string, onceBy []string, values map[string]any, scope string) journal.Log {
	key := map[string]any{}
	for _, name := range onceBy {
		key[name] = values[name]
		// The number 17 and the string "17" name the same invoice.
		if number, ok := key[name].(json.Number); ok {
			key[name] = schema.Exact(number)
		}
	}
	return journal.Log{Kind: ReservationKind, Name: tool + "/" + schema.Digest(inScope(scope, key)...)}
}

// holdValue waits for the lease of a once_by value.
func (eng *Engine) holdValue(ctx context.Context, log journal.Log) (*lease.Held, error) {
	held, err := lease.Wait(ctx, eng.store, log)
	if err != nil {
		return nil, err
	}
	if err := held.Restore(ctx); err != nil {
		held.Release()
		return nil, err
	}
	return held, nil
}

// otherArguments returns the [Reservation.Digest] of a call, for the run with this nonce.
func otherArguments(c *turn.Call, nonce string) string {
	others := maps.Clone(c.Values)
	for _, name := range c.Definition.OnceBy {
		delete(others, name)
	}
	return schema.Digest(nonce, others)
}

// execute hands a tool step to the executor. If the tool has once_by, it holds the lease of that
// value meanwhile, so that other steps with the same value wait for the outcome. With strict, a
// value that has had its success with other arguments fails the step.
func (o *owner) execute(ctx context.Context, c *turn.Call, spec *step.Spec, strict bool) error {
	if len(c.Definition.OnceBy) == 0 {
		return o.x.Run(ctx, spec)
	}
	for {
		if err := o.executeOnce(ctx, c, spec, strict); !errors.Is(err, errOutInClient) {
			return err
		}
		if err := breaker.Sleep(ctx, clientPoll); err != nil {
			return err
		}
	}
}

// errOutInClient means that a client's wrapped function is making the write for a value. Unlike the
// executor, it holds no lease meanwhile, and its report needs the lease, so others must wait without it.
var errOutInClient = errors.New("the write is out in a client")

// clientPoll is how often they look for its outcome.
const clientPoll = 50 * time.Millisecond

// executeOnce is a function of its own so that its large frame is not on the stack of every other step.
func (o *owner) executeOnce(ctx context.Context, c *turn.Call, spec *step.Spec, strict bool) error {
	held, err := o.holdValue(ctx, o.reservationLog(c))
	if err != nil {
		return err
	}
	defer held.Release()
	last, length, err := step.ReadLast[Reservation](ctx, o.store, held.Log)
	if errors.Is(err, journal.ErrDamaged) {
		return fmt.Errorf("%w; the write may have run (%s)", err, howToFree)
	} else if err != nil {
		return err
	}
	record := func(next Reservation) error {
		length++
		return held.Append(ctx, length-1, journal.Summary{}, next)
	}

	mine := Reservation{Run: o.in.RunID, Nonce: o.x.Nonce, Step: c.ID, Edit: editOf(c.Step, o.x.Nonce),
		Arguments: mask.Cut(o.x.Masker.Known(c.Input), maxQuoted), Digest: otherArguments(c, o.x.Nonce)}
	if last.Result == nil && (!last.sameStep(mine) || last.Edit != mine.Edit) {
		if last, spec.Once.InDoubt, err = o.lookUp(ctx, last); err != nil {
			return err
		}
		if last.Result != nil {
			err = record(last)
		} else if spec.Once.InDoubt == "" {
			err = record(mine)
		}
		if err != nil {
			return err
		}
	}

	if spec.Once.Log, spec.Once.Confirm = held.Log.Name, held.Confirm; last.Result != nil {
		spec.Once.Result = o.standIn(c, last, mine, strict)
		spec.Once.Result.Once = held.Log.Name
	}
	// The write's own run must know this before it undoes the write.
	if last.Result != nil && last.TakenBy == "" && last.Nonce != mine.Nonce && last.Run != ForgottenRun && spec.Once.Result.Outcome.OK() {
		last.TakenBy = mine.Run
		if err := record(last); err != nil {
			return err
		}
	}
	if err := o.x.Run(ctx, spec); err != nil {
		return err
	}
	if result := o.log.Step(c.ID).Result; result.Outcome == event.Succeeded && last.Result == nil {
		mine.Result = keptResult(result)
		_ = record(mine) // If this is lost, the next step with this value finds the result in the run.
	}
	return nil
}

// standIn returns the result of a call whose once_by value has had its success.
func (o *owner) standIn(c *turn.Call, earlier, mine Reservation, strict bool) *event.Result {
	if earlier.Result.Code == event.Erased {
		return erasedResult(earlier.Result)
	}
	result := step.Skipped(earlier.Result)
	result.Repeat = false // No setting of on_repeat would have let it run.
	// The secrets in the result were sealed for the other run. One that is gone stays masked.
	if text, err := o.x.Masker.Unseal(result.Sealed, earlier.Nonce); err != nil {
		result.Spots = nil
	} else if sealed := o.x.SealResult(text, c.Definition.KeepTokens); sealed.Text != text {
		result.Sealed = sealed
	}
	switch where := fmt.Sprintf("step %s of run %q", earlier.Step, earlier.Run); {
	case earlier.Digest != "" && earlier.Digest != otherArguments(c, earlier.Nonce):
		result.Warning = fmt.Sprintf("it was not run with %s, because %s has already made this write, with the other arguments %s",
			mine.Arguments, where, earlier.Arguments)
		if strict {
			return &event.Result{Outcome: event.Failed, Code: "once_by_mismatch", Write: true, Sealed: mask.Sealed{Text: result.Warning}}
		}
	case earlier.Result.Reported:
		result.Warning = fmt.Sprintf("it was not run, because %s has already made this call. Only that run's agent reported the result, which may be an error", where)
	}
	return result
}

// holdReservations takes the leases of the once_by values of calls that a gateway is about to
// hand out, so that no other step can take a value over until the hand-out is in the journal. It
// reports whether each value is still reserved for its call.
func (o *owner) holdReservations(ctx context.Context, calls []*turn.Call) (release func(), reserved bool, err error) {
	var leases []*lease.Held
	release = func() {
		for _, held := range leases {
			held.Release()
		}
	}
	// Every process takes them in the same order, so that none can wait for another in a circle.
	slices.SortFunc(calls, func(a, b *turn.Call) int { return strings.Compare(o.reservationLog(a).Name, o.reservationLog(b).Name) })
	for _, c := range calls {
		held, err := o.holdValue(ctx, o.reservationLog(c))
		if err != nil {
			return release, false, err
		}
		leases = append(leases, held)
		last, _, err := step.ReadLast[Reservation](ctx, o.store, held.Log)
		if err != nil || !last.sameStep(Reservation{Run: o.in.RunID, Nonce: o.x.Nonce, Step: c.ID}) {
			return release, false, err
		}
	}
	return release, true, nil
}

// lookUp is [Reservation.Outcome] for a run in the store. If the write may have been made, it
// says where.
func (o *owner) lookUp(ctx context.Context, last Reservation) (_ Reservation, inDoubt string, err error) {
	if last.Run == "" {
		return last, "", nil
	}
	if last.Run == ForgottenRun {
		return last, "a run that has been forgotten (" + howToFree + ")", nil
	}
	run, err := o.Load(ctx, last.Run, nil)
	if errors.Is(err, refuse.ErrNotFound) || err == nil && run.Start.Nonce != last.Nonce {
		return last, fmt.Sprintf("run %q, which is no longer in the store (%s)", last.Run, howToFree), nil
	}
	if errors.Is(err, journal.ErrDamaged) {
		return last, fmt.Sprintf("run %q, whose journal is damaged (%s)", last.Run, howToFree), nil
	}
	if err != nil {
		return last, "", err
	}
	if s := run.Step(last.Step); s.InFlight && s.Claimed() && o.log.Now().Before(s.Intent.Deadline) {
		return last, "", errOutInClient
	}
	last, open := last.Outcome(run)
	switch where, deadline := fmt.Sprintf("step %s of run %q", last.Step, last.Run), run.Step(last.Step).NotBefore; {
	case open:
		inDoubt = where
	case last.Result == nil && o.log.Now().Before(deadline.Add(reportTime)):
		// A person who found that it had not run could not know of a sending that is still to come.
		inDoubt = fmt.Sprintf("%s, whose process lost its lease and can send it until %s", where, deadline.Format(time.RFC3339))
	}
	return last, inDoubt, nil
}
