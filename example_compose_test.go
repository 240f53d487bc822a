package belay_test

import (
	"context"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

// The runs of a session share their state and their history. A change to the
// state is committed with the result of its call, so repeating a call is safe.
func ExampleState() {
	type Cart struct{ Items []string }
	type Item struct {
		Name string `json:"name"`
	}
	add := belay.NewTool("add", "Add an item to the cart.", belay.Idempotent, func(ctx context.Context, in Item) (string, error) {
		cart, err := belay.State[Cart](ctx)
		if err != nil {
			return "", err
		}
		cart.Items = append(cart.Items, in.Name)
		return "added", nil
	})
	ctx, rt := context.Background(), exampleRuntime()
	agent := exampleAgent(belaytest.Turns(
		belaytest.Call("add", Item{"rope"}), belaytest.Say("Added."),
		belaytest.Call("add", Item{"chalk"}), belaytest.Say("Added."),
	), add)

	for _, prompt := range []string{"I need rope.", "And chalk."} {
		if _, err := rt.Run(ctx, agent, belay.Input{Session: "trip", Prompt: prompt, State: Cart{Items: []string{"map"}}}); err != nil {
			log.Fatal(err)
		}
	}
	var cart Cart
	if err := rt.SessionState(ctx, "trip", &cart); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cart.Items)
	// Output: [map rope chalk]
}

// An inner agent's steps are journaled under the call that ran it.
func ExampleAgent_Tool() {
	billing := exampleAgent(exampleCharging(), exampleCharge())
	billing.Description = "Settles invoices."
	manager := &belay.Agent{
		Name:   "manager",
		Models: []model.Model{belaytest.Turns(belaytest.Call("billing", `{"prompt": "Charge invoice 17."}`), belaytest.Say("Settled.")).Named("large")},
		Tools:  []*belay.Tool{billing.Tool()},
	}
	rt := exampleRuntime()
	exampleRun(rt, manager, "month-end")

	timeline, err := rt.Show(context.Background(), "month-end")
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range timeline.Steps {
		if step.Kind == "tool" {
			fmt.Println(step.ID, step.Tool)
		}
	}
	// Output:
	// charging invoice 17
	// 1.0 billing
	// 1.0/1.0 charge
}

// The agent that is handed the conversation gives the final answer.
func ExampleAgent_handoffs() {
	refunds := &belay.Agent{
		Name: "refunds", Description: "Handles refunds.",
		Models: []model.Model{belaytest.Script(belaytest.Say("Refunds here: it is on its way.")).Named("specialist")},
	}
	frontDesk := exampleAgent(belaytest.Script(belaytest.Call("transfer_to_refunds", `{}`)))
	frontDesk.Handoffs = []*belay.Agent{refunds}
	fmt.Println(exampleRun(exampleRuntime(), frontDesk, "ticket-17").Output)
	// Output: Refunds here: it is on its way.
}
