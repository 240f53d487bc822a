package speed

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

// work is the body of every step. Its result is a copy, as a real one would be.
func work(context.Context, int) (string, error) { return strings.Clone(payload), nil }

func checkResult(result string, err error) error {
	if err == nil && result != payload {
		return fmt.Errorf("a step returned %d bytes that are not its result", len(result))
	}
	return err
}

var agent = &belay.Agent{Name: "speed"}

// runFlow makes a Belay run whose steps call fn.
func runFlow(ctx context.Context, rt *belay.Runtime, runID string, effect belay.Effect, steps int, fn func(context.Context, int) (string, error)) error {
	task := belay.Task{Name: "work", Effect: effect, Timeout: time.Hour}
	_, err := rt.RunFlow(ctx, agent, belay.Input{RunID: runID}, func(ctx context.Context, flow *belay.Flow) (string, error) {
		for n := 1; n <= steps; n++ {
			if err := checkResult(belay.Do(ctx, flow, task, n, fn)); err != nil {
				return "", err
			}
		}
		return "done", nil
	})
	return err
}

// agentContender makes runs of ten turns, each an answer and a result. The final answer is not counted as a step.
func agentContender(rt *belay.Runtime, effect belay.Effect) contender {
	talker := talkerOf(counter{last: stepsInRun, text: payload}, effect, work)
	return func(ctx context.Context, id string) error {
		_, err := rt.Run(ctx, talker, belay.Input{RunID: id, Prompt: "Work."})
		return err
	}
}

func dbosWorkflow(ctx dbos.Context, _ string) (string, error) {
	for n := range stepsInRun {
		if err := checkResult(dbos.RunAsStep(ctx, func(ctx context.Context) (string, error) { return work(ctx, n) })); err != nil {
			return "", err
		}
	}
	return "done", nil
}

// row is what a bare insert stores.
type row struct {
	run  string
	step int
}

// raceOn runs the race on one database. Insert commits a group of rows.
func raceOn(ctx context.Context, o options, r *report, database string, store journal.Store, config dbos.Config, insert func([]row) error) error {
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return err
	}
	config.AppName, config.Logger = "speed", slog.New(slog.DiscardHandler)
	peer, err := dbos.NewContext(ctx, config)
	if err != nil {
		return err
	}
	dbos.RegisterWorkflow(peer, dbosWorkflow)
	if err := dbos.Launch(peer); err != nil {
		return err
	}
	defer func() { _ = dbos.Shutdown(peer, 10*time.Second) }()
	committer := storekit.NewCommitter(insert)

	return race(ctx, o, r, database, map[string]contender{
		belayReads:  func(ctx context.Context, id string) error { return runFlow(ctx, rt, id, belay.Read, stepsInRun, work) },
		belayWrites: func(ctx context.Context, id string) error { return runFlow(ctx, rt, id, belay.Write, stepsInRun, work) },
		agentReads:  agentContender(rt, belay.Read),
		agentWrites: agentContender(rt, belay.Write),
		dbosSteps: func(_ context.Context, id string) error {
			handle, err := dbos.RunWorkflow(peer, dbosWorkflow, "", dbos.WithWorkflowID(id))
			if err == nil {
				_, err = handle.GetResult()
			}
			return err
		},
		bareInserts: func(ctx context.Context, id string) error {
			for n := range stepsInRun {
				if err := committer.Commit(ctx, row{id, n}); err != nil {
					return err
				}
			}
			return nil
		},
	})
}
