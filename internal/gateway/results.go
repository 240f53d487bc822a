package gateway

import (
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/wire"
)

// reportPoll is how often a request looks for the report that it waits for.
const reportPoll = 10 * time.Millisecond

// collect finishes the calls for which a request reports results. A call that was
// claimed gets its own result, whatever the client says of it; any other has run in
// the client.
func (t *turnRequest) collect() error {
	var errs []error
	for _, item := range t.req.Items {
		if item.Role != wire.Result {
			continue
		}
		call := t.callOf(item.Calls[0])
		if call.Served == 0 || call.Result != nil {
			continue
		}
		if err := t.awaitReport(call); err != nil {
			return err
		}
		errs = append(errs, t.settle(call.ID, &step.Report{Text: item.Text}))
	}
	return firstOf(errs)
}

// awaitReport gives a claimed call until its timeout, in case the client has only
// stopped waiting for it.
func (r *run) awaitReport(call state.Step) error {
	for ; call.InFlight && call.Claimed() && r.log.Now().Before(call.Intent.Deadline); call = r.log.Step(call.ID) {
		if err := breaker.Sleep(r.ctx, reportPoll); err != nil {
			return err
		}
	}
	return nil
}

// settle takes a call as far as it can go without the client. The report counts only
// if the call was never claimed.
func (r *run) settle(id string, report *step.Report) error {
	defer r.lock(id)()
	call := r.log.Step(id)
	switch own := r.ownTool(call.Tool); {
	case call.Result != nil:
		return nil
	case call.Claimed():
		report = nil
	case routed(call) && own != nil:
		return r.host.Call(r.ctx, id, own)
	case routed(call) && call.Intent != nil: // Its tool is gone, and so is any way to go on with it.
		return r.host.Call(r.ctx, id, &belay.Tool{Name: call.Tool, Effect: belay.Write, OnExhausted: belay.ExhaustedEscalate})
	}
	return r.follow(call, "", &step.Client{Report: report})
}

// follow runs the executor for a call that the client makes. The call must be locked.
func (r *run) follow(call state.Step, effect belay.Effect, client *step.Client) error {
	return r.host.Call(spans.Elsewhere(r.ctx), call.ID, r.clientTool(call, effect, client))
}

// inClient is [run.follow] for a call that is not locked.
func (r *run) inClient(call state.Step, effect belay.Effect, client *step.Client) error {
	defer r.lock(call.ID)()
	return r.follow(r.log.Step(call.ID), effect, client)
}

// reviewPause refuses a paused run's request, unless its holds have been lifted: by a
// person, by time, or by a check that can now be asked.
func (r *run) reviewPause() error {
	var errs []error
	for _, s := range view(r, (*state.Run).Pending) {
		if s.Hold != nil && s.Tool != "" {
			// A hold inside an inner agent is looked at through the call that runs it.
			id, _, _ := strings.Cut(s.ID, "/")
			errs = append(errs, r.settle(id, nil))
		}
	}
	if err := firstOf(errs); err != nil || r.status() != event.StatusPaused {
		return err
	}
	return r.host.Resume()
}
