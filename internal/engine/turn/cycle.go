package turn

import (
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

const (
	longestCycle  = 3
	warnAtRepeats = 3
)

// cycle recognises turns that go round in circles. Its unit is the turn, since
// equal calls in one answer are one decision of the model.
type cycle struct {
	recent []string
	// matches[n-1] counts the latest turns that each equal the one n before.
	matches [longestCycle]int
}

// add returns how often the turn has completed a cycle, or 0 if it is in the
// middle of one.
func (c *cycle) add(t state.Turn, rules Rules) (repeats int) {
	polls := slices.ContainsFunc(t.Calls, func(call state.Step) bool { return rules.Tool(call.Tool).Poll })
	if polls || len(t.Calls) == 0 {
		*c = cycle{}
		return 0
	}
	digests := lists.Map(t.Calls, digestOf)
	slices.Sort(digests)
	digest := strings.Join(digests, "")

	for n := 1; n <= len(c.recent); n++ {
		if c.recent[len(c.recent)-n] != digest {
			c.matches[n-1] = 0
			continue
		}
		if c.matches[n-1]++; c.matches[n-1]%n == 0 {
			repeats = max(repeats, 1+c.matches[n-1]/n)
		}
	}
	c.recent = append(c.recent[max(0, len(c.recent)-longestCycle+1):], digest)
	return repeats
}

// digestOf is the same for equal calls with equal results.
func digestOf(call state.Step) string {
	media := lists.Map(call.Result.Media, func(m model.Media) any { return string(m.Data) })
	return schema.Digest(schema.DigestText(call.Tool, call.Arguments.Text), call.Result.Text, media)
}
