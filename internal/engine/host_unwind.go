package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
)

// This file takes a hosted run through [owner.unwind]. An undo that is a function of the program is a route
// to the client like any other, so the unwinding stops there until the program claims it and reports.

// Undoer is a program that has come to run its own part of an undoing.
type Undoer struct {
	// Functions holds the wrapped functions whose undo or check it can call, by their names.
	Functions map[string]Companions
	// Nonce and Gone are as in [Claim].
	Nonce string
	Gone  func() bool
}

// Companions says which functions a program has beside a wrapped one.
type Companions struct {
	Undo  *event.UndoPolicy
	Check bool
}

// Errand is a function that the program is to run for an undoing.
type Errand struct {
	// Step is an undo, or a write in doubt. Call is the write in either case.
	Step, Call state.Step
	// CheckFrom is set if the step is to be checked, and not made.
	CheckFrom time.Time
}

// Unwind takes the undoing of the run as far as the program's next errand. If it returns none, the run
// has ended or is paused, and the result says which.
func (r *HostedRun) Unwind(program *Undoer) (*Errand, *belaytype.Result, error) {
	for name, offered := range program.Functions {
		if err := validateClaim(&event.Claim{Name: name, Policy: event.Policy{Undo: offered.Undo}}); err != nil {
			return nil, nil, err
		}
	}
	errand, err := r.newUnwinding(program).advance()
	if errand != nil || err != nil {
		return errand, nil, err
	}
	if View(r, func(run *state.Run) bool {
		return !run.Undoing() || run.Final() && len(run.ToUndo(run.UndoFrom))+len(run.Unsettled()) > 0
	}) {
		return nil, nil, cmp.Or(ErrorOf(r.result()), errNotUndoing)
	}
	return nil, r.result(), nil
}

// unwinding is one pass over the writes of a run.
type unwinding struct {
	*HostedRun
	program *Undoer // nil if none is there
	inner   *toolIndex
	// clients holds the way to the program for each step that was found to need one.
	clients      map[string]*step.Client
	needsProgram bool
}

func (r *HostedRun) newUnwinding(program *Undoer) *unwinding {
	u := &unwinding{HostedRun: r, program: program, inner: &toolIndex{eng: r.Engine, nonce: r.x.Nonce}, clients: map[string]*step.Client{}}
	u.inner.add(r.agent)
	return u
}

func (u *unwinding) advance() (*Errand, error) {
	defer u.Lock("undo")()
	if err := u.log.Refresh(); err != nil {
		return nil, err
	}
	switch run := View(u.HostedRun, (*state.Run).Copy); {
	case !run.Undoing() || run.Final():
		return nil, nil
	case run.UndoAsked != u.undoAsked: // The requests that share this ownership may still be making steps.
		u.halt(step.ErrUndoing)
		return nil, ErrNotYet
	}
	for _, out := range View(u.HostedRun, (*state.Run).InFlight) {
		if u.program != nil && out.Intent.Claim == u.program.Nonce {
			return u.errandFor(out, time.Time{}), nil
		}
		if isRead := out.Claim != nil && out.Claim.Effect == belaytype.Read; !isRead && u.log.Now().Before(out.Intent.Deadline) {
			return nil, ErrNotYet
		}
	}

	err := u.prepare()
	if err == nil {
		err = u.unwind(u.ctx, u.find)
	}
	if errand := u.granted(); errand != nil {
		if errand.CheckFrom.IsZero() && u.program.Gone() { // It died during a backoff, and has not been told.
			return nil, firstStop([]error{u.followUndo(errand.Step, &step.Client{Report: &step.Report{Suspended: true}}), ErrGone})
		}
		return errand, nil
	}
	if errors.Is(err, step.ErrReady) || errors.Is(err, step.ErrPaused) {
		err = u.holdForProgram()
	}
	if _, err = u.leave("", err); IsOutcome(err) {
		return nil, nil
	}
	return nil, err
}

// prepare has a paused run go on, and brings the journal up to date with what is known of its calls.
func (u *unwinding) prepare() error {
	var news []*event.Event
	if u.status() == event.StatusPaused {
		news = append(news, &event.Event{Type: event.Resumed, Unowned: true})
	}
	for _, call := range View(u.HostedRun, (*state.Run).Unsettled) {
		if View(u.HostedRun, func(run *state.Run) bool { return run.OnlyCarriedOutput(call) }) {
			news = append(news, &event.Event{Type: event.Finished, Step: call.ID,
				Result: &event.Result{Outcome: event.Skipped, Sealed: mask.Sealed{Text: "it only carried the model's typed output"}}})
		}
	}
	// A function may have been given its undo since it made the write.
	for _, write := range View(u.HostedRun, func(run *state.Run) []state.Step { return run.ToUndo(run.UndoFrom) }) {
		if undo := u.offeredFor(write).Undo; undo != nil && write.Claim.Policy.Undo == nil {
			claim := *write.Claim
			claim.Policy.Undo = undo
			news = append(news, &event.Event{Type: event.Claimed, Step: write.ID, Claim: &claim})
		}
	}
	for _, e := range news {
		if err := u.log.CommitIf(u.stillWanted, e); err != nil {
			return err
		}
	}
	return nil
}

func (u *unwinding) offeredFor(call state.Step) Companions {
	if u.program == nil || call.Claim == nil {
		return Companions{}
	}
	return u.program.Functions[call.Claim.Name]
}

// find is the [finder] of a hosted run.
func (u *unwinding) find(ctx context.Context, s state.Step) *turn.Call {
	if state.Parent(state.Original(s.ID)) != "" {
		return u.inner.find(ctx, s)
	}
	if inClient := s.Claim != nil || s.Exposed || s.RanUnclaimed(); !inClient && (s.Intent != nil || u.OwnTool(s.Tool) != nil) {
		return turn.NewCall(s, u.OwnTool(s.Tool), u.x.Unseal)
	}
	id, client, offered := s.ID, new(step.Client), u.offeredFor(s)
	able := offered.Check
	if s.Result != nil {
		id = state.UndoID(s.ID)
		able = offered.Undo != nil && !offered.Undo.None && (offered.Undo.Check || !cmp.Or(s.Claim.Policy.Undo, offered.Undo).Check)
	}
	if able && u.granted() == nil {
		client.Claim = u.program.Nonce
	}
	u.clients[id] = client
	return u.madeInClient(s, client)
}

// madeInClient returns a call of the program, with its routes, its check and its undo.
func (r *HostedRun) madeInClient(s state.Step, client *step.Client) *turn.Call {
	c := turn.NewCall(s, r.routed(s, r.clientTool(s), client), r.x.Unseal)
	if s.Result != nil && s.Result.Code == event.TooLarge {
		c.Unreadable = errors.New("its result was too large to be kept whole")
	}
	// A function's result is JSON. A route of the configuration is given one that is text without its quotes.
	if undo := c.Definition.Undo; undo != nil && !step.InClient(undo.Route) && s.Claimed() && s.Result != nil {
		var text string
		if quoted, err := r.Unseal(s.Result.Sealed); err == nil && strings.HasPrefix(quoted, `"`) && json.Unmarshal([]byte(quoted), &text) == nil {
			c.Result = new(*s.Result)
			c.Result.Sealed = r.Seal(text)
		}
	}
	return c
}

// granted returns the errand that this pass has given to the program, or nil.
func (u *unwinding) granted() *Errand {
	for id, client := range u.clients {
		if client.Claim == "" {
			continue
		}
		if s := u.Step(id); !client.CheckFrom.IsZero() || s.InFlight && s.Intent.Claim == client.Claim {
			return u.errandFor(s, client.CheckFrom)
		}
	}
	return nil
}

func (u *unwinding) errandFor(s state.Step, checkFrom time.Time) *Errand {
	return &Errand{Step: s, Call: u.Step(cmp.Or(s.Undoes(), s.ID)), CheckFrom: checkFrom}
}

// holdForProgram says in the journal which steps only the program can take further. It returns
// [step.ErrPaused], or the store's error.
func (u *unwinding) holdForProgram() error {
	for _, s := range slices.DeleteFunc(View(u.HostedRun, (*state.Run).Open), func(s state.Step) bool { return u.clients[s.ID] == nil || !u.clients[s.ID].Due }) {
		hold := event.Hold{Kind: event.ForProgram, Reason: "its undo is a function of the program; start that again with this run id"}
		if u.program != nil {
			hold.Reason = "its undo is a function of the program, and the last start did not have it; define it once, outside the run scope, or give it among the scope's functions"
		}
		if u.needsProgram = true; s.Doubt != nil {
			hold = event.Hold{Kind: event.Unknown, Reason: s.Doubt.Cause + "; its program may settle that when it is started again"}
		}
		if err := u.x.Hold(s, hold); !errors.Is(err, step.ErrPaused) {
			return err
		}
	}
	return step.ErrPaused
}

// followUndo is [HostedRun.follow] for an undo.
func (r *HostedRun) followUndo(undo state.Step, client *step.Client) error {
	c := r.madeInClient(r.Step(undo.Undoes()), client)
	if action, _ := planFor(c); action != belaytype.UndoSend { // The configuration has changed since it was claimed.
		c.Definition.Undo = &belaytype.Undo{Route: client.Helper(c.Tool, undoHelper)}
	}
	result, _ := r.x.Unseal(c.Result.Sealed) // It was readable when the undo was claimed.
	// A function may return its service's record of an undo that has failed, and raise nothing.
	if report := client.Report; report != nil && report.Err == nil && report.CheckFrom.IsZero() {
		if fault := failure.Match(failure.Response{From: failure.Tool, Status: http.StatusOK, Body: []byte(report.Text)}, failedUndo(result)); fault != nil {
			report.Err = fault
		}
	}
	return r.x.Run(r.ctx, r.undoSpec(c, undo, result))
}
