package gateway_test

import (
	"strings"
	"testing"

	"github.com/belay/belay"
)

func TestAToolThatIsNamedAsWrappedIsInNoDoubtBeforeItsFirstClaim(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done)
		r.headers = map[string]string{"Belay-Wrapped": "%zz,, mail, ch%61rge"}
		r.agent(prompt, "charge").gets("<charge>")
		r.agent(prompt, "charge").gets("<charge>")
		r.equal("the claim", r.claim(belay.Write, "a").Get("action").Str, "run")
		r.counts(r.stored(), map[string]int{"mail": 0})
	})
}

func TestAnotherRenderingOfAClaimedResultIsLeftAsItIs(t *testing.T) {
	const printed = "Receipt(id='rcpt-1', n=2)"
	for said, kept := range map[string]bool{`{"n": 2.0, "id": "rcpt-1"}`: true, printed: true, `{"n": 3, "id": "rcpt-1"}`: false, "Timed out.": false} {
		t.Run(said, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.start(charge, done)
				a := r.agent(prompt, "charge")
				a.gets("<charge>")
				r.claim(belay.Write, "a")
				r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": obj{"id": "rcpt-1", "n": 2}, "printed": printed})
				a.reports(said).gets("done")
				r.equal("the client's words are kept", strings.Contains(r.provider.last(), text(said)), kept)
				r.counts(r.provider.last(), map[string]int{"rcpt-1": 1})
			})
		})
	}
}

func TestAResultFromAnotherRunKeepsBelaysWords(t *testing.T) {
	scenario(t, func(r *rig) {
		declare(r, &belay.Tool{Name: "charge", Effect: belay.Write, OnceBy: []string{"invoice"}})
		r.start(charge, charge, done)
		r.headers = map[string]string{"Belay-Wrapped": "charge"}
		late := r.agent(prompt, "charge")
		late.gets("<charge>")

		r.url += "b"
		r.agent(prompt, "charge").gets("<charge>")
		r.claim(belay.Write, "a")
		r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": obj{"id": "rcpt-1"}, "printed": "{'id': 'rcpt-1'}"})

		r.url = strings.TrimSuffix(r.url, "b")
		r.equal("the claim", r.claim(belay.Write, "b").Get("action").Str, "replay")
		late.reports("{'id': 'rcpt-1'}").gets("done")
		r.counts(r.provider.last(), map[string]int{"already made": 1, "rcpt-1": 1})
	})
}
