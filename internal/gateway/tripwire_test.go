package gateway_test

import (
	"context"
	"errors"
	"testing"

	"github.com/belay/belay"
)

var tripwire = []belay.Guardrail{func(context.Context, string) error { return belay.Stop(errors.New("over the limit")) }}

// grantTry does what belay resume --force does.
func (r *rig) grantTry() {
	r.Helper()
	if _, err := r.runtime.Run(r.Context(), &belay.Agent{Name: "rig", Models: r.models(r.provider)}, belay.Input{RunID: "r1", Force: true}); !errors.Is(err, belay.ErrUsage) {
		r.Fatal(err)
	}
}

func TestATripwireStopsTheClientsCallsUntilATryIsGranted(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Declared = map[string]*belay.Tool{
			"charge": {Name: "charge", Guardrails: tripwire},
			"refund": {Name: "refund", NeedsApproval: belay.Always},
		}
		r.start(calls("mail", "{}", "refund", "{}", "charge", "{}", "wire", "{}"), done)
		tools := []string{"mail", "refund", "charge", "wire"}
		for _, prompt := range []string{prompt, prompt, "Give this chat a title."} {
			r.agent(prompt, tools...).isRefused("over the limit")
		}
		r.equal("status", r.show().Status, belay.StatusFailed)
		r.equal("model requests", r.provider.count(), 1)

		r.grantTry()
		r.agent(prompt, tools...).gets("done")
		r.counts(r.provider.last(), map[string]int{"over the limit": 1, "another call stopped the run": 3})
	})
}

func TestATripwireStopsTheGatewaysOwnTools(t *testing.T) {
	scenario(t, func(r *rig) {
		payments, charge := r.offer("charge", belay.Write)
		mails, _ := r.offer("mail", belay.Write)
		charge.Guardrails = tripwire
		r.start(calls("charge", "{}", "mail", "{}"), done)
		a := r.agent(prompt, "charge", "mail")
		a.gets("<charge><mail>")
		a.reports(r.mcp(r.Context(), "charge", obj{}), r.mcp(r.Context(), "mail", obj{}))
		a.isRefused("over the limit")
		a.isRefused("resume --force")
		r.equal("status", r.show().Status, belay.StatusFailed)

		r.grantTry()
		a.gets("done")
		r.equal("effects", payments.count()+mails.count(), 0)
	})
}

func TestAProgramThatIgnoresATripwireHasNotSucceeded(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	_, charge := r.offer("charge", belay.Write)
	charge.Guardrails, r.config.Program = tripwire, "r1"
	r.start(calls("charge", "{}"), done)
	r.mcp(r.Context(), "charge", obj{}) // It is refused, but shows that the program uses the gateway's tools.
	r.agent(prompt, "charge").gets("<charge>")
	r.mcp(r.Context(), "charge", obj{})
	result, _, err := r.gateways[0].End(r.Context(), 0, false)
	r.ok(err)
	r.equal("status", result.Status, belay.StatusFailed)

	result, err = r.gateways[1].Begin(r.Context(), false)
	r.ok(err)
	r.equal("a reason not to start again", result != nil, false)
	r.equal("status", r.show().Status, belay.StatusRunning)
}
