package belay_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
)

// The first model runs out of credit after a charge, and the next carries on from
// the same history.
func ExampleAgent_modelFallback() {
	primary := belaytest.Turns(belaytest.Call("charge", exampleInvoice{"17"}), belaytest.Failure(failure.Quota)).Named("primary")
	backup := belaytest.Turns(belaytest.Say("Done.")).Named("backup")
	agent := &belay.Agent{Name: "billing", Models: []model.Model{primary, backup}, Tools: []*belay.Tool{exampleCharge()}}

	exampleRun(exampleRuntime(), agent, "invoice-17")
	fmt.Println("the backup got:", exampleTold(backup))
	// Output:
	// charging invoice 17
	// the backup got: receipt 1
}

// A write takes its next route only on proof that it did not run.
func ExampleTool_routeFallback() {
	charge := &belay.Tool{
		Name: "charge", Parameters: belay.SchemaOf[exampleInvoice](), Effect: belay.Write,
		Retry: belay.Retry{Attempts: 2},
		Routes: []route.Route{
			belay.Func("primary", func(context.Context, exampleInvoice) (string, error) {
				fmt.Println("primary is down")
				return "", belay.NotRun(errors.New("connection refused"))
			}),
			belay.Func("backup", func(_ context.Context, in exampleInvoice) (string, error) {
				fmt.Println("backup charges invoice", in.Number)
				return "paid", nil
			}),
		},
	}
	exampleRun(exampleRuntime(), exampleAgent(exampleCharging(), charge), "invoice-17")
	// Output:
	// primary is down
	// primary is down
	// backup charges invoice 17
}

// A static last route keeps a read answering, and the result says so.
func ExampleResult_degraded() {
	rate := belay.NewTool("rate", "Get the exchange rate.", belay.Read, func(context.Context, struct{}) (string, error) {
		return "", errors.New("the feed is down")
	})
	rate.Retry.Attempts = 1
	rate.Routes = append(rate.Routes, route.Static("about 1.10"))
	scripted := belaytest.Turns(belaytest.Call("rate", `{}`), belaytest.Say("About $110."))

	result := exampleRun(exampleRuntime(), exampleAgent(scripted, rate), "quote-17")
	fmt.Println(result.Output)
	for _, problem := range result.Degraded {
		fmt.Println("degraded:", problem.Tool)
	}
	// Output:
	// About $110.
	// degraded: rate
}

// The model says "Done." although the charge failed, and the run does not succeed.
func ExampleTool_required() {
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Write, func(context.Context, exampleInvoice) (string, error) {
		return "", belay.Fail(errors.New("the card was declined"))
	})
	charge.Required = true
	_, err := exampleRuntime().Run(context.Background(), exampleAgent(exampleCharging(), charge), belay.Input{Prompt: "Charge invoice 17."})
	if failed, ok := errors.AsType[*belay.FailedError](err); ok {
		fmt.Println(failed.Reason)
	}
	// Output: the tool charge is required, and its last call (step 1.0) did not succeed: the card was declined
}

// This service says that it is busy with a code of its own, inside a 200.
func ExampleTool_errorWhen() {
	var requests atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			fmt.Fprint(w, `{"state": "B7"}`)
		} else {
			fmt.Fprint(w, `{"cents": 4900}`)
		}
	}))
	endpoint, err := rest.New(rest.Config{Method: http.MethodGet, URL: service.URL})
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()

	balance := &belay.Tool{
		Name: "balance", Effect: belay.Read, Routes: []route.Route{endpoint},
		ErrorWhen: []failure.Rule{failure.Equals("state", "B7", failure.Transient)},
	}
	scripted := belaytest.Turns(belaytest.Call("balance", `{}`), belaytest.Say("Done."))

	exampleRun(exampleRuntime(), exampleAgent(scripted, balance), "balance-17")
	fmt.Println("the model got:", exampleTold(scripted))
	// Output: the model got: {"cents": 4900}
}

// No rule knows this error, so it would be retried. A small model, scripted here,
// says that waiting will not help.
func ExampleAgent_interpreter() {
	balance := belay.NewTool("balance", "Get the balance.", belay.Read, func(context.Context, struct{}) (string, error) {
		return "", errors.New("Konto aufgelöst")
	})
	rt, agent := exampleRuntime(), exampleAgent(belaytest.Turns(belaytest.Call("balance", `{}`), belaytest.Say("The account is closed.")), balance)
	agent.Interpreter = belaytest.Script(belaytest.Say("permanent")).Named("small")
	exampleRun(rt, agent, "balance-17")

	timeline, err := rt.Show(context.Background(), "balance-17")
	if err != nil {
		log.Fatal(err)
	}
	for _, attempt := range timeline.Steps[1].Attempts {
		fmt.Println(attempt.Class, attempt.Rule, attempt.Decision)
	}
	// Output: permanent interpreter tell
}
