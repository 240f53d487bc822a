package demo

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/mask"
)

// View prints Belay on the left and the plain loop on the right.
type View struct {
	Out io.Writer
	// Colour allows escape sequences for colours.
	Colour bool
}

// colour is the parameter of an escape sequence.
type colour string

const (
	bold  colour = "1"
	dim   colour = "2"
	red   colour = "31"
	green colour = "32"
)

// printf ignores errors, so that the demo still cleans up if its reader has gone.
func (v View) printf(format string, args ...any) { _, _ = fmt.Fprintf(v.Out, format, args...) }

// paint colours text, and pads it to a width.
func (v View) paint(c colour, text string, width int) string {
	padding := strings.Repeat(" ", max(0, width-utf8.RuneCountInString(text)))
	if v.Colour && c != "" && text != "" {
		text = "\x1b[" + string(c) + "m" + text + "\x1b[0m"
	}
	return text + padding
}

// The widths of a side, and of its first column. Two sides fit in 80.
const (
	sideWidth = 38
	whoWidth  = 8
)

// cell is one side of a line.
type cell struct {
	who, text string
	colour    colour
}

func (v View) printOpening() {
	v.printf(`%s

The engine, its SQLite journal and the processes are real. The model is
scripted, and the payment service is a local stand-in with its own ledger.

Both sides meet the same faults, get %d attempts at a model request, and are
restarted when they fail or die. Neither has an idempotency key. Only Belay has
a journal; a check, which is an address at which a charge can be looked up; and
an undo, which is one that refunds it. Without them, it would ask a person.
`, v.paint(bold, "An agent charges four invoices: once under Belay, once under a plain loop.", 0), Attempts)
}

func (v View) printScene(number int, scene Scene) {
	v.printHeading(fmt.Sprintf("%d. %s (invoice %s, %s)", number, scene.Title, scene.Bill.Invoice, scene.Bill.Cents))
	v.printSides(storyCells(scene.Belay), storyCells(scene.Plain))
}

func (v View) printLedgers(report *Report) {
	var owed, underBelay, underPlain Cents
	v.printHeading("The payment service's own ledgers")
	for _, scene := range report.Scenes {
		if !scene.Unshipped {
			owed += scene.Bill.Cents
		}
		underBelay += sumOf(scene.Belay.Ledger)
		underPlain += sumOf(scene.Plain.Ledger)
		v.printSides(ledgerCells(scene, scene.Belay), ledgerCells(scene, scene.Plain))
	}
	v.printSides(totalCells(owed, underBelay), totalCells(owed, underPlain))
}

func (v View) printHeading(title string) {
	rule := func(name string) string { return name + " " + strings.Repeat("─", sideWidth-len(name)-1) }
	v.printf("\n%s\n%s\n", v.paint(bold, title, 0), v.paint(dim, rule("Belay")+"   "+rule("Plain loop"), 0))
}

func (v View) printSides(left, right []cell) {
	side := func(cells []cell, i int) string {
		if i >= len(cells) {
			return strings.Repeat(" ", sideWidth)
		}
		return v.paint(dim, mask.OneLine(cells[i].who), whoWidth) + v.paint(cells[i].colour, mask.OneLine(cells[i].text), sideWidth-whoWidth)
	}
	for i := range max(len(left), len(right)) {
		v.printf("%s\n", strings.TrimRight(side(left, i)+"   "+side(right, i), " "))
	}
}

// storyCells breaks a long beat between words.
func storyCells(side Side) (cells []cell) {
	for _, beat := range side.Story {
		c := cell{who: beat.Who}
		if beat.Trouble {
			c.colour = red
		} else if beat.Who == "belay" {
			c.colour = green
		}
		for word := range strings.FieldsSeq(beat.Text) {
			if c.text != "" && utf8.RuneCountInString(c.text+" "+word) > sideWidth-whoWidth {
				cells, c = append(cells, c), cell{colour: c.colour}
			}
			c.text = strings.TrimSpace(c.text + " " + word)
		}
		cells = append(cells, c)
	}
	return cells
}

func ledgerCells(scene Scene, side Side) (cells []cell) {
	bill := scene.Bill
	if len(side.Ledger) == 0 {
		return []cell{{text: "invoice " + bill.Invoice + " is missing", colour: red}}
	}
	for i, charge := range side.Ledger {
		c := cell{who: charge.ID, text: fmt.Sprintf("%7s  invoice %s", charge.Cents, charge.Invoice)}
		switch {
		case charge.Bill != bill:
			c.text, c.colour = c.text+"  wrong", red
		case i > 0:
			c.text, c.colour = c.text+"  duplicate", red
		case charge.Refunded:
			c.text += "  refunded"
		case scene.Unshipped:
			c.text, c.colour = c.text+"  unshipped", red
		}
		cells = append(cells, c)
	}
	return cells
}

func totalCells(owed, charged Cents) []cell {
	verdict, c := "what was owed", green
	if charged > owed {
		verdict, c = fmt.Sprintf("%s too much", charged-owed), red
	} else if charged < owed {
		verdict, c = fmt.Sprintf("%s too little", owed-charged), red
	}
	return []cell{{who: "total", text: fmt.Sprintf("%7s  %s", charged, verdict), colour: c}}
}

func sumOf(ledger []Charge) (sum Cents) {
	for _, charge := range ledger {
		if !charge.Refunded {
			sum += charge.Cents
		}
	}
	return sum
}
