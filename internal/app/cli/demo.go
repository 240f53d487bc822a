package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/app/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var actor, serve bool
	var address string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch an agent survive an outage, a mistake and a kill -9, and undo a charge",
		Long: `Put the same four faults to an agent under Belay and to one under a plain loop,
and compare what a payment service booked for each. The model is scripted and
the service is local: it needs no key, network or configuration, and leaves
nothing behind. The exit code is 1 if Belay's ledger is wrong.

With --serve it then leaves the web inspector open on the demo's runs, one of
which waits for your decision, until Ctrl-C.`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if actor {
				return demo.Act(cmd.Context(), a.env.Stdin)
			}
			if a.file != "" || a.store != "" {
				return usagef("the demo has an agent and a temporary store of its own; leave out --file and --store")
			}
			if !serve && cmd.Flag("listen").Changed {
				return usagef("--listen is for the inspector; add --serve")
			} else if !serve {
				return a.demo(cmd.Context(), nil)
			}
			at, err := a.listenForDemo(address)
			if err != nil {
				return err
			}
			defer at.Shutdown(func() {})
			return a.demo(cmd.Context(), at)
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "leave the inspector open on the demo's runs")
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "serve on `ADDR`; port 0 picks a free one")
	cmd.Flags().BoolVar(&actor, "actor", false, "be the demo's child process")
	cmd.Flag("actor").Hidden = true
	return cmd
}

// demo plays the demo, and then serves its runs if it has a site.
func (a *app) demo(ctx context.Context, at *demoSite) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A closed pipe must not end the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("the demo cannot find its own program: %w", err)
	}
	stage, err := demo.Open(self, "demo", "--actor")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stage.Close()) }()

	view, show := &demoView{screen: a.out}, func(demo.Scene) {}
	if !a.json {
		view.printOpening()
		show = view.printScene
	}
	report, err := stage.Play(ctx, show)
	if ctx.Err() != nil {
		return exitCode(exitInterrupted)
	} else if err != nil {
		return err
	}
	if at == nil || !report.Correct {
		return a.concludeDemo(view, report)
	}
	if !a.json {
		view.printLedgers(report)
	}
	if err = a.serveDemo(ctx, at, stage, report); err != nil && ctx.Err() != nil {
		return exitCode(exitInterrupted)
	}
	return err
}

func (a *app) concludeDemo(view *demoView, report *demo.Report) error {
	if !a.json {
		view.printLedgers(report)
	} else if err := a.out.printJSON(report); err != nil {
		return err
	}
	if !report.Correct {
		return errors.New("the ledger on Belay's side is wrong; please report this, with the output of belay demo --json")
	}
	return nil
}

// demoView prints Belay on the left and the plain loop on the right.
type demoView struct {
	*screen
	scenes int
}

// The widths of a side, and of its first column. Two sides fit in 80.
const (
	demoSide = 38
	demoWho  = 8
)

// demoCell is one side of a line.
type demoCell struct {
	who, text string
	colour    colour
}

func (v *demoView) printOpening() {
	v.printf(`%s

The engine, its SQLite journal and the processes are real. The model is
scripted, and the payment service is a local stand-in with its own ledger.

Both sides meet the same faults, get %d attempts at a model request, and are
restarted when they fail or die. Neither has an idempotency key. Only Belay has
a journal; a check, which is an address at which a charge can be looked up; and
an undo, which is one that refunds it. Without them, it would ask a person.
`, v.paint(bold, "An agent charges four invoices: once under Belay, once under a plain loop."), demo.Attempts)
}

func (v *demoView) printScene(scene demo.Scene) {
	v.scenes++
	v.printHeading(fmt.Sprintf("%d. %s (invoice %s, %s)", v.scenes, scene.Title, scene.Bill.Invoice, scene.Bill.Cents))
	v.printSides(storyCells(scene.Belay), storyCells(scene.Plain))
}

func (v *demoView) printLedgers(report *demo.Report) {
	var owed, underBelay, underPlain demo.Cents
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
	v.printf("\nFor an agent of your own, with a real model: %s\n", v.paint(bold, "belay init"))
}

func (v *demoView) printHeading(title string) {
	rule := func(name string) string { return name + " " + strings.Repeat("─", demoSide-len(name)-1) }
	v.printf("\n%s\n%s\n", v.paint(bold, title), v.paint(dim, rule("Belay")+"   "+rule("Plain loop")))
}

func (v *demoView) printSides(left, right []demoCell) {
	side := func(cells []demoCell, i int) string {
		if i >= len(cells) {
			return pad("", demoSide)
		}
		text := harmless(cells[i].text)
		return v.paint(dim, pad(oneLine(cells[i].who), demoWho)) + v.paint(cells[i].colour, text) + pad("", demoSide-demoWho-widthOf(text))
	}
	for i := range max(len(left), len(right)) {
		v.printf("%s\n", strings.TrimRight(side(left, i)+"   "+side(right, i), " "))
	}
}

// storyCells breaks a long beat between words.
func storyCells(side demo.Side) (cells []demoCell) {
	for _, beat := range side.Story {
		cell := demoCell{who: beat.Who}
		if beat.Trouble {
			cell.colour = red
		} else if beat.Who == "belay" {
			cell.colour = green
		}
		for word := range strings.FieldsSeq(beat.Text) {
			if cell.text != "" && widthOf(cell.text+" "+word) > demoSide-demoWho {
				cells, cell = append(cells, cell), demoCell{colour: cell.colour}
			}
			cell.text = join(" ", cell.text, word)
		}
		cells = append(cells, cell)
	}
	return cells
}

func ledgerCells(scene demo.Scene, side demo.Side) (cells []demoCell) {
	bill := scene.Bill
	if len(side.Ledger) == 0 {
		return []demoCell{{text: "invoice " + bill.Invoice + " is missing", colour: red}}
	}
	for i, charge := range side.Ledger {
		cell := demoCell{who: charge.ID, text: fmt.Sprintf("%7s  invoice %s", charge.Cents, charge.Invoice)}
		switch {
		case charge.Bill != bill:
			cell.text, cell.colour = cell.text+"  wrong", red
		case i > 0:
			cell.text, cell.colour = cell.text+"  duplicate", red
		case charge.Refunded:
			cell.text += "  refunded"
		case scene.Unshipped:
			cell.text, cell.colour = cell.text+"  unshipped", red
		}
		cells = append(cells, cell)
	}
	return cells
}

func totalCells(owed, charged demo.Cents) []demoCell {
	verdict, c := "what was owed", green
	if charged > owed {
		verdict, c = fmt.Sprintf("%s too much", charged-owed), red
	} else if charged < owed {
		verdict, c = fmt.Sprintf("%s too little", owed-charged), red
	}
	return []demoCell{{who: "total", text: fmt.Sprintf("%7s  %s", charged, verdict), colour: c}}
}

func sumOf(ledger []demo.Charge) (sum demo.Cents) {
	for _, charge := range ledger {
		if !charge.Refunded {
			sum += charge.Cents
		}
	}
	return sum
}
