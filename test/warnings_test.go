package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
)

func warningsOf(result *belay.Result) string { return strings.Join(result.Warnings, "\n") }

func TestAOnceByValueMetWithOtherArgumentsShowsBothSets(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		tool := with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.OnceBy = []string{"invoice"} })
		job := func(id, arguments string) (warnings, seen string) {
			m := turns(call("charge", arguments), done)
			r.in.RunID = id
			r.restart()
			return warningsOf(r.run(agentOf(m, tool), belay.StatusSucceeded)), lastSeen(m)
		}
		job("first", `{"invoice":17,"cents":500,"currency":"EUR"}`)
		warnings, seen := job("equal", `{"currency":"EUR", "cents":500.0, "invoice":"17"}`)
		r.lacks(warnings+seen, "other arguments", "succeeded")

		_, err := r.Prune(r.Context(), belay.PruneOptions{})
		r.ok(err)
		warnings, seen = job("other", `{"invoice":17,"cents":99900,"currency":"EUR"}`)
		r.contains(warnings, `"cents":500`, `"cents":99900`, `run "first"`)
		r.contains(seen, `"cents":500`, "rcpt-1")
		r.equal("charges", pay.count(), 1)
	})
}

func TestAFlowGetsAWarningOrAnErrorForAOnceByValueWithOtherArguments(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		job := func(id string, cents int, strict bool, want belay.Status) (result *belay.Result, err error) {
			r.in.RunID = id
			task := belay.Task{Name: "charge", Effect: belay.Write, OnceBy: []string{"invoice"}, OnceByStrict: strict}
			result = r.flow(func(ctx context.Context, flow *belay.Flow) (receipt string, _ error) {
				receipt, err = belay.Do(ctx, flow, task, args{"invoice": 17, "cents": cents}, pay.serve)
				return receipt, err
			}, want)
			return result, err
		}
		for _, id := range []string{"first", "equal"} {
			result, _ := job(id, 500, true, belay.StatusSucceeded)
			r.equal("warnings", result.Warnings, []string{})
		}
		result, _ := job("lenient", 99900, false, belay.StatusSucceeded)
		r.contains(result.Output+warningsOf(result), "rcpt-1", `"cents":500`, `"cents":99900`)
		for range 2 {
			_, err := job("strict", 99900, true, belay.StatusFailed)
			failed, _ := errors.AsType[*belay.StepError](err)
			r.equal("code", failed.Code, "once_by_mismatch")
		}
		r.equal("charges", pay.count(), 1)
	})
}

func TestADeclinedPaymentStaysInTheResultAfterAnotherOrdersSucceeds(t *testing.T) {
	for _, body := range []string{
		`{"error":{"type":"card_error","code":"card_declined","decline_code":"insufficient_funds","message":"Your card has insufficient funds."}}`,
		`{"errors":[{"category":"PAYMENT_METHOD_ERROR","code":"CVV_FAILURE","detail":"Authorization error: 'CVV_FAILURE'"}]}`,
		`{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"INSTRUMENT_DECLINED"}],"message":"The requested action could not be performed."}`,
		`{"error":"Do not honor"}`,
	} {
		for _, status := range []int{400, 402, 422} {
			t.Run(fmt.Sprint(status), func(t *testing.T) {
				scenario(t, func(r *rig) {
					declined := failure.Classify(failure.Response{From: failure.Tool, Status: status, Body: []byte(body)})
					first, second := args{"order": "A"}, args{"order": "B"}
					agent := agentOf(turns(call("charge", first), call("charge", second), done), replying(declined, "rcpt-1").tool("charge", belay.Write))
					r.contains(warningsOf(r.run(agent, belay.StatusSucceeded)), `charge({"order":"A"})`)

					r.in.RunID = "flow"
					pay := replying(declined, "rcpt-1")
					r.contains(warningsOf(r.flow(careless(pay.step(chargeTask, first), pay.step(chargeTask, second)), belay.StatusSucceeded)), `charge({"order":"A"})`)
				})
			})
		}
	}
}

func TestAWriteRejectedForItsArgumentsStaysInTheResultAfterOtherWork(t *testing.T) {
	scenario(t, func(r *rig) {
		rejected, first := belay.Correct(errors.New("Invalid card number")), args{"invoice": "17", "card": "1"}
		warningsAfter := func(invoice string) string {
			pay := onceByInvoice(replying(rejected, "rcpt-1").tool("charge", belay.Write))
			m := turns(call("charge", first), call("charge", args{"invoice": invoice, "card": "2"}), done)
			return warningsOf(r.named(invoice, "").run(agentOf(m, pay), belay.StatusSucceeded))
		}
		r.contains(warningsAfter("18"), "Invalid card number")
		r.equal("the warnings after a correction", warningsAfter("17"), "")

		pay := replying(rejected, "rcpt-1")
		flow := careless(pay.step(chargeTask, first), pay.step(chargeTask, args{"invoice": "18"}))
		r.contains(warningsOf(r.named("flow", "").flow(flow, belay.StatusSucceeded)), "Invalid card number")
	})
}

func TestAWriteThatWasMadeAfterAllOrWasCorrectedLeavesNoWarning(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		again string
	}{
		"the same text":   {belay.Fail(errors.New("declined")), `{"order":"A","cents":500}`},
		"equal arguments": {belay.Fail(errors.New("declined")), `{"cents": 500, "order": "A"}`},
		"a correction":    {belay.Correct(errors.New("currency is required")), `{"order":"A","cents":500,"currency":"EUR"}`},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m := turns(call("charge", `{"order":"A","cents":500}`), call("charge", c.again), done)
				result := r.run(agentOf(m, replying(c.err, "rcpt-1").tool("charge", belay.Write)), belay.StatusSucceeded)
				r.equal("warnings, unrecovered", []any{warningsOf(result), len(result.Unrecovered)}, []any{"", 0})
			})
		})
	}
}

func TestAnApprovedCallWhoseToolWasRenamedStaysInTheResult(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, m := new(service), turns(charge, done)
		tool := with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.NeedsApproval = belay.Always })
		r.ok(r.Approve(r.Context(), "r1", r.pending(agentOf(m, tool), belay.PendingApproval).Step))
		r.contains(warningsOf(r.run(agentOf(m, pay.tool("charge_card", belay.Write)), belay.StatusSucceeded)), `charge({"invoice":"17"})`)
		r.equal("charges", pay.count(), 0)
	})
}
