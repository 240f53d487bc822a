package breaker

import "math"

// flakiness measures how often a route has lately failed while it was up.
type flakiness struct {
	// successes is the number of successes that the mean is taken over.
	successes int
	// stale counts the failures since the last success that did not count towards opening the
	// breaker, because the service had answered another call in the meantime.
	stale int
	// row is the moving average of the number of failures before a success.
	row float64
}

// add notes a success, and the failures in a row that it has ended.
func (f *flakiness) add(failures int) {
	const memory = 64
	f.successes = min(f.successes+1, memory)
	f.row += (float64(failures+f.stale) - f.row) / float64(f.successes)
	f.stale = 0
}

// outageThreshold returns how many failures in a row show that the route is down. A route that
// often fails at random needs more of them: 9, for example, if it normally fails one call in four.
// The number is chosen so that chance produces such a row less than once in 100,000 times.
//
// It returns 0 for a route that seldom fails, or that has had too few successes to tell.
func (f flakiness) outageThreshold() int {
	const fewest, seldom, chance = 8, 0.1, 1e-5
	share := min(f.row/(1+f.row), 0.5)
	if f.successes < fewest || share < seldom {
		return 0
	}
	return int(math.Ceil(math.Log(chance) / math.Log(share)))
}
