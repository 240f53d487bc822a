package faults

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/belay/belay/bench/faults/task"
)

const (
	tick = 100 * time.Millisecond
	// Rates are of runs a second, in every lane.
	minRate, firstRate, maxRate = 1.0, 10.0, 40.0
	// A lane may hold as many runs as are started in this time, or minInFlight. With more, a worker
	// that replays its runs after a kill may not have caught up by the next one.
	backlog, minInFlight = 8 * time.Second, 16
	// tolerableLag is far enough below the timeout that a busy machine slows the
	// benchmark down before it causes faults of its own.
	tolerableLag  = task.Timeout / 10
	progressEvery = 15 * time.Second
)

// pacing says how the machine coped.
type pacing struct {
	// rate is the mean number of runs started a second.
	rate float64
	// lags holds the longest wait for a worker's answer to a ping, for each tick.
	lags []time.Duration
}

// pace starts each run in all lanes at once, and returns when all have ended or ctx has.
// The rate grows while the workers answer pings promptly, and drops when one does not.
func pace(ctx context.Context, lanes []*lane, runs int, progress io.Writer) (p pacing) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	rate, credit, started := firstRate, 0.0, 0
	began := time.Now()
	slowed, told := began, began
	for {
		select {
		case <-ctx.Done():
			return p
		case <-ticker.C:
		}
		var lag time.Duration
		busiest := 0
		for _, l := range lanes {
			lag, busiest = max(lag, l.ping()), max(busiest, l.inFlight())
		}
		p.lags = append(p.lags, lag)
		if started == runs && busiest == 0 {
			return p
		}

		switch now := time.Now(); {
		case lag <= tolerableLag:
			rate = min(maxRate, rate+tick.Seconds())
		case now.Sub(slowed) >= time.Second: // The last cut needs time to tell.
			rate, slowed = max(minRate, rate*0.85), now
		}
		if lag <= tolerableLag && busiest < max(minInFlight, int(rate*backlog.Seconds())) {
			credit += rate * tick.Seconds()
		}
		for ; credit >= 1 && started < runs; credit-- {
			for _, l := range lanes {
				l.submit(started)
			}
			started++
			p.rate = float64(started) / time.Since(began).Seconds()
		}
		if time.Since(told) >= progressEvery {
			told = time.Now()
			fmt.Fprintf(progress, "%d of %d runs started, %.1f a second; %d in flight in the busiest lane\n", started, runs, p.rate, busiest)
		}
	}
}
