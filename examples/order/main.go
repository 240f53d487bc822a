// Command order fills an order: it reserves the stock, charges the card and ships the parcel.
// If shipping fails for good, Belay refunds the charge and then frees the stock.
//
//	go run ./examples/order A1 Atlantis   # no carrier goes there, so the order is undone
//	go run ./examples/order A2 Lisbon
//
// The model is scripted, and the services are stand-ins that print what they do. Run a line
// again, and nothing is sent: the journal in order.db already holds the outcome.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/store/sqlite"
)

type order struct {
	ID   string `json:"id"`
	City string `json:"city"`
}

type receipt struct {
	Charge string `json:"charge"`
}

func newAgent(m model.Model, s *services) *belay.Agent {
	reserve := belay.NewTool("reserve", "Reserve the stock for an order.", belay.Write, s.reserve)
	reserve.Undo = belay.UndoWith("release", s.release)

	// An undo gets the input and the result of its call, so the refund knows the charge's id.
	charge := belay.NewTool("charge", "Charge the customer's card.", belay.Write, s.charge)
	charge.Undo = belay.UndoWith("refund", s.refund)

	// If this tool has failed, the run has failed for good, whatever the model says.
	ship := belay.NewTool("ship", "Ship the parcel.", belay.Write, s.ship)
	ship.Required = true

	return &belay.Agent{
		Name:         "orders",
		Instructions: "Reserve the stock, charge the card, and then ship the order.",
		Models:       []model.Model{m},
		Tools:        []*belay.Tool{reserve, charge, ship},
		OnFailure:    belay.FailureUndo,
	}
}

// fill takes an order as far as it goes. It is the same call on a first start and after a crash.
func fill(ctx context.Context, store journal.Store, s *services, o order) (*belay.Result, error) {
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return nil, err
	}
	// Put a real model here, such as one of package model/openai.
	scripted := belaytest.Turns(belaytest.Call("reserve", o), belaytest.Call("charge", o), belaytest.Call("ship", o), belaytest.Say("That is all I can do."))
	return rt.Run(ctx, newAgent(scripted, s), belay.Input{RunID: "order-" + o.ID, Prompt: fmt.Sprintf("Send order %s to %s.", o.ID, o.City)})
}

func run(ctx context.Context, o order) error {
	store, err := sqlite.Open(ctx, "order.db")
	if err != nil {
		return err
	}
	defer store.Close()
	result, err := fill(ctx, store, &services{log: os.Stdout}, o)
	switch {
	case err == nil:
		fmt.Printf("Order %s is shipped.\n", o.ID)
	case errors.Is(err, belay.ErrCancelled):
		fmt.Printf("Order %s is not shipped: %s\n", o.ID, result.Reason)
	default:
		return err
	}
	return nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: order ID CITY, as in: order A1 Atlantis")
	}
	if err := run(context.Background(), order{ID: os.Args[1], City: os.Args[2]}); err != nil {
		log.Fatal(err)
	}
}
