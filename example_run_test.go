package belay_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// exampleRuntime keeps its journal in memory. To outlive the process, open a
// store with package store/sqlite.
func exampleRuntime() *belay.Runtime {
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		log.Fatal(err)
	}
	return rt
}

// exampleAgent returns an agent whose model is scripted.
func exampleAgent(m *belaytest.Model, tools ...*belay.Tool) *belay.Agent {
	return &belay.Agent{Name: "billing", Models: []model.Model{m}, Tools: tools}
}

// exampleRun makes a run that must succeed.
func exampleRun(rt *belay.Runtime, agent *belay.Agent, runID string) *belay.Result {
	result, err := rt.Run(context.Background(), agent, belay.Input{RunID: runID, Prompt: "Settle invoice 17."})
	if err != nil {
		log.Fatal(err)
	}
	return result
}

// exampleTold returns the last result that the model was given.
func exampleTold(m *belaytest.Model) string {
	requests := m.Requests()
	messages := requests[len(requests)-1].Messages
	return messages[len(messages)-1].Parts[0].Result.Text
}

type exampleInvoice struct {
	Number string `json:"invoice"`
}

// exampleCharge returns a write that prints each time that it runs.
func exampleCharge() *belay.Tool {
	return belay.NewTool("charge", "Charge an invoice.", belay.Write, func(_ context.Context, in exampleInvoice) (string, error) {
		fmt.Println("charging invoice", in.Number)
		return "receipt 1", nil
	})
}

// exampleCharging returns a model that calls charge, and then answers.
func exampleCharging() *belaytest.Model {
	return belaytest.Turns(belaytest.Call("charge", exampleInvoice{"17"}), belaytest.Say("Done."))
}

// The model goes down after a charge, and the run fails. Running it again repeats
// only the request that failed.
func Example() {
	ctx := context.Background()
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		log.Fatal(err)
	}
	type Invoice struct {
		Number string `json:"number"`
	}
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Write, func(_ context.Context, in Invoice) (string, error) {
		fmt.Println("charging invoice", in.Number)
		return "paid", nil
	})
	scripted := belaytest.Script(
		belaytest.Call("charge", Invoice{"17"}),
		belaytest.Failure(failure.Quota),
		belaytest.Say("Invoice 17 is paid."),
	)
	agent := &belay.Agent{Name: "billing", Models: []model.Model{scripted}, Tools: []*belay.Tool{charge}}
	job := belay.Input{RunID: "invoice-17", Prompt: "Charge invoice 17."}

	result, err := rt.Run(ctx, agent, job)
	if _, failed := errors.AsType[*belay.FailedError](err); failed {
		fmt.Println("try", result.Try, result.Status)
		result, err = rt.Run(ctx, agent, job)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output)
	// Output:
	// charging invoice 17
	// try 1 failed
	// Invoice 17 is paid.
}

// A run that has succeeded is not made again: its id returns the stored result.
func ExampleRuntime_Run() {
	rt, agent := exampleRuntime(), exampleAgent(exampleCharging(), exampleCharge())
	for range 2 {
		result, err := rt.Run(context.Background(), agent, belay.Input{RunID: "invoice-17", Prompt: "Charge invoice 17."})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Output)
	}
	// Output:
	// charging invoice 17
	// Done.
	// Done.
}

// The first answer breaks off, so a reset withdraws its text before the next begins.
func ExampleRuntime_Stream() {
	agent := exampleAgent(belaytest.Script(
		belaytest.Reply{Text: "Invoice 17 is", Err: errors.New("connection reset")},
		belaytest.Say("It is paid."),
	))
	var text strings.Builder
	for event, err := range exampleRuntime().Stream(context.Background(), agent, belay.Input{Prompt: "Is invoice 17 paid?"}) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Kind {
		case belay.EventText:
			text.WriteString(event.Text)
		case belay.EventReset:
			fmt.Printf("withdrawn: %q\n", text.String())
			text.Reset()
		case belay.EventResult:
			fmt.Printf("%s: %q\n", event.Result.Status, text.String())
		}
	}
	// Output:
	// withdrawn: "Invoice 17 is"
	// succeeded: "It is paid."
}

func ExampleRuntime_Show() {
	rt := exampleRuntime()
	exampleRun(rt, exampleAgent(exampleCharging(), belaytest.Inject(exampleCharge(), belaytest.Unreachable)), "invoice-17")

	timeline, err := rt.Show(context.Background(), "invoice-17")
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range timeline.Steps {
		fmt.Println(step.ID, step.Kind, step.Status)
		for _, attempt := range step.Attempts {
			if attempt.Class != failure.OK {
				fmt.Printf("  %s: %s, %s, %s\n", attempt.Message, attempt.Class, attempt.Delivery, attempt.Decision)
			}
		}
	}
	// Output:
	// charging invoice 17
	// 1 model succeeded
	// 1.0 tool succeeded
	//   connection refused: transient, not_run, retry
	// 2 model succeeded
}

func ExampleRuntime_Cancel() {
	ctx, rt := context.Background(), exampleRuntime()
	charge := exampleCharge()
	charge.NeedsApproval = belay.Always
	agent := exampleAgent(exampleCharging(), charge)
	examplePause(rt, agent)

	if err := rt.Cancel(ctx, "invoice-17"); err != nil {
		log.Fatal(err)
	}
	_, err := rt.Run(ctx, agent, belay.Input{RunID: "invoice-17"})
	fmt.Println(errors.Is(err, belay.ErrCancelled))
	// Output: true
}

func ExampleRuntime_Runs() {
	rt, charge := exampleRuntime(), exampleCharge()
	charge.NeedsApproval = belay.Always
	examplePause(rt, exampleAgent(exampleCharging(), charge))
	exampleRun(rt, exampleAgent(belaytest.Turns(belaytest.Say("Nothing is due."))), "invoice-18")

	for run, err := range rt.Runs(context.Background(), belay.RunFilter{Status: belay.StatusPaused}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(run.RunID, run.Status)
	}
	// Output: invoice-17 paused
}
