package belaytest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// billing returns an agent whose one tool is a write that counts its charges.
func billing(charges *int) *belay.Agent {
	charge := belay.NewTool("charge", "Charge the invoice.", belay.Write, func(context.Context, struct{}) (string, error) {
		*charges++
		return "paid", nil
	})
	scripted := belaytest.Turns(belaytest.Call("charge", `{}`), belaytest.Say("Done."))
	return &belay.Agent{Name: "billing", Models: []model.Model{scripted}, Tools: []*belay.Tool{charge}}
}

// run plays one process, which makes a runtime and starts or continues the job.
func run(store journal.Store, agent *belay.Agent) (*belay.Result, error) {
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return nil, err
	}
	return rt.Run(context.Background(), agent, belay.Input{RunID: "job", Prompt: "Charge it."})
}

// Each request takes the next reply, so a retry can meet a different one.
func ExampleScript() {
	scripted := belaytest.Script(belaytest.Failure(failure.Transient), belaytest.Say("Hello."))
	result, err := run(journal.NewMemory(), &belay.Agent{Name: "greeter", Models: []model.Model{scripted}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output, len(scripted.Requests()), "requests")
	// Output: Hello. 2 requests
}

// The reply depends on the history alone, so one model can serve many runs.
func ExampleTurns() {
	scripted := belaytest.Turns(belaytest.Say("First turn."), belaytest.Say("Second turn."))
	for range 2 {
		result, err := run(journal.NewMemory(), &belay.Agent{Name: "greeter", Models: []model.Model{scripted}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Output)
	}
	// Output:
	// First turn.
	// First turn.
}

func ExampleTranscript() {
	scripted := belaytest.Turns(belaytest.Call("charge", `{}`), belaytest.Say("Done."))
	agent := billing(new(int))
	agent.Models = []model.Model{scripted}
	if _, err := run(journal.NewMemory(), agent); err != nil {
		log.Fatal(err)
	}
	fmt.Print(belaytest.Transcript(scripted.Requests()[1]))
	// Output:
	// user: Charge it.
	// call: charge({})
	// result: paid
}

// The first call is refused and is retried. The second runs and loses its reply,
// so the run pauses.
func ExampleInject() {
	charges := 0
	agent := billing(&charges)
	agent.Tools[0] = belaytest.Inject(agent.Tools[0], belaytest.Unreachable, belaytest.LostReply)

	_, err := run(journal.NewMemory(), agent)
	if paused, ok := errors.AsType[*belay.PausedError](err); ok {
		fmt.Println(paused.Pending[0].Kind, "after", charges, "charge")
	}
	// Output: unknown after 1 charge
}

// Crash at every append in turn, restart, and count at the service.
func ExampleCrashBefore() {
	most := 0
	for n := 1; ; n++ {
		charges, store := 0, journal.NewMemory()
		agent := billing(&charges)
		if _, err := run(belaytest.CrashBefore(store, n), agent); !errors.Is(err, belaytest.ErrCrashed) {
			break // The run has fewer than n appends.
		}
		// With no check, a crash around the write leaves it to a person.
		if result, err := run(store, agent); err != nil && (result == nil || result.Status != belay.StatusPaused) {
			log.Fatal(err)
		}
		most = max(most, charges)
	}
	fmt.Println("most charges:", most)
	// Output: most charges: 1
}

// The process dies without learning that its first append committed.
func ExampleCrashAfter() {
	charges, store := 0, journal.NewMemory()
	agent := billing(&charges)
	_, err := run(belaytest.CrashAfter(store, 1), agent)
	fmt.Println("crashed:", errors.Is(err, belaytest.ErrCrashed))

	result, err := run(store, agent)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, "with", charges, "charge")
	// Output:
	// crashed: true
	// succeeded with 1 charge
}
