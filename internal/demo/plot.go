package demo

// plot is a bill, and what goes wrong while it is charged.
type plot struct {
	title string
	bill  Bill
	// outage is how many model requests fail after the first charge.
	outage int
	// dollars makes the model give the amount in dollars until it is corrected.
	dollars bool
	// kill ends the agent's process once its first charge is booked, before the
	// service replies.
	kill bool
}

var plots = []plot{
	{title: "The model goes down after a charge", bill: Bill{"17", 4900}, outage: Attempts},
	{title: "The model gets an argument wrong", bill: Bill{"18", 1250}, dollars: true},
	{title: "The process is killed inside a charge", bill: Bill{"19", 30000}, kill: true},
}
