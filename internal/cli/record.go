package cli

import (
	"context"

	"github.com/belay/belay"
)

// record makes a decision on a run, and says what is left to do.
func (a *app) record(ctx context.Context, runID, done string, decide func(*engine) error) error {
	return a.withStore(ctx, func(e *engine) error {
		if err := decide(e); err != nil {
			return err
		}
		timeline, err := e.Show(ctx, runID)
		if err != nil {
			return err
		}
		if a.json {
			return a.out.printJSON(timeline.Result)
		}
		a.err.printf("%s\n", oneLine(done))
		if timeline.Status == belay.Cancelled || len(timeline.Pending) > 0 {
			a.adviseNext(a.err, &timeline.Result)
		} else {
			a.err.printf("To continue: %s\n", a.resumption(runID))
		}
		return nil
	})
}
