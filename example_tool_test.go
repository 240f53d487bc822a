package belay_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
)

// The function sees only arguments that fit its type. Others go back to the model.
func ExampleNewTool() {
	type Refund struct {
		Cents int    `json:"cents" jsonschema:"the amount, in cents"`
		Note  string `json:"note,omitempty"`
	}
	refund := belay.NewTool("refund", "Refund a payment.", belay.Write, func(_ context.Context, in Refund) (string, error) {
		fmt.Println("refunding", in.Cents)
		return "refunded", nil
	})
	scripted := belaytest.Turns(
		belaytest.Call("refund", `{"cents": "five dollars"}`),
		belaytest.Call("refund", `{"cents": 500}`),
		belaytest.Say("Done."),
	)
	result := exampleRun(exampleRuntime(), exampleAgent(scripted, refund), "refund-17")
	fmt.Println("corrections:", result.Corrections)
	// Output:
	// refunding 500
	// corrections: 1
}

func ExampleCorrect() {
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Write, func(ctx context.Context, in exampleInvoice) (string, error) {
		if in.Number != "INV-17" {
			fmt.Printf("rejecting %s, with %d corrections left\n", in.Number, belay.CorrectionsLeft(ctx))
			return "", belay.Correct(errors.New("invoice numbers start with INV-"))
		}
		fmt.Println("charging", in.Number)
		return "paid", nil
	})
	scripted := belaytest.Turns(
		belaytest.Call("charge", exampleInvoice{"17"}),
		belaytest.Call("charge", exampleInvoice{"INV-17"}),
		belaytest.Say("Done."),
	)
	exampleRun(exampleRuntime(), exampleAgent(scripted, charge), "invoice-17")
	// Output:
	// rejecting 17, with 3 corrections left
	// charging INV-17
}

// The model is told, and the result lists the failure whatever the model says.
func ExampleFail() {
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Write, func(context.Context, exampleInvoice) (string, error) {
		return "", belay.Fail(errors.New("the card was declined"))
	})
	result := exampleRun(exampleRuntime(), exampleAgent(exampleCharging(), charge), "invoice-17")
	fmt.Println(result.Status)
	for _, problem := range result.Unrecovered {
		fmt.Printf("%s: %s\n", problem.Tool, problem.Message)
	}
	// Output:
	// succeeded
	// charge: the card was declined
}

func ExampleStop() {
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Write, func(context.Context, exampleInvoice) (string, error) {
		return "", belay.Stop(errors.New("the account is frozen"))
	})
	_, err := exampleRuntime().Run(context.Background(), exampleAgent(exampleCharging(), charge), belay.Input{Prompt: "Charge invoice 17."})
	if failed, ok := errors.AsType[*belay.FailedError](err); ok {
		fmt.Println(failed.Reason)
	}
	// Output: a call of charge stopped the run: the account is frozen
}

// With a plain error in place of NotRun, this write would pause the run.
func ExampleNotRun() {
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Write, func(ctx context.Context, _ exampleInvoice) (string, error) {
		if belay.AttemptNumber(ctx) == 1 {
			return "", belay.NotRun(errors.New("no connection in the pool"))
		}
		fmt.Println("charging on attempt", belay.AttemptNumber(ctx))
		return "paid", nil
	})
	exampleRun(exampleRuntime(), exampleAgent(exampleCharging(), charge), "invoice-17")
	// Output: charging on attempt 2
}

// A keyed call whose reply is lost is sent again, and the service knows it by its key.
func ExampleKey() {
	seen := map[string]bool{} // This belongs to the service.
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Keyed, func(ctx context.Context, in exampleInvoice) (string, error) {
		if key := belay.Key(ctx); seen[key] {
			fmt.Println("dropping a repeat")
		} else {
			seen[key] = true
			fmt.Println("charging invoice", in.Number)
		}
		return "paid", nil
	})
	exampleRun(exampleRuntime(), exampleAgent(exampleCharging(), belaytest.Inject(charge, belaytest.LostReply)), "invoice-17")
	// Output:
	// charging invoice 17
	// dropping a repeat
}

// A write whose reply is lost is looked up, and not sent again.
func ExampleTool_check() {
	charge := exampleCharge()
	charge.Check = belay.Func("find_charge", func(_ context.Context, in exampleInvoice) (string, error) {
		fmt.Println("looking up invoice", in.Number)
		return "receipt 1", nil // An empty result would mean that it did not run.
	})
	scripted := exampleCharging()
	exampleRun(exampleRuntime(), exampleAgent(scripted, belaytest.Inject(charge, belaytest.LostReply)), "invoice-17")
	fmt.Println("the model got:", exampleTold(scripted))
	// Output:
	// charging invoice 17
	// looking up invoice 17
	// the model got: receipt 1
}

// The model asks for the same write twice.
func ExampleTool_onRepeat() {
	call := belaytest.Call("charge", exampleInvoice{"17"})
	scripted := belaytest.Turns(call, call, belaytest.Say("Done."))
	for _, policy := range []belay.Repeat{belay.RepeatSkip, belay.RepeatRun} {
		fmt.Printf("%s:\n", policy)
		charge := exampleCharge()
		charge.OnRepeat = policy
		exampleRun(exampleRuntime(), exampleAgent(scripted, charge), "invoice-17")
	}
	// Output:
	// skip:
	// charging invoice 17
	// run:
	// charging invoice 17
	// charging invoice 17
}

// Two separate runs ask to charge one invoice.
func ExampleTool_onceBy() {
	charge := exampleCharge()
	charge.OnceBy = []string{"invoice"}
	rt, agent := exampleRuntime(), exampleAgent(exampleCharging(), charge)
	for _, runID := range []string{"webhook-1", "nightly-job"} {
		fmt.Println(runID, exampleRun(rt, agent, runID).Status)
	}
	// Output:
	// charging invoice 17
	// webhook-1 succeeded
	// nightly-job succeeded
}

// Calls in one answer run at once, unless their tools are sequential.
func ExampleTool_sequential() {
	charge := exampleCharge()
	charge.Sequential = true
	scripted := belaytest.Turns(
		belaytest.Call("charge", exampleInvoice{"17"}).And("charge", exampleInvoice{"18"}).And("charge", exampleInvoice{"19"}),
		belaytest.Say("Done."),
	)
	exampleRun(exampleRuntime(), exampleAgent(scripted, charge), "month-end")
	// Output:
	// charging invoice 17
	// charging invoice 18
	// charging invoice 19
}
