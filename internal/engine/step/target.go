package step

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/route"
)

// MaxValue is the most bytes in a result that must stay whole, in the state, or
// in the media of one result.
const MaxValue = 16 << 20

// Target is a model or a route, ready to be sent one step.
type Target struct {
	id         string
	carriesKey bool
	timeout    time.Duration
	// extends is set if progress extends the timeout.
	extends bool
	limits  route.Limits
	secrets []string
	// account names the route with its credentials, for which waits are stated.
	account string
	breaker *breaker.Breaker
	// send returns a result that is masked and fit for the journal.
	send   func(context.Context, request) (*event.Result, error)
	nested func(context.Context) (string, error)
	client *clientRoute
	// walk shows a visitor the pieces of a model's request. It is nil for a tool.
	walk    func(*state.Step, repair.Visitor)
	planned *plannedRepair
	// relay is set for a model behind the gateway.
	relay Relay
	// meter is set for a model that has a price.
	meter *meter
	// keepTokens is that of the [Call], for a result that the client reports.
	keepTokens bool
	// hosted is set for a model whose provider may run tools that write. A request to it is a write.
	hosted bool
}

type request struct {
	step       *state.Step
	key        string
	keyed      bool
	policy     *decide.Policy
	handle     string
	saveHandle func(string) error
	progress   func(route.Progress)
	// record is that of the attempt. A model notes there what a failure has cost.
	record *event.Attempt
}

func (t *Target) protectedSend(ctx context.Context, r request) (result *event.Result, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Panicked(value)
		}
	}()
	return t.send(ctx, r)
}

// OrNil returns nil for a nil *failure.Error, which is how classifying reports a
// success, and any other error as it is.
func OrNil(err error) error {
	if err == (*failure.Error)(nil) { //nolint:errorlint // One that is wrapped is an error.
		return nil
	}
	return err
}

// Panicked is the failure of a call that panicked: there is no telling how far
// it got, and no reason to expect better of another attempt.
func Panicked(value any) error {
	return &failure.Error{Class: failure.Permanent, Rule: "panic", Message: fmt.Sprint("panic: ", value)}
}

// Call is what all routes of one tool step are sent.
type Call struct {
	Arguments string
	Rules     []failure.Rule
	Timeout   time.Duration
	// Extends is set if the timeout is only the default, which progress extends.
	Extends bool
	// Rich keeps what a result has besides text and media, for an undo or a client of the gateway.
	Rich bool
	// Whole keeps the result uncut and its known secrets restorable, because
	// code, and not a model, will read it.
	Whole bool
	// KeepTokens leaves alone text in the result that is only shaped like a token.
	KeepTokens bool
	// Undone and UndoneFound are as in [route.Call].
	Undone      string
	UndoneFound bool
	// Judge, if set, returns the failure that a doubtful result stands for, or nil.
	Judge func(ctx context.Context, attempt int, result string) *failure.Error
}

// RouteTarget prepares a route.
func (x *Executor) RouteTarget(r route.Route, call Call) *Target {
	return x.routeTarget(r, call, func(route.Result) bool { return true })
}

// CheckTarget prepares a check. Its result is nil if found, or else the test for
// emptiness, says that the write is not there.
func (x *Executor) CheckTarget(r route.Route, call Call, found func(string) bool) *Target {
	_, inClient := r.(*clientRoute)
	call.Rules, call.Whole = nil, call.Whole || inClient
	return x.routeTarget(r, call, func(result route.Result) bool {
		if found != nil {
			return found(result.Text)
		}
		switch strings.Join(strings.Fields(result.Text), "") {
		case "", `""`, "null", "false", "{}", "[]":
			return len(result.Media) > 0
		}
		return true
	})
}

func (x *Executor) routeTarget(r route.Route, call Call, counts func(route.Result) bool) *Target {
	info := r.Info()
	x.Masker.AddInferred(info.Secrets...)
	degraded := info.Degraded
	send := func(ctx context.Context, req request) (*event.Result, error) {
		answers, err := x.answersTo(req.step)
		if err != nil {
			return nil, &failure.Error{Class: failure.Permanent, Rule: "unstorable", NotRun: true, Err: err}
		}
		getState, setState := stateAccess(ctx)
		reply, err := r.Call(ctx, route.Call{Arguments: json.RawMessage(call.Arguments), Key: req.key, Keyed: req.keyed,
			Repeatable: !req.policy.Write || req.record.Check, HasCheck: req.policy.Write && req.policy.HasCheck && !req.record.Check,
			Rules: call.Rules, Handle: req.handle, SaveHandle: req.saveHandle, Mask: x.Masker.AddPassing, Run: x.About,
			IsUndo: req.step.IsUndo(), Undone: call.Undone, UndoneFound: call.UndoneFound,
			Answers: answers, State: getState, SetState: setState, Unattended: x.Log.scratch, Progress: req.progress})
		if err = OrNil(err); err != nil || !counts(reply) {
			return nil, err
		}
		if reply.Doubtful && call.Judge != nil && !req.record.Check {
			if fault := call.Judge(ctx, req.step.Attempts+1, x.ErrorText(reply.Text)); fault != nil {
				return nil, fault
			}
		}
		result, err := x.routeResult(reply, call)
		if err == nil {
			result.Found = req.record.Check
		}
		if err == nil && degraded {
			result.Outcome = event.Degraded
		}
		return result, err
	}
	client, _ := r.(*clientRoute)
	return &Target{id: info.ID, carriesKey: info.CarriesKey, timeout: call.Timeout, limits: info.Limits, secrets: info.Secrets, send: send,
		client: client, keepTokens: call.KeepTokens, extends: call.Extends && info.ReportsProgress}
}

func (x *Executor) routeResult(reply route.Result, call Call) (*event.Result, error) {
	if call.Whole {
		if len(reply.Text) > MaxValue {
			return nil, &failure.Error{Class: failure.Permanent, Rule: "too-large",
				Message: fmt.Sprintf("the result is larger than the limit of %d MiB; return a reference to it", MaxValue>>20)}
		}
		return &event.Result{Outcome: event.Succeeded, Sealed: x.SealResult(reply.Text, call.KeepTokens)}, nil
	}
	size := 0
	for i, media := range reply.Media {
		if size += len(media.Data); size > MaxValue {
			reply.Text += fmt.Sprintf("\n[%d attachments left out: over the limit of %d MiB]", len(reply.Media)-i, MaxValue>>20)
			reply.Media = reply.Media[:i]
			break
		}
	}
	result := x.richResult(reply, call)
	result.Media = reply.Media
	return result, nil
}

// textResult masks and cuts a result that only a model will read, so nothing in it is ever restored.
func (x *Executor) textResult(text string, keepTokens bool) *event.Result {
	sealed := x.SealResult(text, keepTokens)
	return &event.Result{Outcome: event.Succeeded, Sealed: mask.Sealed{Text: mask.Cut(sealed.Text, event.MaxResult), Literal: sealed.Literal}}
}

// SealResult masks the known secrets in a result, and unless keepTokens is set, whatever is
// shaped like a token.
func (x *Executor) SealResult(text string, keepTokens bool) mask.Sealed {
	if keepTokens {
		return x.Masker.Seal(text, x.Nonce)
	}
	return x.Masker.SealAll(text, x.Nonce)
}

// NestedTarget prepares an inner agent, whose steps run makes.
func NestedTarget(id string, run func(context.Context) (string, error)) *Target {
	return &Target{id: id, nested: run}
}
