package test

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/route"
)

const secret = `zq7/"pass word"&ü`

func (r *rig) keep(secrets ...string) {
	r.config.Secrets = secrets
	r.restart()
}

func TestSecretsReachNeitherJournalNorModelNorStream(t *testing.T) {
	scenario(t, func(r *rig) {
		r.keep(secret)
		quoted, _ := json.Marshal(secret)
		token := "ghp_" + strings.Repeat("zq7", 12)
		// The cut of a long error falls in the middle of one of the copies.
		echo := strings.Join([]string{secret, url.QueryEscape(secret), string(quoted), token}, " ")
		s := replying(belay.Fail(errors.New(strings.Repeat(echo, 500))), echo)
		m := turns(look, call("look", args{"with": secret}), say("It is "+secret+"."))
		agent := agentOf(m, with(s.tool("look", belay.Read), func(t *belay.Tool) { t.Description = secret }))
		agent.Instructions, r.in.Prompt, r.in.State = secret, "Use "+secret, args{"kept": secret}

		var events []belay.Event
		for e, err := range r.Stream(r.Context(), agent, r.in) {
			r.ok(err)
			events = append(events, e)
		}
		seen, err := json.Marshal([]any{events, m.Requests()})
		r.ok(err)
		r.lacks(string(seen)+r.stored(), "zq7", "pass", "word")
		r.equal("output", r.show().Output, "It is [masked].")
	})
}

func TestMaskingNeverAltersWhatAToolIsSent(t *testing.T) {
	scenario(t, func(r *rig) {
		r.keep(secret)
		in, s := args{"real": "a" + secret + "z", "copied": "[masked]"}, new(service)
		agent := agentOf(turns(call("charge", in), done), s.tool("charge", belay.Keyed))
		r.crashAt(4, agent)

		r.keep("rotated")
		r.pending(agent, belay.PendingUnknown)
		r.keep(secret)
		r.run(agent, belay.StatusSucceeded)
		r.equal("calls", s.calls, []args{in, in})
	})
}

func TestAFlowGetsItsKnownSecretsBack(t *testing.T) {
	scenario(t, func(r *rig) {
		r.keep(secret)
		var got []payment
		fn := func(ctx context.Context, flow *belay.Flow) (string, error) {
			out, err := belay.Do(ctx, flow, lookTask, secret, func(_ context.Context, in string) (payment, error) { return payment{Note: in}, nil })
			got = append(got, out)
			return "", err
		}
		r.crashFlowAt(3, fn)
		r.flow(fn, belay.StatusSucceeded)
		r.equal("results", got, []payment{{Note: secret}, {Note: secret}})
		r.lacks(r.stored(), "zq7")
	})
}

type credentialed struct{ route.Route }

func (credentialed) Info() route.Info {
	return route.Info{ID: "pay", Secrets: []string{"tok-4f9a1c77", "ollama"}}
}

func TestARoutesCredentialsAreSecretsUnlessTheyAreDummies(t *testing.T) {
	scenario(t, func(r *rig) {
		m := turns(look, done)
		r.run(agentOf(m, routed(credentialed{replying("tok-4f9a1c77 by ollama").route("")})), belay.StatusSucceeded)
		r.contains(belaytest.Transcript(m.Requests()[1]), "[masked] by ollama")
	})
}
