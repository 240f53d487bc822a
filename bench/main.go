// Command bench measures Belay beside its peers. It is a module of its own, so
// that the peers never become Belay's dependencies.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/belay/belay/bench/faults"
	"github.com/belay/belay/bench/gateway"
	"github.com/belay/belay/bench/sleepers"
	"github.com/belay/belay/bench/speed"
)

const usage = `usage: go -C bench run . COMMAND [flags]

  speed     steps a second, beside DBOS, Temporal and bare inserts
  faults    seeded runs under faults and kill -9, beside four other designs
  gateway   what belay serve adds to a request, beside a bare proxy and LiteLLM
  soak      memory, goroutines and file descriptors of one long-lived process
  sleepers  what 10,000 sleeping runs cost, and how late they wake

COMMAND --help lists a command's flags.`

var commands = map[string]func(ctx context.Context, args []string, stdout, stderr io.Writer) error{
	"speed":              speed.Main,
	"faults":             faults.Main,
	"gateway":            gateway.Main,
	"soak":               faults.Soak,
	"sleepers":           sleepers.Main,
	faults.WorkerCommand: faults.Worker,
	gateway.BareCommand:  gateway.Bare,
}

func main() {
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := commands[os.Args[1]](ctx, os.Args[2:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(os.Stderr, "bench %s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}
