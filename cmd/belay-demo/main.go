// Belay-demo plays the demo of "belay demo". It is for a first look from a clone: it links only what
// the demo uses, and so compiles in well under half the time of the whole command.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/belay/belay/internal/app/demo"
)

const actorFlag = "--actor"

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 0:
		err = perform()
	case args[0] == actorFlag:
		err = demo.Act(context.Background(), os.Stdin)
	default:
		fmt.Fprintln(os.Stderr, "belay-demo takes no arguments; for --serve and --json, use: go run ./cmd/belay demo")
		os.Exit(2)
	}
	if errors.Is(err, demo.ErrInterrupted) {
		os.Exit(130)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "belay-demo:", err)
		os.Exit(1)
	}
}

func perform() error {
	colour := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return demo.Perform(context.Background(), demo.View{Out: os.Stdout, Colour: colour}, []string{actorFlag},
		func(context.Context, *demo.Stage, *demo.Report) error {
			fmt.Println("\nFor an agent of your own, follow docs/tutorials/python.md or docs/tutorials/go.md.")
			return nil
		})
}
