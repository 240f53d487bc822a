package gateway_test

import (
	"testing"

	"github.com/belay/belay"
)

// found returns the agent and the prompt of each run that holds a text.
func (r *rig) found(text string) (rows string) {
	r.Helper()
	for run, err := range r.runtime.Runs(r.Context(), belay.RunFilter{Search: text}) {
		r.ok(err)
		rows += run.Agent + ": " + run.Prompt
	}
	return rows
}

func TestAGatewayRunIsFoundByItsPromptsAndWrites(t *testing.T) {
	scenario(t, func(r *rig) {
		const row = "rig: Pay INV-1042."
		r.offer("pay", belay.Write)
		r.start(calls("pay", `{"iban": "DE89"}`), calls("wire", `{"iban": "FR76"}`), done, done)
		a := r.agent("Pay INV-1042.", "pay", "wire")
		a.gets("<pay>")
		r.equal("while it works", r.found("inv-1042"), row)
		a.reports(r.mcp(r.Context(), "pay", obj{"iban": "DE89"})).gets("<wire>")
		a.reports("sent").gets("done")
		r.equal("by a write in the program", r.found("fr76"), row)
		a.says("And INV-1043?").gets("done")
		for _, text := range []string{"", "inv-1042", "inv-1043", "de89", "fr76"} {
			r.equal("by "+text, r.found(text), row)
		}
		r.equal("by its instructions", r.found("It is 09"), "")
		r.equal("the timeline's prompt", r.show().Prompt, "Pay INV-1042.")
	})
}
