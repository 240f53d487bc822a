package speed

import (
	"context"
	"path/filepath"
	"strconv"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

const sessionRuns = 1000

// measureSession times the runs of a chat, each a prompt and an answer of 1 KiB. It compares
// the median of the last 50 with that of the 50 around the 100th.
func measureSession(ctx context.Context, o options, r *report) error {
	var growths []float64
	for round := range o.rounds {
		chatter := &belay.Agent{Name: "speed", Models: []model.Model{counter{text: payload}}}
		took := make([]time.Duration, sessionRuns)
		err := withRuntime(ctx, filepath.Join(o.dir, "session"+strconv.Itoa(round)+".db"), func(rt *belay.Runtime) error {
			for n := range took {
				start := time.Now()
				if _, err := rt.Run(ctx, chatter, belay.Input{Session: "chat", Prompt: "Go on."}); err != nil {
					return err
				}
				took[n] = time.Since(start)
			}
			return nil
		})
		if err != nil {
			return err
		}
		growths = append(growths, float64(median(took[sessionRuns-50:]))/float64(median(took[75:125])))
	}
	r.Session = rounded(median(growths))
	return nil
}
