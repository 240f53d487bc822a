package belay_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
)

func ExampleRuntime_Observe() {
	rt := exampleRuntime()
	stop := rt.Observe(func(e belay.Event) {
		if e.Kind == belay.EventMark {
			fmt.Println(e.RunID, e.Mark.Kind)
		}
	})
	defer stop()
	exampleRun(rt, exampleAgent(belaytest.Script(belaytest.Say("Nothing is due."))), "invoice-17")
	// Output:
	// invoice-17 started
	// invoice-17 succeeded
}

func ExampleRuntime_Health() {
	rt := exampleRuntime()
	agent := exampleAgent(belaytest.Script(belaytest.Failure(failure.Transient)).Named("primary"))
	agent.Models = append(agent.Models, belaytest.Script(belaytest.Say("Nothing is due.")).Named("fallback"))
	agent.Retry.Base = 1
	exampleRun(rt, agent, "invoice-17")
	for _, route := range rt.Health() {
		fmt.Println(route.Route, "is down:", route.Open)
	}
	// Output:
	// fallback is down: false
	// primary is down: true
}

func ExampleWithSource() {
	rt, ctx := exampleRuntime(), context.Background()
	if _, err := rt.Submit(ctx, exampleAgent(exampleCharging()), belay.Input{RunID: "invoice-17", Prompt: "Settle invoice 17."}); err != nil {
		log.Fatal(err)
	}
	if err := rt.Cancel(belay.WithSource(ctx, "helpdesk ticket 4711"), "invoice-17"); err != nil {
		log.Fatal(err)
	}
	timeline, _ := rt.Show(ctx, "invoice-17")
	fmt.Println(timeline.Marks[0].Kind, "by", timeline.Marks[0].Source)
	// Output: cancelled by helpdesk ticket 4711
}

func ExampleRuntime_Submit() {
	rt, ctx := exampleRuntime(), context.Background()
	agent := exampleAgent(exampleCharging(), exampleCharge())
	result, _ := rt.Submit(ctx, agent, belay.Input{RunID: "invoice-17", Prompt: "Settle invoice 17."})
	fmt.Println(result.Status)

	// This may be any process on the same store.
	result, _ = rt.Run(ctx, agent, belay.Input{RunID: "invoice-17", IfDue: true})
	fmt.Println(result.Status)
	// Output:
	// running
	// charging invoice 17
	// succeeded
}

func ExampleRuntime_Prune() {
	rt, ctx := exampleRuntime(), context.Background()
	agent := exampleAgent(exampleCharging(), exampleCharge())
	exampleRun(rt, agent, "invoice-17")

	report, _ := rt.Prune(ctx, belay.PruneOptions{})
	fmt.Println(report.Pruned)
	_, err := rt.Run(ctx, agent, belay.Input{RunID: "invoice-17", Prompt: "Settle invoice 17."})
	fmt.Println(err)
	// Output:
	// charging invoice 17
	// [invoice-17]
	// run "invoice-17" has been pruned, and its id cannot be used again; use another run id
}

func ExampleRuntime_Export() {
	old, next, ctx := exampleRuntime(), exampleRuntime(), context.Background()
	agent := exampleAgent(exampleCharging(), exampleCharge())
	exampleRun(old, agent, "invoice-17")

	var file bytes.Buffer
	if _, err := old.Export(ctx, &file); err != nil {
		log.Fatal(err)
	}
	report, _ := next.Import(ctx, bytes.NewReader(file.Bytes()))
	fmt.Println(report.Runs, "run moved, which has", exampleRun(next, agent, "invoice-17").Status)
	// Output:
	// charging invoice 17
	// 1 run moved, which has succeeded
}

// A model asks for the same charge twice, and the first sending is refused.
func ExampleRuntime_Stats() {
	rt := exampleRuntime()
	charging := belaytest.Call("charge", exampleInvoice{"17"})
	agent := exampleAgent(belaytest.Turns(charging, charging, belaytest.Say("Done.")), belaytest.Inject(exampleCharge(), belaytest.Unreachable))
	exampleRun(rt, agent, "invoice-17")

	stats, err := rt.Stats(context.Background(), belay.StatsFilter{Since: time.Now().Add(-24 * time.Hour)})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, tool := range stats.Tools {
		fmt.Printf("%s: %d calls, failures %v, %d recovered, %d repeat prevented\n", tool.Name, tool.Calls, tool.Classes, tool.Recovered, tool.RepeatsPrevented)
	}
	// Output:
	// charging invoice 17
	// charge: 2 calls, failures map[transient:1], 1 recovered, 1 repeat prevented
}
