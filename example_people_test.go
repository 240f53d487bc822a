package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
)

// examplePause makes the run "invoice-17", which must pause, and returns what it
// waits for.
func examplePause(rt *belay.Runtime, agent *belay.Agent) belay.Pending {
	_, err := rt.Run(context.Background(), agent, belay.Input{RunID: "invoice-17", Prompt: "Settle invoice 17."})
	paused, ok := errors.AsType[*belay.PausedError](err)
	if !ok {
		log.Fatalf("expected a pause, got %v", err)
	}
	return paused.Pending[0]
}

// A write loses its reply and has no check, so the run pauses until someone has
// looked at the service.
func ExampleRuntime_ResolveDone() {
	ctx, rt := context.Background(), exampleRuntime()
	agent := exampleAgent(exampleCharging(), belaytest.Inject(exampleCharge(), belaytest.LostReply))
	job := belay.Input{RunID: "invoice-17", Prompt: "Charge invoice 17."}

	result, err := rt.Run(ctx, agent, job)
	if paused, ok := errors.AsType[*belay.PausedError](err); ok {
		call := paused.Pending[0]
		fmt.Println(call.Kind, call.Tool, call.Arguments)
		if err := rt.ResolveDone(ctx, paused.RunID, call.Step, "receipt 1"); err != nil {
			log.Fatal(err)
		}
		result, err = rt.Run(ctx, agent, job)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status)
	// Output:
	// charging invoice 17
	// unknown charge {"invoice":"17"}
	// succeeded
}

func ExampleRuntime_ResolveNotRun() {
	rt, agent := exampleRuntime(), exampleAgent(exampleCharging(), belaytest.Inject(exampleCharge(), belaytest.LostRequest))
	call := examplePause(rt, agent)
	fmt.Println(call.Kind)

	if err := rt.ResolveNotRun(context.Background(), "invoice-17", call.Step, call.Attempts); err != nil {
		log.Fatal(err)
	}
	exampleRun(rt, agent, "invoice-17")
	// Output:
	// unknown
	// charging invoice 17
}

func ExampleRuntime_Approve() {
	charge := exampleCharge()
	charge.NeedsApproval = func(_ context.Context, arguments json.RawMessage) bool {
		var in exampleInvoice
		return json.Unmarshal(arguments, &in) != nil || in.Number == "17"
	}
	rt, agent := exampleRuntime(), exampleAgent(exampleCharging(), charge)
	call := examplePause(rt, agent)
	fmt.Println(call.Kind, call.Tool, call.Arguments)

	if err := rt.Approve(context.Background(), "invoice-17", call.Step); err != nil {
		log.Fatal(err)
	}
	exampleRun(rt, agent, "invoice-17")
	// Output:
	// approval charge {"invoice":"17"}
	// charging invoice 17
}

func ExampleRuntime_Deny() {
	charge, scripted := exampleCharge(), exampleCharging()
	charge.NeedsApproval = belay.Always
	rt, agent := exampleRuntime(), exampleAgent(scripted, charge)
	call := examplePause(rt, agent)

	if err := rt.Deny(context.Background(), "invoice-17", call.Step, "the customer disputes it"); err != nil {
		log.Fatal(err)
	}
	exampleRun(rt, agent, "invoice-17")
	fmt.Println(exampleTold(scripted))
	// Output: A person denied this call, and it was not run. Do not repeat it. Their reason: the customer disputes it
}

// With no route left, the call goes to a person and not back to the model.
func ExampleTool_escalation() {
	charge := exampleCharge()
	charge.Retry.Attempts = 1
	charge.OnExhausted = belay.ExhaustedEscalate
	rt, agent := exampleRuntime(), exampleAgent(exampleCharging(), belaytest.Inject(charge, belaytest.Unreachable))
	call := examplePause(rt, agent)
	fmt.Println(call.Kind, call.Tool)

	if err := rt.ResolveDone(context.Background(), "invoice-17", call.Step, "charged by telephone"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(exampleRun(rt, agent, "invoice-17").Status)
	// Output:
	// escalated charge
	// succeeded
}
