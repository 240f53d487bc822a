package speed

import (
	"context"
	"crypto/rand"
	"fmt"
	random "math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	stepsInRun = 20
	stepBytes  = 1 << 10
)

// The contenders, by their names in the report.
const (
	belayReads  = "belay_reads"
	belayWrites = "belay_writes"
	agentReads  = "agent_reads"
	agentWrites = "agent_writes"
	dbosSteps   = "dbos"
	bareInserts = "bare_inserts"
)

var (
	contenders = []string{belayReads, belayWrites, agentReads, agentWrites, dbosSteps, bareInserts}
	crowds     = []int{1, 64, 1000}
)

// payload is what each step returns: words of random letters, which do not compress.
var payload = func() string {
	var text strings.Builder
	for source := random.New(random.NewPCG(1, 2)); text.Len() < stepBytes; {
		text.WriteByte(" abcdefghijklmnopqrstuvwxyz  "[source.IntN(29)])
	}
	return text.String()
}()

// contender makes one whole run, and returns once all of it is committed.
type contender func(ctx context.Context, runID string) error

// race has the contenders take turns on one database, so that they all meet the
// same machine.
func race(ctx context.Context, o options, r *report, database string, field map[string]contender) error {
	for _, name := range contenders {
		if err := field[name](ctx, rand.Text()); err != nil { // Connections and statements are made here.
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, crowd := range crowds {
		if !o.wants(strconv.Itoa(crowd), "1", "64", "1000") {
			continue
		}
		rates := map[string][]float64{}
		for range o.rounds {
			tallies, err := round(ctx, o, field, crowd)
			if err != nil {
				return err
			}
			for _, name := range o.contenders() {
				rate := float64(tallies[name].steps) / tallies[name].took.Seconds()
				fmt.Fprintf(o.log, "%s, %d at once: %s made %.0f steps a second\n", database, crowd, name, rate)
				rates[name] = append(rates[name], rate)
			}
		}
		r.add(fmt.Sprintf("%s_%d", database, crowd), rates)
	}
	return nil
}

type tally struct {
	steps int64
	took  time.Duration
}

// round gives each contender a slice of time, in turns. The turns are summed, so that
// a pause which only some of them meet, such as a checkpoint, counts in full.
func round(ctx context.Context, o options, field map[string]contender, crowd int) (map[string]tally, error) {
	tallies, turns := map[string]tally{}, 1
	if crowd == 1 {
		// A lone run goes at the pace of the disk, which can change within seconds. For a
		// crowd, short turns would measure how it starts and ends.
		turns = 15
	}
	for range turns {
		for _, name := range o.contenders() {
			turn, err := takeTurn(ctx, field[name], crowd, o.slice/time.Duration(turns))
			if err != nil {
				return nil, fmt.Errorf("%s, %d at once: %w", name, crowd, err)
			}
			tallies[name] = tally{tallies[name].steps + turn.steps, tallies[name].took + turn.took}
		}
	}
	return tallies, nil
}

// takeTurn keeps a crowd of runs going for a while, and lets the last ones finish.
func takeTurn(ctx context.Context, run contender, crowd int, while time.Duration) (tally, error) {
	runtime.GC() // The last contender's garbage is not this one's.
	var runs atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for range crowd {
		group.Go(func() error {
			for more := true; more; more = time.Since(start) < while {
				if err := run(ctx, rand.Text()); err != nil {
					return err
				}
				runs.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return tally{runs.Load() * stepsInRun, time.Since(start)}, err
}

func median[T float64 | time.Duration](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
