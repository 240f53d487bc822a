package gateway_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/journal"
)

const trackingLink = "https://ship.example/track?t=eyJhbGciOiJIUzI1NiJ9.eyJvcmRlciI6IjEwMDEifQ.c2lnbmF0dXJlLW9mLXRoZS1vcmRlcg"

// stored returns the records of all runs and reservations.
func (r *rig) stored() string {
	var all strings.Builder
	for _, kind := range []string{"run", "once", "lesson"} {
		heads, err := r.store.List(r.Context(), journal.Query{Kind: kind})
		r.ok(err)
		for _, head := range heads {
			for record, err := range r.store.Read(r.Context(), head.Log, 0) {
				r.ok(err)
				all.Write(record)
			}
		}
	}
	return all.String()
}

func TestAClientsKeyInAToolsOutcomeIsNotStoredByAGatewayThatNeverSawIt(t *testing.T) {
	for name, echo := range map[string]func(*rig, *service){
		"an MCP error": func(r *rig, pay *service) {
			pay.before = func() error { return belay.Fail(errors.New("bad key " + clientKey)) }
			r.mcp(r.Context(), "charge", invoice)
		},
		"a reported result": func(r *rig, _ *service) {
			r.claim(belay.Write, "a")
			r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": obj{"key": clientKey}})
		},
		"a reported error": func(r *rig, _ *service) {
			r.claim(belay.Write, "a")
			r.ask("/report", obj{"step": "1.0", "attempt": 1, "error": obj{"kind": "unknown", "message": "GET /?key=" + clientKey}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay, tool := r.offer("charge", belay.Write)
				tool.OnceBy = []string{"invoice"}
				r.start(charge)
				r.agent(prompt, "charge").gets("<charge>")
				r.start()
				echo(r, pay)
				r.counts(r.stored(), map[string]int{clientKey: 0})
				r.equal("the key's mask is stored", strings.Contains(r.stored(), "[masked]"), true)
			})
		})
	}
}

func TestAKeyThatAProviderEchoesIsNotStoredWhereverTheClientPutIt(t *testing.T) {
	t.Parallel()
	const key = "other/key+0123456789"
	for _, where := range []string{"?key=", "?api_key=", "X-Goog-Api-Key", "Api-Key", "X-Api-Key", "Cf-Aig-Authorization"} {
		r := newRig(t, formats[0], false)
		r.start(say("Your key is " + key + "."))
		target := r.url + "/v1/chat/completions"
		if where[0] == '?' {
			target += where + "other%2Fkey%2B0123456789"
		}
		req, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, target, strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"Go."}]}`))
		if where[0] != '?' {
			req.Header.Set(where, key)
		}
		resp, err := http.DefaultClient.Do(req)
		r.ok(err)
		answer, _ := io.ReadAll(resp.Body)
		r.ok(resp.Body.Close())
		r.counts(string(answer), map[string]int{key: 1})
		r.counts(r.stored(), map[string]int{"0123456789": 0})
	}
}

// mailsTheLink is a model that has an order shipped, and mails the link as it has been shown it.
func mailsTheLink(_ int, body string) reply {
	switch {
	case strings.Contains(body, "was not sent"), strings.Contains(body, "mailed"):
		return done
	case strings.Contains(body, trackingLink):
		return calls("mail", text(obj{"link": trackingLink}))
	case strings.Contains(body, "ship.example"):
		return calls("mail", text(obj{"link": "https://ship.example/track?t=[masked]"}))
	}
	return calls("ship", "{}")
}

func TestAMaskedLinkIsNeverHandedOutAndAToolCanKeepItsTokens(t *testing.T) {
	for name, keep := range map[string]bool{"masked": false, "kept": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				declare(r, &belay.Tool{Name: "ship", Effect: belay.Write, KeepTokens: keep})
				r.provider.script = mailsTheLink
				r.start()
				a := r.agent(prompt, "ship", "mail")
				a.gets("<ship>")
				r.ask("/claim", obj{"tool": "ship", "effect": "write", "arguments": obj{}})
				r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": trackingLink})
				if a.restarts().reports(trackingLink); keep {
					r.counts(a.gets("<mail>")[0].Arguments, map[string]int{trackingLink: 1})
					return
				}
				a.gets("done")
				r.counts(r.provider.last(), map[string]int{"keep_tokens": 1})
			})
		})
	}
}

func TestAPlainToolsLinkReachesTheNextCallUnchanged(t *testing.T) {
	scenario(t, func(r *rig) {
		r.provider.script = mailsTheLink
		r.start()
		a := r.agent(prompt, "ship", "mail")
		a.gets("<ship>")
		r.counts(a.reports(trackingLink).gets("<mail>")[0].Arguments, map[string]int{trackingLink: 1})
	})
}

func TestTheWordMaskedIsOrdinaryTextWhereNothingWasMasked(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(calls("read", "{}"), calls("edit", `{"text":"[masked]"}`))
		a := r.agent("Replace each name by [masked].", "read", "edit")
		a.gets("<read>")
		a.reports("Dear [masked], and dear Ann").gets("<edit>")
	})
}
