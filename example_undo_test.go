package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

// Shipping fails for good, so the workflow refunds its charge.
func ExampleUndoWith() {
	charge := belay.Task{Name: "charge", Effect: belay.Write, Undo: belay.UndoWith("refund", func(_ context.Context, _, receipt string) error {
		fmt.Println("refunding", receipt)
		return nil
	})}
	checkout := belay.NewWorkflow("checkout", func(ctx context.Context, flow *belay.Flow, order string) (string, error) {
		_, err := belay.Do(ctx, flow, charge, order, func(context.Context, string) (string, error) { return "receipt 1", nil })
		if err != nil {
			return "", err
		}
		return belay.Do(ctx, flow, belay.Task{Name: "ship", Effect: belay.Write}, order, func(context.Context, string) (string, error) {
			return "", belay.Stop(errors.New("no such address"))
		})
	})
	checkout.OnFailure = belay.FailureUndo

	_, result, _ := checkout.Run(context.Background(), exampleRuntime(), belay.Input{RunID: "order-17"}, "17")
	fmt.Println(result.Status, "with", result.Undone[0].Tool, "undone")
	// Output:
	// refunding receipt 1
	// cancelled with charge undone
}

// The run pauses until a webhook's handler has sent the signal.
func ExampleWaitForSignal() {
	type payment struct{ Cents int }
	invoice := belay.NewWorkflow("invoice", func(ctx context.Context, flow *belay.Flow, _ string) (payment, error) {
		return belay.WaitForSignal[payment](ctx, flow, "paid", 72*time.Hour)
	})
	ctx, rt, job := context.Background(), exampleRuntime(), belay.Input{RunID: "invoice-17"}

	_, result, _ := invoice.Run(ctx, rt, job, "17")
	fmt.Println(result.Reason)
	if err := rt.SendSignal(ctx, job.RunID, belay.Signal{Name: "paid", ID: "evt_1", Value: json.RawMessage(`{"Cents": 500}`)}); err != nil {
		log.Fatal(err)
	}
	paid, _, err := invoice.Run(ctx, rt, job, "17")
	fmt.Println(paid.Cents, err)
	// Output:
	// step 1 (signal:paid) waits: the signal "paid" has not come
	// 500 <nil>
}

// The run is redone from its first turn with better instructions, and its charge is not made again.
func ExampleRuntime_Rewind() {
	type invoice struct{ ID string }
	charge := belay.NewTool("charge", "Charge an invoice.", belay.Write, func(_ context.Context, in invoice) (string, error) {
		fmt.Println("charging invoice", in.ID)
		return "receipt 1", nil
	})
	answering := func(text string) *belay.Agent {
		scripted := belaytest.Turns(belaytest.Call("charge", invoice{"17"}), belaytest.Say(text))
		return &belay.Agent{Name: "billing", Models: []model.Model{scripted}, Tools: []*belay.Tool{charge}}
	}
	ctx, rt := context.Background(), exampleRuntime()
	if _, err := rt.Run(ctx, answering("k"), belay.Input{RunID: "first", Prompt: "Charge invoice 17."}); err != nil {
		log.Fatal(err)
	}

	if _, err := rt.Rewind(ctx, "first", "1", "second"); err != nil {
		log.Fatal(err)
	}
	result, err := rt.Run(ctx, answering("Invoice 17 is paid."), belay.Input{RunID: "second"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output)
	// Output:
	// charging invoice 17
	// Invoice 17 is paid.
}

// A worker continues whatever is submitted, in this process or in another.
func ExampleRuntime_Work() {
	greeted := make(chan string)
	greet := belay.NewWorkflow("greet", func(ctx context.Context, flow *belay.Flow, name string) (string, error) {
		return belay.Do(ctx, flow.Named("mail"), belay.Task{Name: "mail", Effect: belay.Write}, name, func(ctx context.Context, name string) (string, error) {
			greeted <- name + " of " + belay.CurrentRun(ctx).Scope
			return "sent", nil
		})
	})
	rt := exampleRuntime()
	if _, err := greet.Submit(context.Background(), rt, belay.Input{Scope: "acme"}, "Ann"); err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		fmt.Println("greeted", <-greeted)
		stop()
	}()
	fmt.Println(rt.Work(ctx, belay.WorkOptions{Agents: []*belay.Agent{greet.Agent}}))
	// Output:
	// greeted Ann of acme
	// <nil>
}
