// Package demo puts the same faults to an agent under Belay and to one under a
// plain loop, and reports what a payment service booked for each.
//
// The agents run in child processes, so that one can be killed. The scripted
// model and the service stay in the parent, and record what reaches them.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
)

// Attempts is how often either side sends a model request before its run fails.
const Attempts = 2

// Stage holds the journal and the services. Its runs can be read and continued
// until it is closed.
type Stage struct {
	dir          string
	command      []string
	belay, plain *services
}

// Open starts the services and makes a temporary folder for the journal. The command
// runs a program that calls [Act].
func Open(command ...string) (_ *Stage, err error) {
	s := &Stage{command: command}
	if s.dir, err = os.MkdirTemp("", "belay-demo-"); err != nil {
		return nil, fmt.Errorf("the demo needs a temporary folder; set TMPDIR to one that can be written: %w", err)
	}
	if s.belay, err = newServices(); err == nil {
		s.plain, err = newServices()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the demo needs a port on the loopback interface: %w", err), s.Close())
	}
	return s, nil
}

// Journal returns the path of the SQLite file.
func (s *Stage) Journal() string { return filepath.Join(s.dir, "belay.db") }

// Close stops the services and deletes the journal.
func (s *Stage) Close() error {
	return errors.Join(s.belay.close(), s.plain.close(), os.RemoveAll(s.dir))
}

// Play runs every scene on both sides, and passes each to show as it ends. It
// may be called once, and leaves no process behind, even if ctx ends.
func (s *Stage) Play(ctx context.Context, show func(Scene)) (*Report, error) {
	report := &Report{Model: "scripted", Correct: true}
	for _, scenario := range scenarios {
		scene, err := s.play(ctx, scenario)
		if err != nil {
			return nil, err
		}
		show(scene)
		report.Scenes = append(report.Scenes, scene)
		report.Correct = report.Correct && scene.Belay.Correct
	}
	return report, nil
}

func (s *Stage) play(ctx context.Context, p scenario) (scene Scene, err error) {
	scene = Scene{Title: p.title, Bill: p.bill, Unshipped: p.unshipped}
	sides, sideCtx := errgroup.WithContext(ctx)
	sides.Go(func() (err error) {
		scene.Belay, err = s.supervise(sideCtx, s.belay, p, s.Journal())
		return err
	})
	sides.Go(func() (err error) {
		scene.Plain, err = s.supervise(sideCtx, s.plain, p, "")
		return err
	})
	if err := sides.Wait(); err != nil {
		return scene, err
	}
	err = withRuntime(ctx, s.Journal(), func(rt *belay.Runtime) (err error) {
		scene.Timeline, err = rt.Show(ctx, p.bill.runID())
		return err
	})
	if err != nil {
		return scene, err
	}
	scene.Belay.Story = append(scene.Belay.Story, narrate(scene.Timeline)...)
	slices.SortStableFunc(scene.Belay.Story, func(a, b Beat) int { return a.At.Compare(b.At) })
	return scene, nil
}
