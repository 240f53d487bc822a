package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/bench/faults/contender"
	"github.com/belay/belay/bench/faults/service"
)

// lane is one contender with services, a ledger and a worker process of its own. It
// plays the queue that feeds the worker, and the supervisor that restarts it.
type lane struct {
	config   contender.Config
	services *service.Services
	// env is added to the worker's environment.
	env []string
	// observe, if set, is given each outcome and each sample.
	observe func(reply)

	mu sync.Mutex
	// orders is nil while no worker is ready.
	orders *json.Encoder
	// open holds the runs without an outcome, and whether a worker has been given each.
	open        map[int]bool
	outcomes    map[int]contender.Outcome
	interrupted map[int]bool
	kills       int
	// pinged is when the ping that is out was sent, and lag the longest wait for one lately.
	pinged time.Time
	lag    time.Duration
}

func newLane(config contender.Config, world service.Config) *lane {
	services := service.Start(world)
	config.Primary, config.Fallback, config.Keys = services.Primary.URL, services.Fallback.URL, world.Keys
	return &lane{config: config, services: services,
		open: map[int]bool{}, outcomes: map[int]contender.Outcome{}, interrupted: map[int]bool{}}
}

// supervise keeps a worker going until ctx ends, and kills the nth at killAt(n), up to
// so many kills. It fails if a worker ends by itself.
func (l *lane) supervise(ctx context.Context, stderr io.Writer, kills int, killAt func(n int) time.Time) error {
	for n := 0; ctx.Err() == nil; n++ {
		life, end := ctx, func() {}
		if n < kills {
			life, end = context.WithDeadline(ctx, killAt(n))
		}
		err := l.runWorker(life, stderr)
		killed := life.Err() != nil
		end()
		if !killed && ctx.Err() == nil {
			return fmt.Errorf("the worker of %s ended by itself: %w", l.config.Name, err)
		}
	}
	return nil
}

// runWorker returns when the worker is dead. The end of ctx sends it SIGKILL.
func (l *lane) runWorker(ctx context.Context, stderr io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config, err := json.Marshal(l.config)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, WorkerCommand, string(config))
	// These variables could connect DBOS to its conductor, or an exporter to a collector.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "DBOS_") || strings.HasPrefix(v, "OTEL_")
	}), l.env...)
	cmd.Stderr = stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	replies := json.NewDecoder(stdout)
	if replies.Decode(new(reply)) == nil {
		l.attach(stdin)
		for r := (reply{}); replies.Decode(&r) == nil; r = (reply{}) {
			l.hear(r)
		}
		l.detach()
	}
	_ = stdin.Close()
	return cmd.Wait()
}

func (l *lane) attach(stdin io.Writer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.orders = json.NewEncoder(stdin)
	for _, run := range slices.Sorted(maps.Keys(l.open)) {
		l.deliver(run)
	}
}

// detach notes a worker's death, which counts as a kill if it had work in hand.
func (l *lane) detach() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.orders, l.pinged = nil, time.Time{}
	for run := range l.open {
		l.interrupted[run] = true
	}
	if len(l.open) > 0 {
		l.kills++
	}
}

// send ignores errors: the worker is dead then, and the next gets every open run.
func (l *lane) send(o order) bool {
	if l.orders != nil {
		_ = l.orders.Encode(o)
	}
	return l.orders != nil
}

func (l *lane) deliver(run int) {
	if l.send(order{Job: &contender.Job{Run: run, Redelivered: l.open[run]}}) {
		l.open[run] = true
	}
}

func (l *lane) hear(r reply) {
	l.mu.Lock()
	switch {
	case r.Outcome != nil:
		delete(l.open, r.Outcome.Run)
		l.outcomes[r.Outcome.Run] = *r.Outcome
	case r.Sample == nil:
		l.lag, l.pinged = max(l.lag, time.Since(l.pinged)), time.Time{}
	}
	l.mu.Unlock()
	if l.observe != nil {
		l.observe(r)
	}
}

func (l *lane) submit(run int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[run] = false
	l.deliver(run)
}

func (l *lane) askForSample() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.send(order{Sample: true})
}

func (l *lane) inFlight() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)
}

// ping sends a ping unless one is out, and returns the longest that one has taken since
// the last call. That is how long the worker and the services wait for a processor.
func (l *lane) ping() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	lag := l.lag
	l.lag = 0
	if now := time.Now(); !l.pinged.IsZero() {
		lag = max(lag, now.Sub(l.pinged))
	} else if l.send(order{}) {
		l.pinged = now
	}
	return lag
}
