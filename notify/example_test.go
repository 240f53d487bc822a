package notify_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/notify"
)

// A charge loses its reply, so the run pauses, and the webhook learns what settles it.
func Example() {
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct {
			Type string
			Data struct{ Alerts []struct{ Commands []string } }
		}
		if err := json.NewDecoder(r.Body).Decode(&message); err == nil {
			fmt.Printf("%s: %q\n", message.Type, message.Data.Alerts[0].Commands)
		}
	}))

	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		log.Fatal(err)
	}
	notifier, err := notify.Start(rt, notify.Config{URL: webhook.URL, Secret: "a secret that the webhook knows"})
	if err != nil {
		log.Fatal(err)
	}

	charge := belay.NewTool("charge", "Charge the invoice.", belay.Write, func(context.Context, struct{}) (string, error) { return "paid", nil })
	agent := &belay.Agent{
		Name:   "billing",
		Models: []model.Model{belaytest.Turns(belaytest.Call("charge", "{}"))},
		Tools:  []*belay.Tool{belaytest.Inject(charge, belaytest.LostReply)},
	}
	_, _ = rt.Run(context.Background(), agent, belay.Input{RunID: "invoice-17", Prompt: "Charge invoice 17."})

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := notifier.Close(ctx); err != nil {
		fmt.Println(err)
	}
	webhook.Close()
	// Output:
	// run.paused: ["belay resolve invoice-17 1.0 --done RESULT" "belay resolve invoice-17 1.0 --not-run --attempts 1"]
}
