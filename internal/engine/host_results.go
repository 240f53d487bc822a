package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
)

// reportPoll is how often a request looks for the report that it waits for.
const reportPoll = 10 * time.Millisecond

// ClientResult is the result of a call, as a client's request reports it.
type ClientResult struct {
	CallID, Text string
	// IsError is set if the client marks the result as an error.
	IsError bool
	// Verbatim returns the result as it was sent, or nil if Text holds all of it.
	Verbatim func() *event.Verbatim
}

// collect finishes the calls for which a request reports results.
func (q *Request) collect(results []ClientResult) error {
	// A call that was handed out twice has two results, and the later one is for the later hand-out.
	latest := map[string]int{}
	for i, result := range results {
		latest[result.CallID] = i
	}
	var errs []error
	for i, result := range results {
		call := q.CallByID(result.CallID)
		if call.Served == 0 || call.Result != nil || call.Reported || latest[result.CallID] != i {
			continue
		}
		if err := q.awaitReport(call); err != nil {
			return err
		}
		errs = append(errs, q.advance(call.ID, &result, q.Descriptions[call.Tool]))
	}
	return firstStop(errs)
}

// awaitReport gives a wrapped tool until its timeout to report on a call that it has claimed. Its
// client may only have stopped waiting for it.
func (r *HostedRun) awaitReport(call state.Step) error {
	for ; call.InFlight && call.Claimed() && r.log.Now().Before(call.Intent.Deadline); call = r.Step(call.ID) {
		if err := breaker.Sleep(r.ctx, reportPoll); err != nil {
			return err
		}
	}
	return nil
}

// advance takes a call as far as it can go without the client. The result is what the client
// reports of the call, if anything, and the description is the one that it offers the tool with.
//
// That result is believed only if the tool lives in the client. A call that was claimed has its
// own outcome, and one that should have been claimed and was not has no success.
func (r *HostedRun) advance(id string, result *ClientResult, description string) error {
	defer r.Lock(id)()
	call := r.Step(id)
	tool := r.clientTool(call)
	switch own := r.OwnTool(call.Tool); {
	case call.Result != nil:
		return nil
	case r.madeByGateway(call) && (own != nil || call.Intent != nil || r.insideAgent(id)):
		return r.call(r.ctx, id, cmp.Or(own, lostTool(call.Tool)), nil)
	case result != nil && call.Suspended && call.Doubt == nil: // As when a person has turned it down, in the framework.
		failed := turn.Failure("the call was suspended and never made again, and the agent reported: " + result.Text)
		failed.Reported, failed.Required = true, tool.Required
		return r.x.Finish(r.ctx, id, failed)
	case result == nil || call.Claim != nil:
		return r.follow(call, tool, &step.Client{})
	}

	own := r.offeredAs(call.Tool, description)
	known := call.Expected || r.expected(call.Tool, description)
	presumed := own != nil && (r.comesBack(call) || own.Name != call.Tool || !call.Exposed && call.Intent == nil && own.Effect.Writes()) &&
		!View(r, func(run *state.Run) bool { return run.Gateway.Unclaimed[call.Tool] })
	// A read whose arguments the client has changed runs without its slot, so only the client has its result.
	slotless := slices.ContainsFunc(r.host.client(r.ID).slotless, func(name string) bool {
		return own != nil && name == own.Name || own == nil && name == call.Tool
	})
	if !known && !presumed || slotless {
		return r.follow(call, tool, &step.Client{Report: r.judgeResult(call, tool, result)})
	}
	if own != nil {
		tool = new(*own)
	}
	absent := "the call never came to the gateway, and the agent reported: " + result.Text
	if !known && tool.Effect.Writes() { // The client may have a tool of its own by that name.
		fault := &failure.Error{Class: failure.Transient, Rule: "never-came", Message: absent}
		return r.follow(call, tool, &step.Client{Report: &step.Report{Err: fault, InRequest: true}})
	}
	failed := turn.Failure(absent)
	failed.Reported, failed.Write, failed.Required = true, tool.Effect.Writes(), tool.Required
	return r.x.Finish(r.ctx, id, failed)
}

// judgeResult reads the result of a plain tool. One that is marked as an error is classified as an
// MCP tool's error would be. A declared write is then in doubt unless the error proves that it did
// not run. Any other error is passed on to the model, as it would be without Belay.
func (r *HostedRun) judgeResult(call state.Step, tool *belaytype.Tool, result *ClientResult) *step.Report {
	report := &step.Report{Text: strings.Clone(result.Text), InRequest: true, Verbatim: result.Verbatim()} // The clone lets the request's body go.
	if !result.IsError {
		return report
	}
	fault := failure.FromText(cmp.Or(result.Text, "the tool failed and gave no reason"), tool.ErrorWhen...)
	if fault == nil {
		return report // One of the tool's own rules takes it for a success.
	}
	switch report.Err = fault; {
	case !r.declared(call.Tool):
		report.Verdict = event.Failed
	case tool.Effect.Writes() && !fault.NotRun:
	case fault.Class == failure.InvalidRequest && (!looks(tool) || !failure.NotFound(fault.Status, fault.Message)):
		report.Verdict = event.Correction
	default:
		report.Verdict = event.Failed
	}
	return report
}
