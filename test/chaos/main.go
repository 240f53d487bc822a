//go:build unix

// Chaos makes many runs with writes on three workers under Temporal and
// PostgreSQL, while it kills and freezes workers and crashes the database. It then
// audits the ledger of the service that was written to, and fails if a write was
// made twice or a run was lost.
//
// Run it inside the module, with temporal on PATH and PostgreSQL installed:
//
//	go run ./test/chaos
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/devserver"
	"github.com/belay/belay/temporal"
)

var (
	runs    = flag.Int("runs", 1000, "how many runs to make")
	spread  = flag.Duration("spread", 150*time.Second, "the time over which runs are submitted and faults are made")
	timeout = flag.Duration("timeout", 8*time.Minute, "the time after which a run that has not succeeded counts as lost")
	seed    = flag.Uint64("seed", 1, "chooses the order of the faults")
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	if *runs < 1 || *spread <= 0 || *timeout <= *spread {
		log.Fatal("-runs and -spread must be positive, and -timeout longer than -spread")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

const configuration = `name: billing
store: %q
models: [{provider: openai, model: scripted, base_url: "%[2]s/v1"}]
tools:
  charge:
    effect: write
    timeout: 3s
    routes: [{http: {method: POST, url: "%[2]s/charge"}}]
    check: {http: {method: GET, url: "%[2]s/charge/{invoice}"}}
  transfer:
    effect: keyed
    timeout: 3s
    routes: [{http: {method: POST, url: "%[2]s/transfer"}}]
  email:
    effect: write
    timeout: 3s
    routes: [{http: {method: POST, url: "%[2]s/email"}}]
`

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "belay-chaos-")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w\nThe workers' log is in %s", err, dir)
		} else {
			err = os.RemoveAll(dir)
		}
	}()
	log.Print("building belay, and starting PostgreSQL and Temporal")
	program, file := filepath.Join(dir, "belay"), filepath.Join(dir, "belay.yaml")
	if said, err := exec.CommandContext(ctx, "go", "build", "-o", program, "github.com/belay/belay/cmd/belay").CombinedOutput(); err != nil {
		return fmt.Errorf("build belay: %w\n%s", err, said)
	}
	database, err := testkit.StartPostgres()
	if err != nil {
		return err
	}
	defer database.Close()
	server, err := devserver.Start()
	if err != nil {
		return err
	}
	defer server.Close()
	books := newLedger()
	service := httptest.NewServer(books.handler())
	defer service.Close()
	if err := os.WriteFile(file, fmt.Appendf(nil, configuration, database.URL(), service.URL), 0o600); err != nil {
		return err
	}

	o := &operator{ledger: books, fleet: temporal.Fleet{Client: server.Client}}
	closeAll, err := o.open(ctx, file)
	if err != nil {
		return err
	}
	defer closeAll()
	f := &faults{database: database, random: rand.New(rand.NewPCG(*seed, 0))}
	defer f.stopWorkers()
	if err := f.startWorkers(dir, program, "worker", "-f", file, "--temporal", server.Addr); err != nil {
		return err
	}

	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	var working sync.WaitGroup
	working.Go(func() { o.submitAll(limited) })
	working.Go(func() { o.attend(limited) })
	if err = f.inject(limited, *spread); err != nil {
		cancel()
	}
	working.Wait()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	took := time.Since(began)
	f.stopWorkers() // Nothing may write during the audit.
	return audit(ctx, o, f, took)
}

// open gives the operator the workers' agent and store.
func (o *operator) open(ctx context.Context, name string) (closeAll func(), err error) {
	file, err := config.Load(name, os.LookupEnv)
	if err != nil {
		return nil, err
	}
	setup, err := file.Build()
	if err != nil {
		return nil, err
	}
	where, err := file.Store()
	if err != nil {
		return nil, err
	}
	store, err := where.Open(ctx)
	if err != nil {
		return nil, err
	}
	o.agent = setup.Agent()
	o.fleet.Runtime, err = belay.New(belay.Config{Store: store})
	return func() {
		setup.Close()
		_ = store.Close()
	}, err
}

// sleep reports whether it slept for all of d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
