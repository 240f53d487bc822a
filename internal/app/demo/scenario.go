package demo

import "time"

// scenario is a bill, and what goes wrong while it is charged.
type scenario struct {
	title string
	bill  Bill
	// outage is how many model requests fail after the first charge.
	outage int
	// dollars makes the model give the amount in dollars until it is corrected.
	dollars bool
	// kill ends the agent's process once its first charge is booked, before the
	// service replies.
	kill bool
	// unshipped makes the model ship the order after the charge, which the carrier refuses.
	unshipped bool
	// encore makes the model find the invoice first, at a service whose main address
	// is down, and then fail one request.
	encore bool
	// pace is about how long the services take to answer.
	pace time.Duration
}

var scenarios = []scenario{
	{title: "The model goes down after a charge", bill: Bill{"17", 4900}, outage: Attempts},
	{title: "The model gets an argument wrong", bill: Bill{"18", 1250}, dollars: true},
	{title: "The process is killed inside a charge", bill: Bill{"19", 30000}, kill: true},
	{title: "Shipping fails for good after a charge", bill: Bill{"22", 7500}, unshipped: true},
}

// The encore's scenarios: one that ends well, and one that meets every fault and has no
// check to settle its charge.
var (
	rerouted  = scenario{bill: Bill{"20", 8200}, encore: true, pace: 60 * time.Millisecond}
	undecided = scenario{bill: Bill{"21", 124000}, encore: true, pace: 60 * time.Millisecond, dollars: true, kill: true}
)
