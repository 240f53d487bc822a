//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/belay/belay"
)

// audit judges by the ledger. The journal only says how each run stands, and what
// the faults did to it.
func audit(ctx context.Context, o *operator, f *faults, took time.Duration) error {
	var wanted, duplicates, missing, lost int
	marks, resolved := map[string]int{}, map[string]int{}
	for invoice := 1; invoice <= *runs; invoice++ {
		timeline, err := o.fleet.Runtime.Show(ctx, runID(invoice))
		if errors.Is(err, belay.ErrNotFound) {
			timeline = new(belay.Timeline)
		} else if err != nil {
			return err
		}
		faulty := timeline.Status != belay.StatusSucceeded
		if faulty {
			lost++
		}
		for _, tool := range toolsFor(invoice) {
			booked := o.ledger.count(entry{tool, invoice})
			wanted, duplicates, missing = wanted+1, duplicates+max(booked-1, 0), missing+max(1-booked, 0)
			if booked != 1 {
				faulty = true
				log.Printf("the %s of invoice %d was booked %d times", tool, invoice, booked)
			}
		}
		if faulty && duplicates+lost <= 10 {
			story, _ := json.Marshal(timeline)
			log.Printf("%s: %s", runID(invoice), story)
		}
		tally(timeline, marks, resolved)
	}

	o.ledger.mu.Lock()
	defer o.ledger.mu.Unlock()
	fmt.Printf(`
runs       %d in %v, with a scripted model
faults     %d workers killed, %d frozen, %d database crashes
recovery   %d takeovers, %d checks of a charge, %d keyed repeats dropped by the service
operator   %d pauses; writes resolved, by tool: %v; %d failed runs tried again
ledger     %d writes wanted, %d duplicated, %d missing
runs lost  %d
`, *runs, took.Round(time.Second), f.kills, f.freezes, f.restarts, marks["crashed"], o.ledger.checks, o.ledger.dropped,
		marks["paused"], resolved, marks["retried"], wanted, duplicates, missing, lost)
	switch {
	case duplicates+missing+lost > 0:
		return errors.New("FAIL: a write was duplicated or a run was lost")
	case marks["crashed"] == 0:
		return errors.New("FAIL: no fault hit a run, so nothing was shown; raise -runs or -spread")
	}
	return nil
}

// tally counts a run's marks by kind, and its resolved writes by tool.
func tally(timeline *belay.Timeline, marks, resolved map[string]int) {
	for _, mark := range timeline.Marks {
		marks[string(mark.Kind)]++
		for _, step := range timeline.Steps {
			if mark.Kind == belay.MarkResolved && step.ID == mark.Step {
				resolved[step.Tool]++
			}
		}
	}
}
