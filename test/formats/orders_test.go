package formats

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// These runs hold what format 2 has added: undos, waits, edited approvals, repairs, scopes and rewinds.

var orders = map[string][]belaytest.Reply{
	"undone":      {call("settle", "20")},
	"half-undone": {call("transfer", "21"), call("settle", "22")},
	"signal":      {belaytest.Call("paid", "{}"), belaytest.Call("shipped", "{}")},
	"question":    {belaytest.Call("ask", "{}")},
	"edited":      {call("refund", "23")},
	"tenant":      {call("settle", "1"), call("refund", "25")},
	"rewound":     {call("charge", "26"), call("charge", "27"), call("charge", "28")},
}

// shop is the agent of those runs. Its undos are keyed, so one that was in flight is sent again.
func (w *world) shop(replies ...belaytest.Reply) *belay.Agent {
	agent := w.agent(replies...)
	for _, tool := range agent.Tools {
		tool.Undo = belay.UndoWith("un"+tool.Name, func(ctx context.Context, _ order, receipt string) error {
			w.serve(ctx, "undo "+receipt)
			return nil
		})
		tool.Undo.Effect = belay.Keyed
	}
	agent.Tools = append(agent.Tools,
		belay.WaitTool("paid", "", route.Wait{Kind: route.Signal, Name: "paid"}),
		belay.WaitTool("shipped", "", route.Wait{Kind: route.Signal, Name: "shipped"}),
		belay.WaitTool("ask", "", route.Wait{Kind: route.Ask, Question: "Which size?"}))
	return agent
}

func (w *world) order(id string) (*belay.Result, error) {
	in := input(id)
	if id == "tenant" {
		in.Scope, in.Metadata = "acme", map[string]string{"order": "1001"}
	}
	return w.Runtime.Run(w.Context(), w.shop(orders[id]...), in)
}

// repaired is a run whose provider rejects its image, and that then waits for an approval.
func (w *world) repaired() (_ *belay.Result, rejections int, _ error) {
	agent := w.shop()
	agent.Models[0] = belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		switch {
		case slices.ContainsFunc(req.Messages[0].Parts, func(p model.Part) bool { return p.Media != nil }):
			rejections++
			return belaytest.Reply{Err: failure.Classify(failure.Response{From: failure.Model, Status: 400,
				Body: []byte(`{"error": {"message": "Could not process image"}}`)})}
		case strings.Contains(belaytest.Transcript(req), "receipt"):
			return belaytest.Say("Done.")
		}
		return call("refund", "29")
	})
	in := input("repaired")
	in.Media = []model.Media{{Type: "image/png", Data: []byte("no picture")}}
	result, err := w.Runtime.Run(w.Context(), agent, in)
	return result, rejections, err
}

// fillOrders makes the runs. It calls dying for a process that dies instead of making its nth append.
func (w *world) fillOrders(dying func(n int) *world) {
	ctx, succeeds, pauses := w.Context(), w.wantStatus(belay.StatusSucceeded), w.wantStatus(belay.StatusPaused)
	for _, id := range []string{"undone", "half-undone"} {
		succeeds(w.order(id))
		must(w.T, w.Undo(ctx, id))
	}
	w.wantStatus(belay.StatusCancelled)(w.order("undone"))
	// The appends are the resumption, then for each undo its beginning, its intent and its result, and one reservation.
	if w.wantError(belaytest.ErrCrashed)(dying(8).order("half-undone")); w.keys["undo receipt for transfer 21"] == "" {
		w.Fatal("the process has died before its last undo reached the service")
	}

	for _, id := range []string{"signal", "question", "edited", "tenant"} {
		pauses(w.order(id))
	}
	must(w.T, w.SendSignal(ctx, "signal", belay.Signal{Name: "shipped", ID: "evt-1", Value: json.RawMessage(`"early"`)}))
	must(w.T, w.ApproveWith(ctx, "edited", "1.0", json.RawMessage(`{"invoice": "24", "card": "`+secret+`"}`)))
	result, _, err := w.repaired()
	pauses(result, err)

	succeeds(w.order("rewound"))
	w.wantStatus(belay.StatusRunning)(w.Rewind(ctx, "rewound", "2", "redone"))
}

func (w *world) continueOrders(then record) {
	ctx, succeeds := w.Context(), w.wantStatus(belay.StatusSucceeded)
	w.ledger = nil
	w.wantError(belay.ErrCancelled)(w.order("undone"))
	if undone := w.wantStatus(belay.StatusCancelled)(w.order("half-undone")).Undone; len(undone) != 2 {
		w.Errorf("the undone writes are %+v, want two", undone)
	}
	if undo := "undo receipt for transfer 21"; then.Keys[undo] != w.keys[undo] {
		w.Errorf("the undo in flight was sent with the key %s, and now with %s", then.Keys[undo], w.keys[undo])
	}
	// The undone values are free, and the tenant's is not.
	succeeds(w.Runtime.Run(ctx, w.shop(call("settle", "20"), call("settle", "22")), belay.Input{Prompt: "Settle."}))
	succeeds(w.Runtime.Run(ctx, w.shop(call("settle", "1")), belay.Input{Prompt: "Settle.", Scope: "acme"}))

	must(w.T, w.SendSignal(ctx, "signal", belay.Signal{Name: "paid"}))
	must(w.T, w.Answer(ctx, "question", "1.0", "large"))
	must(w.T, w.Approve(ctx, "tenant", "2.0"))
	must(w.T, w.Approve(ctx, "repaired", "1.0"))
	for _, id := range []string{"signal", "question", "edited", "tenant"} {
		succeeds(w.order(id))
	}
	must(w.T, w.SendSignal(ctx, "signal", belay.Signal{Name: "shipped", ID: "evt-1"})) // Only a repeat is taken once the run is over.
	result, rejections, err := w.repaired()
	if succeeds(result, err); rejections > 0 {
		w.Error("the image was sent again")
	}

	w.wantError(belay.ErrCancelled)(w.order("rewound"))
	succeeds(w.Runtime.Run(ctx, w.shop(orders["rewound"]...), belay.Input{RunID: "redone"}))

	want := []string{"undo receipt for transfer 21", "settle 20", "settle 22", "refund 24 " + secret, "refund 25", "refund 29"}
	if diff := cmp.Diff(want, w.ledger); diff != "" {
		w.Errorf("the calls that reached a service (-want +got):\n%s", diff)
	}
}

// TestTheOrdersContinueWhereTheyWereMade tells a fault in these plots from one in reading a fixture.
func TestTheOrdersContinueWhereTheyWereMade(t *testing.T) {
	store := releasing{journal.NewMemory()}
	then := fill(t, store)
	newWorld(t, store).continueOrders(then)
}
