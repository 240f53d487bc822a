package demo

import (
	"fmt"
	"time"

	"github.com/belay/belay"
)

// Report is all that the demo observed.
type Report struct {
	// Model is always "scripted".
	Model  string  `json:"model"`
	Scenes []Scene `json:"scenes"`
	// Correct is set if Belay's side is correct in every scene.
	Correct bool `json:"correct"`
}

// Scene is one bill and one fault, as each side met them.
type Scene struct {
	Title string `json:"title"`
	Bill  Bill   `json:"bill"`
	// Unshipped is set if the order cannot be shipped, so that nothing is owed.
	Unshipped bool `json:"unshipped,omitempty"`
	Belay     Side `json:"belay"`
	Plain     Side `json:"plain"`
	// Timeline is Belay's run, read back from the journal.
	Timeline *belay.Timeline `json:"timeline"`
}

// Side is what one agent made of a scene.
type Side struct {
	Story []Beat `json:"story"`
	// Ledger is what the payment service booked.
	Ledger []Charge `json:"ledger"`
	// Correct is set if the ledger holds the bill once, and nothing else. It must have been
	// refunded if, and only if, the order could not be shipped.
	Correct bool `json:"correct"`
}

// Beat is one line of a story.
type Beat struct {
	At time.Time `json:"at"`
	// Who is "model", "service", "process", "belay" or "loop".
	Who  string `json:"who"`
	Text string `json:"text"`
	// Trouble marks a fault, or the harm that one did.
	Trouble bool `json:"trouble,omitempty"`
}

// Bill is what a customer owes.
type Bill struct {
	Invoice string `json:"invoice"`
	Cents   Cents  `json:"cents"`
}

func (b Bill) runID() string { return "invoice-" + b.Invoice }

func (b Bill) prompt() string { return fmt.Sprintf("Charge %s for invoice %s.", b.Cents, b.Invoice) }

func (b Bill) input() belay.Input { return belay.Input{RunID: b.runID(), Prompt: b.prompt()} }

// Charge is an entry of the payment service's ledger.
type Charge struct {
	ID string `json:"id"`
	Bill
	Refunded bool `json:"refunded,omitempty"`
}

// Cents is an amount of money.
type Cents int

func (c Cents) String() string { return fmt.Sprintf("$%d.%02d", c/100, c%100) }
