// Package faults measures what becomes of an agent's runs, and of their side effects,
// when services fail and the worker is killed. The model is scripted.
package faults

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/bench/faults/contender"
	"github.com/belay/belay/bench/faults/service"
)

const (
	maxRuns     = 100_000
	outageEvery = 30 * time.Second
	killEvery   = 10 * time.Second
	// killStagger keeps the lanes' workers from all restarting at once.
	killStagger = 200 * time.Millisecond
	// gcPercent spends memory on every contender alike, to leave more of the processors.
	gcPercent = 400
)

// scenario is one invocation's settings.
type scenario struct {
	runs       int
	seed       uint64
	contenders []string
	noChecks   bool
	// killEvery is the mean time between kills, and kills the most that a lane gets.
	outageEvery, killEvery time.Duration
	kills                  int
}

// Main is the command "faults".
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	s := scenario{outageEvery: outageEvery, killEvery: killEvery, kills: math.MaxInt}
	flags := flag.NewFlagSet("faults", flag.ContinueOnError)
	flags.IntVar(&s.runs, "runs", 10_000, "runs for each contender, in each case")
	flags.Uint64Var(&s.seed, "seed", 1, "seed of the faults, outages and kills")
	only := flags.String("only", strings.Join(contender.Names, ","), "the contenders to run")
	flags.BoolVar(&s.noChecks, "no-checks", false, "give no contender a way to look a write up")
	asJSON := flags.Bool("json", false, "print JSON")
	if err := parse(flags, args, stderr); err != nil {
		return err
	}
	if s.runs < 1 || s.runs > maxRuns {
		return fmt.Errorf("--runs is %d; give a number from 1 to %d", s.runs, maxRuns)
	}
	for name := range strings.SplitSeq(*only, ",") {
		if !slices.Contains(contender.Names, name) || slices.Contains(s.contenders, name) {
			return fmt.Errorf("--only cannot take %q; name each at most once, from %s", name, strings.Join(contender.Names, ","))
		}
		s.contenders = append(s.contenders, name)
	}

	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	r, err := s.measure(ctx, stderr)
	if err != nil {
		return err
	}
	return write(stdout, r, *asJSON)
}

func parse(flags *flag.FlagSet, args []string, stderr io.Writer) error {
	flags.SetOutput(stderr)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is no flag; see --help", flags.Arg(0))
	}
	return nil
}

func write(stdout io.Writer, r interface{ markdown() string }, asJSON bool) error {
	if asJSON {
		out := json.NewEncoder(stdout)
		out.SetIndent("", "  ")
		return out.Encode(r)
	}
	_, err := io.WriteString(stdout, r.markdown())
	return err
}

// measure runs every contender in both cases side by side. The lanes share nothing but
// the clock: each is given the same run at the same moment, so all meet the same load,
// outages and kills.
func (s scenario) measure(ctx context.Context, stderr io.Writer) (*report, error) {
	root, err := os.MkdirTemp("", "belay-faults-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(root)

	began := time.Now()
	var lanes []*lane
	for _, keys := range []bool{true, false} {
		for _, name := range s.contenders {
			dir, err := os.MkdirTemp(root, name)
			if err != nil {
				return nil, err
			}
			l := newLane(contender.Config{Name: name, Dir: dir, NoChecks: s.noChecks},
				service.Config{Seed: s.seed, Keys: keys, OutageEvery: s.outageEvery, Began: began})
			defer l.services.Close()
			l.env = []string{fmt.Sprint("GOGC=", gcPercent), "GOMAXPROCS=1"}
			lanes = append(lanes, l)
		}
	}

	working, stop := context.WithCancel(ctx)
	defer stop()
	group, working := errgroup.WithContext(working)
	for i, l := range lanes {
		group.Go(func() error {
			return l.supervise(working, stderr, s.kills, func(n int) time.Time {
				return began.Add(s.killTime(n) + time.Duration(i)*killStagger)
			})
		})
	}
	paced := pace(working, lanes, s.runs, stderr)
	stop()
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return s.report(lanes, paced, time.Since(began)), nil
}

// killTime is when the nth worker dies: within a quarter of a period of its period's end.
func (s scenario) killTime(n int) time.Duration {
	return time.Duration((float64(n) + 0.75 + service.Draw(s.seed, "kill", n)/2) * float64(s.killEvery))
}
