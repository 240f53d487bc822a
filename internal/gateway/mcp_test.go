package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
)

var invoice = obj{"invoice": "17"}

func TestARestartedAgentIsServedTheSameCallsAndTheirResults(t *testing.T) {
	scenario(t, func(r *rig) {
		flip, _ := r.offer("flip", belay.Write)
		on, off := calls("flip", `{"on":true}`), calls("flip", `{"on":false}`)
		r.start(on, off, on, done)
		for _, turns := range []int{2, 3, 3} {
			a := r.agent(prompt, "flip")
			for n := range turns {
				a.gets("<flip>")
				result := r.mcp(r.Context(), "flip", obj{"on": n != 1})
				r.equal("result", result, []string{"rcpt-1", "rcpt-2", "rcpt-3"}[n])
				a.reports(result)
			}
			a.gets([]string{"<flip>", "done"}[turns-2])
			r.start()
		}
		r.equal("calls, requests", []int{flip.count(), r.provider.count()}, []int{3, 4})
	})
}

func TestTheModelGetsTheTrueResultOfACallThatTheClientGaveUpOn(t *testing.T) {
	scenario(t, func(r *rig) {
		ctx, giveUp := context.WithCancel(r.Context())
		release := make(chan struct{})
		pay, _ := r.offer("charge", belay.Write)
		pay.before = func() error {
			giveUp()
			<-release
			return nil
		}
		r.start(calls("pay_charge", `{"invoice":"17"}`), calls("look", `{}`), done)
		a := r.agent(prompt, "pay_charge", "look")
		a.gets("<pay_charge>")
		a.reports(r.mcp(ctx, "charge", invoice))
		close(release)
		a.gets("<look>")
		a.reports("seen").gets("done")
		r.counts(r.provider.last(), map[string]int{"rcpt-1": 1, "canceled": 0})
		r.equal("charges", pay.count(), 1)
	})
}

func TestAWriteRunsOnlyAsTheModelAskedForIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	pay, _ := r.offer("charge", belay.Write)
	look, _ := r.offer("look", belay.Read)
	asked := `{"amount":10.0,"id":9007199254740993,"note":"None","rush":"true"}`
	r.start(calls("charge", asked, "charge", asked))
	r.agent(prompt, "charge").gets("<charge><charge>")
	for _, other := range []string{`{"amount":1,"id":9007199254740993,"note":"None","rush":"true"}`, `{"amount":10}`, strings.Replace(asked, "{", `{"to":"x",`, 1)} {
		r.counts(r.mcp(r.Context(), "charge", json.RawMessage(other)), map[string]int{"!belay: charge was not run": 1})
	}
	for range 3 {
		r.counts(r.mcp(r.Context(), "charge", json.RawMessage(`{"amount":10,"id":9007199254740992,"note":null,"rush":true}`)), map[string]int{"rcpt-": 1})
	}
	r.equal("ledger", pay.ledger, []string{asked, asked})

	r.url = strings.TrimSuffix(r.url, "/runs/r1")
	r.counts(r.mcp(r.Context(), "charge", invoice)+r.mcp(r.Context(), "look", obj{}), map[string]int{"names no run": 1, "rcpt-1": 1})
	r.equal("reads", look.count(), 1)
}

func TestAnUnknownOutcomePausesTheRun(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, _ := r.offer("charge", belay.Write)
		pay.before = func() error { return errors.New("connection reset") }
		r.start(charge, charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		r.counts(r.mcp(r.Context(), "charge", invoice)+r.mcp(r.Context(), "charge", invoice), map[string]int{"may or may not have run": 2})
		a.reports("error").isRefused("step 1.0")
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "by hand"))
		a.gets("done")
		r.counts(r.provider.last(), map[string]int{"by hand": 2, "already made": 1})
		r.equal("charges", pay.count(), 1)
	})
}

func TestAnApprovedCallIsMadeForAClientThatHasMovedOn(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, tool := r.offer("charge", belay.Write)
		tool.NeedsApproval = belay.Always
		r.start(charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports(r.mcp(r.Context(), "charge", invoice)).isRefused("awaits approval")
		r.ok(r.runtime.Approve(r.Context(), "r1", "1.0"))
		a.gets("done")
		r.counts(r.provider.last(), map[string]int{"rcpt-1": 1})
		r.equal("charges", pay.count(), 1)
	})
}

func TestToolsAreListedInBothRevisions(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.offer("look", belay.Read)
	r.start()
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "rig"}, nil).Connect(r.Context(),
			&mcp.StreamableClientTransport{Endpoint: r.url + "/mcp"}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
		r.ok(err)
		list, err := session.ListTools(r.Context(), nil)
		r.ok(err)
		r.equal("revision, tool, hint", []any{session.InitializeResult().ProtocolVersion, list.Tools[0].Name, list.Tools[0].Annotations.ReadOnlyHint}, []any{revision, "look", true})
		r.ok(session.Close())
	}
}

// silent is a toolset that does not answer.
type silent struct{}

func (silent) Tools(ctx context.Context) ([]*belay.Tool, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAServerThatIsDownStopsNeitherReplayNorOtherCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.offer("charge", belay.Write)
	r.start(charge, calls("look", `{}`))
	a := r.agent(prompt, "charge", "look")
	a.gets("<charge>")
	a.reports(r.mcp(r.Context(), "charge", invoice))

	r.config.Agent = &belay.Agent{Name: "rig"}
	r.start()
	r.counts(r.mcp(r.Context(), "charge", invoice)+r.mcp(r.Context(), "charge", obj{}), map[string]int{"rcpt-1": 1, "!belay: there is no tool": 1})

	r.config.Agent = &belay.Agent{Name: "rig", Toolsets: []belay.Toolset{silent{}}}
	r.start()
	again := r.agent(prompt, "charge", "look")
	again.request.Messages = a.request.Messages
	again.gets("<look>")
}

func TestAResultForAnUnclaimedSlotIsBelievedOnlyAfterAPersonHasLooked(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, _ := r.offer("charge", belay.Write)
		r.start(charge, calls("charge", `{"invoice":"18"}`))
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-local").isRefused("never came to the gateway")
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "rcpt-local"))
		a.gets("<charge>")
		r.equal("a late call", r.mcp(r.Context(), "charge", invoice), "rcpt-local")
		r.agent(prompt, "charge").isRefused("step 2.0") // The tool is now known to run in the client.
		r.equal("charges", pay.count(), 0)
	})
}
