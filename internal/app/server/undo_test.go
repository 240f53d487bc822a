package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// has checks that a reply holds each of the texts.
func (r *rig) has(reply string, texts ...string) {
	r.Helper()
	for _, text := range texts {
		if !strings.Contains(reply, text) {
			r.Fatalf("%q is missing from %s", text, reply)
		}
	}
}

// refunding is a rig whose charge has an undo, which ends with err, and whose run "r" has succeeded.
func refunding(t *testing.T, err error) (*rig, *atomic.Int32) {
	refunds := new(atomic.Int32)
	r := newRig(t, func(r *rig, _ *APIConfig) {
		r.tool.Undo = belay.UndoWith("refund", func(context.Context, struct{}, string) error { refunds.Add(1); return err })
	})
	r.start("r")
	r.follow("r")("")
	return r, refunds
}

func (r *rig) wantRefunds(refunds *atomic.Int32, want int32) {
	r.Helper()
	if got := refunds.Load(); got != want {
		r.Fatalf("got %d refunds, want %d", got, want)
	}
}

func TestAnUndoIsPlannedAndThenCarriedOutOnce(t *testing.T) {
	r, refunds := refunding(t, nil)
	r.has(r.post("/r/undo", `{"dry_run": true}`), `200 {"plan":[{"step":"1.0","tool":"charge"`, `"action":"undo"`)
	r.has(r.post("/r/undo", `{"dry_run": true, "from": "2"}`), `200 {"plan":[]}`)
	r.has(r.post("/r/undo?dry_run=true", `{}`), "400")
	r.has(r.post("/r/undo", `{"from": ""}`), "400")
	r.has(r.post("/r/undo", `{"from": "9"}`), "409")
	r.has(r.post("/absent/undo", `{"dry_run": true}`), "404")
	r.has(r.get("/r"), `"status":"succeeded","output"`)

	r.has(r.post("/r/undo", ``), `"undoing":true`)
	r.has(r.follow("r")(""), `"status":"cancelled"`, `"undone":[{"step":"1.0"`, `"source":"api 127.0.0.1"`)
	r.has(r.post("/r/cancel", `{"undo": true}`), `200 `, `"status":"cancelled"`)
	r.wantRefunds(refunds, 1)
}

func TestARewindWithUndoMakesTheWriteAnewOnce(t *testing.T) {
	r, refunds := refunding(t, nil)
	r.has(r.post("/r/rewind", `{"undo": true}`), "400")
	r.has(r.post("/r/rewind", `{"to": "1", "new_run_id": "r", "undo": true}`), "409", "an id of its own")
	r.has(r.get("/r"), `"status":"succeeded","output"`)
	for range 2 {
		r.has(r.post("/r/rewind", `{"to": "1", "new_run_id": "again", "undo": true}`), `"run_id":"again"`, `"rewound_from":"r"`)
	}
	r.has(r.follow("again")(""), `"output":"done"`)
	r.wantRefunds(refunds, 1)
	r.wantCharges(2)

	r.has(r.post("/again/rewind", `{"to": "1.0", "new_run_id": "third"}`), `"run_id":"third"`)
	r.has(r.follow("third")(""), `"output":"done"`)
	r.wantCharges(2)
}

func TestARewindWaitsForAnUndoThatNeedsAPerson(t *testing.T) {
	r, refunds := refunding(t, belay.Fail(errors.New("too late")))
	const request = `{"to": "1", "new_run_id": "again", "undo": true}`
	r.has(r.post("/r/rewind", request), "409", "has not been rewound")
	r.has(r.get("/../inbox"), `"undoing":true`, `"undoes":"1.0"`, `"kind":"escalated"`)
	r.has(r.post("/r/resolve", `{"step": "1.0.undo", "done": "refunded by hand"}`), "200")
	r.has(r.post("/r/rewind", request), `"run_id":"again"`)
	r.wantRefunds(refunds, 1)
}

func waiting(t *testing.T, wait route.Wait) *rig {
	r := newRig(t, func(r *rig, _ *APIConfig) {
		r.agent.Tools = append(r.agent.Tools, belay.WaitTool("wait", "Wait.", wait))
		r.agent.Models = []model.Model{belaytest.Turns(belaytest.Call("wait", "{}"), belaytest.Call("wait", "{}"), belaytest.Say("done"))}
	})
	r.start("r")
	r.follow("r")(`"kind":"paused"`)
	return r
}

func TestAWebhookThatIsSentTwiceIsOneSignal(t *testing.T) {
	r := waiting(t, route.Wait{Kind: route.Signal, Name: "paid"})
	r.has(r.get("/../inbox"), `"pending":[]`)
	for range 2 {
		request, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, r.url+"/r/signals/paid", strings.NewReader(`{"cents": 12345678901234567890}`))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Webhook-Id": {"evt_1"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response, err)
		}
	}
	r.has(r.post("/r/signals/paid?id=evt_1", `"again"`), `200 {"run_id":"r","signal":"paid"}`)
	r.has(r.post("/r/signal", `{"value": 1}`), "400")
	r.has(r.post("/r/signals/paid", `paid`), "400")
	r.has(r.post("/r/signals/paid", `"`+strings.Repeat("x", 256<<10)+`"`), "413")
	r.has(r.send(http.MethodPost, "/r/signals/paid", "text/plain", `1`), "415")
	r.has(r.post("/r/signal", `{"name": "paid", "value": "second", "id": "evt_2"}`), "200")
	r.follow("r")("")
	r.has(r.get("/r"), `12345678901234567890`, `"text":"\"second\""`)
	r.has(r.post("/r/signals/paid?id=evt_2", `"second"`), "200")
	r.has(r.post("/r/signals/paid", `"late"`), "409")
}

func TestTheServerWakesASleep(t *testing.T) {
	r := waiting(t, route.Wait{Kind: route.Sleep, Duration: 100 * time.Millisecond})
	r.has(r.follow("r")(""), `"output":"done"`)
}

func TestAQuestionIsInTheInboxUntilItIsAnswered(t *testing.T) {
	r := waiting(t, route.Wait{Kind: route.Ask, Question: "Which size?"})
	r.has(r.get("/../inbox"), `"kind":"question","reason":"Which size?"`)
	r.has(r.post("/r/answer", `{"step": "1.0"}`), "400")
	r.has(r.post("/r/answer", `{"step": "1.0", "answer": "large"}`), "200")
	r.has(r.post("/r/answer", `{"step": "1.0", "answer": "small"}`), "409")
	r.has(r.get("/r"), `"text":"large"`)
}

func TestApprovedArgumentsAreSentAndTheirValueCanBeReleased(t *testing.T) {
	type invoice struct {
		Invoice int `json:"invoice"`
		Cents   int `json:"cents"`
	}
	charged := make(chan int, 10)
	r := newRig(t, func(r *rig, _ *APIConfig) {
		tool := belay.NewTool("charge", "Charge.", belay.Write, func(_ context.Context, in invoice) (string, error) { charged <- in.Cents; return "ok", nil })
		tool.NeedsApproval, tool.OnceBy = belay.Always, []string{"invoice"}
		r.agent.Tools, r.agent.Models = []*belay.Tool{tool}, []model.Model{belaytest.Turns(belaytest.Call("charge", invoice{17, 900}), belaytest.Say("done"))}
	})
	charge := func(id string) {
		r.post("", `{"prompt": "Charge.", "scope": "acme", "run_id": "`+id+`"}`)
		r.follow(id)(`"kind":"paused"`)
		r.has(r.post("/"+id+"/approve", `{"step": "1.0", "arguments": null}`), "400")
		r.has(r.post("/"+id+"/approve", `{"step": "1.0", "arguments": {"invoice": 17, "cents": 500}}`), "200")
		r.follow(id)("")
	}
	charge("first")
	r.has(r.post("/../release", `{"tool": "charge", "values": 17}`), "400")
	r.has(r.post("/../release", `{"tool": "charge", "values": {"invoice": 17}}`), "404")
	r.has(r.post("/../release", `{"tool": "charge", "values": {"invoice": 17}, "scope": "acme"}`), "200")
	charge("anew")
	if len(charged) != 2 || <-charged != 500 {
		t.Error("want two charges, of 500 cents")
	}
}

func TestRunsAreFoundByScopeAndMetadata(t *testing.T) {
	r := newRig(t, nil)
	for i, scope := range []string{"acme", "acme", "other", "other", "other", "other"} {
		r.has(r.post("", fmt.Sprintf(`{"prompt": "Charge.", "run_id": "r%d", "scope": %q, "metadata": {"order": "a=%[1]d"}}`, i, scope)), `"metadata":{"order"`)
	}
	r.has(r.get("?scope=acme&limit=1"), `{"runs":[{"run_id":"r1"`, `"next"`)
	if reply := r.get("?scope=acme&limit=2"); strings.Count(reply, "run_id") != 2 || strings.Contains(reply, "next") {
		t.Error(reply)
	}
	r.has(r.get("?metadata=order=a=3"), `{"runs":[{"run_id":"r3"`)
	r.has(r.get("?metadata=order=a=3&scope=acme"), `{"runs":[]}`)
	r.has(r.get("?metadata=order"), "400")
	r.has(r.post("", `{"prompt": "Charge.", "run_id": "r0", "scope": "other"}`), "409", "another scope")
	r.has(r.post("", `{"prompt": "Charge.", "scope": ""}`), "400")
	r.has(r.post("", `{"prompt": "Charge.", "metadata": {"order": 1}}`), "400", "strings")
	r.has(r.post("", `{"prompt": "Charge.", "metadata": {"": "1"}}`), "400")
}
