//go:build unix

package main

import (
	"context"
	"log"
	"strconv"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/temporal"
)

// operator submits the runs, and does what a person on call would. It leaves a
// run that is not paused or failed to Temporal alone.
type operator struct {
	fleet  temporal.Fleet
	agent  *belay.Agent
	ledger *ledger
}

func runID(invoice int) string { return "invoice-" + strconv.Itoa(invoice) }

func (o *operator) submitAll(ctx context.Context) {
	var submitting sync.WaitGroup
	for invoice := 1; invoice <= *runs && sleep(ctx, *spread/time.Duration(*runs)); invoice++ {
		submitting.Go(func() { o.submit(ctx, invoice) })
	}
	submitting.Wait()
}

// submit repeats itself until it is acknowledged, as any client must.
func (o *operator) submit(ctx context.Context, invoice int) {
	for {
		_, err := o.fleet.Submit(ctx, o.agent, belay.Input{RunID: runID(invoice), Prompt: strconv.Itoa(invoice)})
		if err == nil || !sleep(ctx, time.Second) {
			return
		}
		log.Printf("submit again: %v", err)
	}
}

// attend returns when all runs have succeeded, or time is up.
func (o *operator) attend(ctx context.Context) {
	for succeeded := 0; succeeded < *runs && sleep(ctx, 2*time.Second); {
		succeeded = 0
		for run, err := range o.fleet.Runtime.Runs(ctx, belay.RunFilter{}) {
			invoice, _ := strconv.Atoi(run.RunID[min(len(run.RunID), len("invoice-")):])
			switch {
			case run.Status == belay.StatusSucceeded:
				succeeded++
			case run.Status == belay.StatusFailed:
				o.submit(ctx, invoice)
			case run.Status == belay.StatusPaused && time.Since(run.Updated) > deliberation:
				err = o.resolve(ctx, invoice)
			}
			if err != nil {
				log.Printf("the operator will look again: %v", err)
			}
		}
	}
}

// deliberation gives a write that is on its way time to reach the ledger.
const deliberation = 10 * time.Second

// resolve settles unknown writes by looking them up in the ledger.
func (o *operator) resolve(ctx context.Context, invoice int) error {
	rt, id := o.fleet.Runtime, runID(invoice)
	timeline, err := rt.Show(ctx, id)
	if err != nil {
		return err
	}
	for _, p := range timeline.Pending {
		switch {
		case p.Kind != belay.PendingUnknown:
			continue
		case o.ledger.count(entry{p.Tool, invoice}) > 0:
			err = rt.ResolveDone(ctx, id, p.Step, receipt)
		default:
			err = rt.ResolveNotRun(ctx, id, p.Step, p.Attempts)
		}
		if err == nil {
			err = o.fleet.Wake(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
