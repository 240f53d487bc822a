package engine

import (
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
)

// queued is a call with its place among those of its answer.
type queued struct {
	*turn.Call
	index int
	// next, sequential, fixed and diverges are as in [step.Spec].
	next       int
	sequential bool
	fixed      bool
	diverges   string
}

// lanesOf sorts the calls of a turn into lanes. The calls of a lane run in order, and the lanes
// side by side. A call that must keep its order with the calls of two lanes joins them into one.
func (l *loop) lanesOf(t state.Turn, calls []queued) [][]queued {
	// The calls that have finished count too, so that a crash does not change the order of the rest.
	changed := map[string]bool{}
	for _, s := range t.Calls {
		if tool := l.tools.byName[s.Tool]; tool != nil && tool.Effect != belaytype.Read {
			for _, server := range serversOf(tool) {
				changed[server] = true
			}
		}
	}
	lanes := make([][]queued, len(calls))
	laneOf := map[string]int{} // by what its calls have in common
	for i, c := range calls {
		lanes[i] = []queued{c}
		for _, tie := range l.tiesOf(c.Call, changed) {
			if old, ok := laneOf[tie]; ok && old != i {
				lanes[i], lanes[old] = append(lanes[old], lanes[i]...), nil
				for other, lane := range laneOf {
					if lane == old {
						laneOf[other] = i
					}
				}
			}
			laneOf[tie] = i
		}
		slices.SortFunc(lanes[i], func(a, b queued) int { return a.index - b.index })
	}
	return slices.DeleteFunc(lanes, func(lane []queued) bool { return lane == nil })
}

// tiesOf names the groups of calls with which a call keeps its order. Calls to a server form
// a group only if the answer may change something there.
func (l *loop) tiesOf(c *turn.Call, changed map[string]bool) (ties []string) {
	tool := c.Definition
	if tool.Sequential {
		ties = append(ties, "sequential")
	}
	if tool.OnRepeat == belaytype.RepeatNever && tool.Effect.Writes() {
		ties = append(ties, "equal "+signature(l.x.Nonce, tool.Name, c))
	}
	if len(changed) > 0 {
		for _, server := range serversOf(tool) {
			if changed[server] {
				ties = append(ties, "server "+server)
			}
		}
	}
	return ties
}

// serversOf returns the servers at which a tool's calls keep their order. Every route counts,
// since it is not known beforehand which will take the call.
func serversOf(tool *belaytype.Tool) (servers []string) {
	if tool.Concurrent && !tool.Sequential {
		return nil
	}
	for _, r := range tool.Routes {
		if server := r.Info().Server; server != "" {
			servers = append(servers, server)
		}
	}
	return servers
}
