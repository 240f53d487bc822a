package breaker

import "math"

// flakiness is how often a route has lately failed while it was up.
type flakiness struct {
	successes int
	// stale counts the failures since the last success that joined no row.
	stale int
	// row is the mean number of failures before a success.
	row float64
}

// add notes a success, and the failures in a row that it has ended.
func (f *flakiness) add(failures int) {
	const memory = 64
	f.successes = min(f.successes+1, memory)
	f.row += (float64(failures+f.stale) - f.row) / float64(f.successes)
	f.stale = 0
}

// tellingRow is how many failures in a row it takes to tell an outage from the route's
// usual luck. It is 0 for a route that is seldom flaky, or is still too new to know.
func (f flakiness) tellingRow() int {
	const fewest, seldom, chance = 8, 0.1, 1e-5
	share := min(f.row/(1+f.row), 0.5)
	if f.successes < fewest || share < seldom {
		return 0
	}
	return int(math.Ceil(math.Log(chance) / math.Log(share)))
}
