package belay_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

// exampleMistake returns an agent that gives a number, where charge wants text,
// and then puts that right.
func exampleMistake() *belay.Agent {
	return exampleAgent(belaytest.Script(
		belaytest.Call("charge", `{"invoice": 17}`),
		belaytest.Call("charge", `{"invoice": "17"}`),
		belaytest.Say("Done."),
	), exampleCharge())
}

// After a failure, the diagnosis is a step of its own, here by another model.
func ExampleAgent_reflectStep() {
	rt, agent := exampleRuntime(), exampleMistake()
	agent.Reflect = belay.ReflectStep
	agent.ReflectModels = []model.Model{belaytest.Script(belaytest.Say("The invoice must be a string.")).Named("critic")}
	exampleRun(rt, agent, "invoice-17")

	timeline, err := rt.Show(context.Background(), "invoice-17")
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range timeline.Steps {
		if step.Kind == "reflection" {
			fmt.Println(step.Text)
		}
	}
	// Output:
	// charging invoice 17
	// The invoice must be a string.
}

// What fixed a rejected call is kept for later runs that meet the same error.
func ExampleRuntime_Lessons() {
	rt, agent := exampleRuntime(), exampleMistake()
	agent.Lessons = true
	exampleRun(rt, agent, "invoice-17")

	lessons, err := rt.Lessons(context.Background(), agent.Name)
	if err != nil {
		log.Fatal(err)
	}
	for _, lesson := range lessons {
		fmt.Printf("%s: %s\n", lesson.Tool, lesson.Change)
	}
	// Output:
	// charging invoice 17
	// charge: give "invoice" as digits in a string, not as an integer
}

func ExampleLimits() {
	agent := exampleAgent(belaytest.Turns(
		belaytest.Call("charge", exampleInvoice{"17"}),
		belaytest.Call("charge", exampleInvoice{"18"}),
		belaytest.Call("charge", exampleInvoice{"19"}),
	), exampleCharge())
	agent.Limits = belay.Limits{Turns: 2}

	_, err := exampleRuntime().Run(context.Background(), agent, belay.Input{Prompt: "Charge every invoice."})
	if failed, ok := errors.AsType[*belay.FailedError](err); ok {
		fmt.Println(failed.Reason)
	}
	// Output:
	// charging invoice 17
	// charging invoice 18
	// the model gave no final answer in 2 turns; raise limits.turns if it needs more
}

// The same call with the same result, over and over, earns a warning and then
// fails the run. Set Poll on a tool that is meant to be used so.
func ExampleAgent_loopDetection() {
	calls := 0
	search := belay.NewTool("search", "Search the archive.", belay.Read, func(context.Context, exampleInvoice) (string, error) {
		calls++
		return "no match", nil
	})
	agent := exampleAgent(belaytest.Turns(belaytest.Call("search", exampleInvoice{"17"})), search)

	_, err := exampleRuntime().Run(context.Background(), agent, belay.Input{Prompt: "Find invoice 17."})
	if failed, ok := errors.AsType[*belay.FailedError](err); ok {
		cause, _, _ := strings.Cut(failed.Reason, ":")
		fmt.Printf("after %d calls, %s\n", calls, cause)
	}
	// Output: after 4 calls, the model is in a loop
}

// An answer that fails a guardrail goes back to the model, and is never shown.
func ExampleGuardrail() {
	agent := exampleAgent(belaytest.Turns(
		belaytest.Say("Charged to card 4242424242424242."),
		belaytest.Say("Charged to the card on file."),
	))
	agent.OutputGuardrails = []belay.Guardrail{func(_ context.Context, answer string) error {
		if strings.Contains(answer, "4242") {
			return errors.New("leave card numbers out")
		}
		return nil
	}}
	fmt.Println(exampleRun(exampleRuntime(), agent, "invoice-17").Output)
	// Output: Charged to the card on file.
}

// A guardrail that returns Stop fails the run, here before the tool is called.
func ExampleGuardrail_tripwire() {
	charge := exampleCharge()
	charge.Guardrails = []belay.Guardrail{func(_ context.Context, arguments string) error {
		if strings.Contains(arguments, `"17"`) {
			return belay.Stop(errors.New("invoice 17 is under legal hold"))
		}
		return nil
	}}
	_, err := exampleRuntime().Run(context.Background(), exampleAgent(exampleCharging(), charge), belay.Input{Prompt: "Charge invoice 17."})
	if failed, ok := errors.AsType[*belay.FailedError](err); ok {
		fmt.Println(failed.Reason)
	}
	// Output: a call of charge stopped the run: invoice 17 is under legal hold
}

// An answer that does not fit the schema is corrected.
func ExampleResult_Decode() {
	type Verdict struct {
		Paid  bool `json:"paid"`
		Cents int  `json:"cents"`
	}
	agent := exampleAgent(belaytest.Turns(
		belaytest.Say("Yes, $49 was paid."),
		belaytest.Say(`{"paid": true, "cents": 4900}`),
	))
	agent.Output = belay.SchemaOf[Verdict]()

	var verdict Verdict
	if err := exampleRun(exampleRuntime(), agent, "invoice-17").Decode(&verdict); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", verdict)
	// Output: {Paid:true Cents:4900}
}
