//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/belay/belay/internal/proc"
	"github.com/belay/belay/internal/testkit"
)

const (
	// freezeFor is well past a lease and an activity's heartbeat, both 10 seconds.
	freezeFor = 16 * time.Second
	outage    = 2 * time.Second
)

// faults owns the workers and the database, and kills, freezes or crashes them.
type faults struct {
	database *testkit.Server
	random   *rand.Rand

	command []string
	output  *os.File
	workers [3]*exec.Cmd
	// frozen is the worker that is stopped until thaw, if any.
	frozen *exec.Cmd
	thaw   <-chan time.Time

	kills, freezes, restarts int
}

func (f *faults) startWorkers(dir string, command ...string) (err error) {
	f.command = command
	f.output, err = os.Create(filepath.Join(dir, "workers.log"))
	for i := 0; i < len(f.workers) && err == nil; i++ {
		err = f.start(i)
	}
	return err
}

// start returns once the worker has its store, since one that can't open it exits.
func (f *faults) start(i int) error {
	cmd := exec.Command(f.command[0], f.command[1:]...)
	ready := &awaited{Writer: f.output, text: []byte("Working for agent"), seen: make(chan struct{}, 1)}
	cmd.Stderr = ready
	proc.EndWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	f.workers[i] = cmd
	select {
	case <-ready.seen:
		return nil
	case <-time.After(30 * time.Second):
		return errors.New("a worker did not start")
	}
}

// awaited tells when a text is written.
type awaited struct {
	io.Writer
	text []byte
	seen chan struct{}
}

func (a *awaited) Write(p []byte) (int, error) {
	if bytes.Contains(p, a.text) && len(a.seen) == 0 {
		a.seen <- struct{}{}
	}
	return a.Writer.Write(p)
}

// kill fails if the worker had exited by itself.
func (f *faults) kill(i int) error {
	cmd := f.workers[i]
	if f.workers[i] = nil; cmd == nil {
		return nil
	}
	_ = cmd.Process.Kill()
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		return fmt.Errorf("a worker exited by itself: %w", err)
	}
	return nil
}

func (f *faults) stopWorkers() {
	for i := range f.workers {
		_ = f.kill(i)
	}
	_ = f.output.Close()
}

// inject makes a fault every few seconds, and returns with every process running.
func (f *faults) inject(ctx context.Context, span time.Duration) (err error) {
	var upcoming []func(context.Context) error
	for end := time.Now().Add(span); err == nil && (time.Now().Before(end) || f.frozen != nil); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.thaw:
			err, f.frozen = f.frozen.Process.Signal(syscall.SIGCONT), nil
		case <-time.After(2*time.Second + time.Duration(f.random.Int64N(int64(3*time.Second)))):
			if time.Now().After(end) {
				continue
			}
			if len(upcoming) == 0 {
				upcoming = append(upcoming, f.killOne, f.killOne, f.killOne, f.freezeOne, f.freezeOne, f.restartDatabase)
				f.random.Shuffle(len(upcoming), func(i, j int) { upcoming[i], upcoming[j] = upcoming[j], upcoming[i] })
			}
			err, upcoming = upcoming[0](ctx), upcoming[1:]
		}
	}
	return err
}

// victim picks a worker that is not frozen.
func (f *faults) victim() int {
	for {
		if i := f.random.IntN(len(f.workers)); f.workers[i] != f.frozen {
			return i
		}
	}
}

func (f *faults) killOne(context.Context) error {
	i := f.victim()
	log.Printf("kill -9 worker %d", i+1)
	f.kills++
	if err := f.kill(i); err != nil {
		return err
	}
	return f.start(i)
}

func (f *faults) freezeOne(context.Context) error {
	if f.frozen != nil {
		return nil
	}
	i := f.victim()
	log.Printf("freeze worker %d for %v", i+1, freezeFor)
	f.freezes++
	f.frozen, f.thaw = f.workers[i], time.After(freezeFor)
	return f.frozen.Process.Signal(syscall.SIGSTOP)
}

func (f *faults) restartDatabase(ctx context.Context) error {
	log.Printf("crash the database, and start it after %v", outage)
	f.restarts++
	f.database.Stop()
	sleep(ctx, outage)
	return f.database.Restart()
}
