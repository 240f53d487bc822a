package gateway_test

import (
	"net/http"
	"slices"

	"github.com/belay/belay/model"
)

// in returns an agent whose requests name the start that they come from.
func (r *rig) in(start, prompt string, tools ...string) *agent {
	return r.agent(prompt, tools...).movesTo(start)
}

// movesTo has an agent keep its history in another start.
func (a *agent) movesTo(start string) *agent {
	var err error
	a.model, err = a.format.model(model.Config{Model: "theirs", BaseURL: a.url + "/v1", APIKey: clientKey,
		Headers: map[string]string{"Belay-Start": start}, HTTPClient: &http.Client{Transport: shaping{a.stream}}})
	a.ok(err)
	return a
}

// as returns an agent with the same history under other system text.
func (a *agent) as(instructions string) *agent {
	other := *a
	other.request.Instructions, other.request.Messages = instructions, slices.Clone(a.request.Messages)
	return &other
}

// charged has an agent make one charge, and come to its final answer.
func (a *agent) charged() {
	a.Helper()
	a.gets("<charge>")
	a.reports("rcpt-1").gets("done")
}

// What the model is told of a call that an equal write of other work has kept back, and of left-over writes.
const (
	keptBack = "an equal call was made earlier"
	note     = "Note from Belay"
)
