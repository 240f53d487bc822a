package belay_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
)

// The flow fails after its charge. On the next try it starts from the top, and
// the charge comes out of the journal.
func ExampleRuntime_RunFlow() {
	charge := func(_ context.Context, invoice string) (string, error) {
		fmt.Println("charging invoice", invoice)
		return "receipt 1", nil
	}
	printerJammed := true
	settle := func(ctx context.Context, flow *belay.Flow) (string, error) {
		receipt, err := belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write}, "17", charge)
		if err != nil {
			return "", err
		}
		if printerJammed {
			return "", errors.New("the printer is jammed")
		}
		return "printed " + receipt, nil
	}
	ctx, rt := context.Background(), exampleRuntime()
	agent, job := &belay.Agent{Name: "billing"}, belay.Input{RunID: "invoice-17"}

	_, err := rt.RunFlow(ctx, agent, job, settle)
	fmt.Println(err)
	printerJammed = false
	result, err := rt.RunFlow(ctx, agent, job, settle)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output)
	// Output:
	// charging invoice 17
	// run "invoice-17" failed: the printer is jammed
	// printed receipt 1
}

// A step that fails for good is an error that the flow can handle.
func ExampleDo() {
	charge := func(_ context.Context, _ string) (string, error) {
		return "", belay.Fail(errors.New("the card was declined"))
	}
	result, err := exampleRuntime().RunFlow(context.Background(), &belay.Agent{Name: "billing"}, belay.Input{RunID: "invoice-17"},
		func(ctx context.Context, flow *belay.Flow) (string, error) {
			receipt, err := belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write}, "17", charge)
			if failed, ok := errors.AsType[*belay.StepError](err); ok {
				return "unpaid: " + failed.Message, nil
			}
			return receipt, err
		})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output)
	// Output: unpaid: the card was declined
}

// Each goroutine has a fork, so its steps keep their names in whatever order they run.
func ExampleFlow_Fork() {
	catalogue := map[string]int{"rope": 400, "chalk": 500, "helmet": 600}
	price := func(_ context.Context, item string) (int, error) {
		if cents, ok := catalogue[item]; ok {
			return cents, nil
		}
		return 0, belay.Fail(errors.New("no such item"))
	}
	items := []string{"rope", "chalk", "helmet"}
	result, err := exampleRuntime().RunFlow(context.Background(), &belay.Agent{Name: "quotes"}, belay.Input{RunID: "quote-17"},
		func(ctx context.Context, flow *belay.Flow) (string, error) {
			var group errgroup.Group
			prices := make([]int, len(items))
			for i, item := range items {
				fork := flow.Fork()
				group.Go(func() (err error) {
					prices[i], err = belay.Do(ctx, fork, belay.Task{Name: "price", Effect: belay.Read}, item, price)
					return err
				})
			}
			err := group.Wait()
			return fmt.Sprint(prices), err
		})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output)
	// Output: [400 500 600]
}
