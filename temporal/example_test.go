package temporal_test

import (
	"context"
	"fmt"
	"log"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/temporal"
)

// This needs a server: temporal server start-dev. One process plays both parts
// here; a real fleet shares a PostgreSQL or Redis store.
func Example() {
	connection, err := client.Dial(client.Options{HostPort: "127.0.0.1:7233"})
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	rt, _ := belay.New(belay.Config{Store: journal.NewMemory()})
	fleet := &temporal.Fleet{Runtime: rt, Client: connection}
	agent := &belay.Agent{Name: "greeter", Models: []model.Model{belaytest.Script(belaytest.Say("Hello."))}}

	ctx, stop := context.WithCancel(context.Background())
	worked := make(chan error)
	go func() { worked <- fleet.Work(ctx, agent) }()

	result, err := fleet.Run(ctx, agent, belay.Input{RunID: "greeting-1", Prompt: "Greet me."})
	if err == nil {
		fmt.Println(result.Output)
	}
	stop()
	fmt.Println(err, <-worked)
}
