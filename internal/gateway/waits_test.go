package gateway_test

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
)

func (l *caller) waits(wait obj) string {
	l.Helper()
	return l.call(function{}, obj{}, obj{"occurrence": 1, "wait": wait})
}

func TestAClientsWaitsPauseTheRunAndAreReplayed(t *testing.T) {
	r, _ := withSteps(t)
	paid, asked, late := obj{"kind": "signal", "name": "paid"}, obj{"kind": "ask", "question": "How many?"}, obj{"kind": "signal", "name": "late", "timeout_ms": 0}
	l := r.scope()
	r.begins(l.waits(paid), "!belay_paused signal")
	l.leaves(obj{"error": "Paused"}, belay.StatusPaused)
	r.equal("the reply to a signal", r.caller().send("/signal", obj{"name": "paid", "value": obj{"cents": 5}}).Raw, "{}")

	l = r.scope()
	r.begins(l.waits(paid), `{"cents":5}`)
	r.begins(l.waits(late), "!the wait has timed out")
	r.begins(l.waits(asked), "!belay_paused question")
	l.leaves(obj{"error": "Paused"}, belay.StatusPaused)
	r.ok(r.runtime.Answer(r.Context(), "r1", "3", "17"))
	r.caller().send("/signal", obj{"name": "late"})

	l = r.scope()
	r.counts(l.waits(late), map[string]int{`"timeout"`: 1})
	r.begins(l.waits(asked), `"17"`)
	r.begins(l.waits(obj{"kind": "sleep", "until": "2001-01-01T00:00:00Z"}), `"The sleep is over`)
	r.begins(l.waits(obj{"kind": "sleep", "name": "long", "duration_ms": 1e9}), "!belay_paused waiting")
}

func TestAWaitAmongTheGatewaysToolsWorksOverMCP(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Agent.Tools = []*belay.Tool{{Name: "await", Effect: belay.Read, Routes: []route.Route{route.Wait{Kind: route.Signal, Name: "paid"}}}}
		r.start(calls("await", `{}`), done)
		r.counts(r.mcp(r.Context(), "await", obj{}), map[string]int{"the model has not asked for it": 1})
		a := r.agent(prompt, "await")
		a.gets("<await>")
		a.reports(r.mcp(r.Context(), "await", obj{})).isRefused("is paused")
		r.ok(r.runtime.SendSignal(r.Context(), "r1", belay.Signal{Name: "paid", Value: json.RawMessage(`"rcpt-9"`)}))

		a = r.agent(prompt, "await")
		a.gets("<await>")
		got := r.mcp(r.Context(), "await", obj{})
		a.reports(got).gets("done")
		r.equal("the result and the model requests", []any{got, r.provider.count()}, []any{`"rcpt-9"`, 2})
	})
}

func TestEditedArgumentsAreUsedOrRefused(t *testing.T) {
	for _, where := range []string{"gateway", "wrapped", "wrapped and fixed", "plain"} {
		t.Run(where, func(t *testing.T) {
			r, b := newRig(t, formats[0], false), new(books)
			charges := new(service)
			if r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge", NeedsApproval: belay.Always}}; where == "gateway" {
				var tool *belay.Tool
				charges, tool = r.offer("charge", belay.Write)
				tool.NeedsApproval = belay.Always
			}
			if where != "plain" {
				r.config.Declared = nil
			}
			r.start(chargeInvoice, done)
			attempt := func() (*agent, string) {
				a := r.agent(prompt, "charge")
				if where == "plain" {
					a.isRefused("awaits approval")
					return a, ""
				}
				if a.gets("<charge>"); where == "gateway" {
					return a, r.mcp(r.Context(), "charge", bill(17))
				}
				return a, r.caller().call(function{name: "charge", effect: belay.Write, policy: obj{"approve": true}, body: func(grant gjson.Result) obj {
					b.enter(grant.Get("arguments").Raw)
					return obj{"result": "rcpt-1"}
				}}, bill(17), obj{"editable": where == "wrapped"})
			}
			attempt()
			edit := func(arguments string) error {
				return r.runtime.ApproveWith(r.Context(), "r1", "1.0", json.RawMessage(arguments))
			}
			if where == "plain" || where == "wrapped and fixed" {
				r.equal("whether the edit is refused", edit(`{"invoice":18}`) != nil, true)
				return
			}
			if where == "wrapped" {
				r.ok(edit(`{"bill":18}`))
				r.counts(r.caller().call(function{name: "charge", effect: belay.Write}, bill(17), obj{"editable": true}), map[string]int{"exactly the names": 1})
			}
			r.ok(edit(`{"invoice":18}`))
			a, got := attempt()
			a.reports(got).gets("done")
			r.equal("what was sent", append(b.list(), charges.ledger...), []string{`{"invoice":18}`})
			r.counts(r.provider.last(), map[string]int{"changed the arguments of this call": 1})
		})
	}
}
