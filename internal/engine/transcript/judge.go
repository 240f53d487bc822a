package transcript

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
)

// Rules are an agent's limits. They shape a turn's wording and its verdict, but
// no count, so they can be edited between a run's starts.
type Rules struct {
	Reflect                 bool
	Turns, TotalCorrections int
	// Corrections counts the corrected turns of the whole run, inner agents included,
	// against RunCorrections.
	Corrections, RunCorrections int
	// Tool must answer for any name, with the agent's defaults if it is no tool's.
	Tool func(name string) ToolRules
}

// ToolRules are the rules of one tool.
type ToolRules struct {
	Corrections int
	// Offered is set if the agent has a tool of this name.
	Offered, Poll, Required bool
	// Outline sums up the tool's parameters. It may be nil.
	Outline func() string
}

// Outcome is what a turn amounts to.
type Outcome struct {
	// Verdict is why the turn fails the run, if it does.
	Verdict string
	// Failed is set if the model has been told of a failure.
	Failed bool
	// Recoveries are the calls that succeeded after a correction of their tool.
	Recoveries []Recovery

	looping bool
}

// Recovery is a rejected call and the one that then succeeded.
type Recovery struct{ Rejected, Accepted state.Step }

// Corrections are counted by tool, and under these names for what has none.
const (
	unknownTool = "calls that name no tool"
	finalAnswer = "the final answer"
)

// progress is what is counted within one run.
type progress struct {
	// promptAt indexes the run's prompt among the entries.
	promptAt int
	turns    int
	inARow   map[string]int
	total    int
	// rejected holds the digests of the calls that were corrected.
	rejected map[string]bool
	// lastCall holds each tool's latest call; of one turn's, one that failed.
	lastCall map[string]state.Step
	required map[string]bool
	cycle    cycle
}

func counterOf(call state.Step) string {
	if call.Result.Invented {
		return unknownTool
	}
	return call.Tool
}

// CorrectionsLeft returns how many more turns may call a tool wrongly.
func (c *Conversation) CorrectionsLeft(tool string, rules Rules) int {
	return max(0, min(rules.Tool(tool).Corrections-c.inARow[tool], rules.TotalCorrections-c.total))
}

// FailedRequirement returns the last call of a required tool, if that did not
// succeed. For a tool that is not on offer now, the journal says whether it was
// required.
func (c *Conversation) FailedRequirement(rules Rules) (state.Step, bool) {
	for _, name := range slices.Sorted(maps.Keys(c.lastCall)) {
		call, tool := c.lastCall[name], rules.Tool(name)
		if !call.Result.Outcome.OK() && (tool.Required || !tool.Offered && c.required[name]) {
			return call, true
		}
	}
	return state.Step{}, false
}

// judge updates the counts by a whole turn, so the order in which its calls
// finished cannot matter.
func (c *Conversation) judge(turn state.Turn, rules Rules) Outcome {
	var outcome Outcome
	mistakes := map[string]string{}
	if answer := turn.Answer.Result; answer.Outcome == event.Correction {
		mistakes[unknownTool] = answer.Text
	}
	if rejection := turn.Vetting.Result; rejection != nil && rejection.Outcome == event.Correction {
		mistakes[finalAnswer] = rejection.Text
	}
	for _, call := range turn.Calls {
		outcome.Failed = outcome.Failed || call.Failed()
		if call.Result.Outcome == event.Correction {
			mistakes[counterOf(call)] = call.Result.Text
		}
	}
	outcome.Failed = outcome.Failed || len(mistakes) > 0
	outcome.Recoveries = c.clear(turn, mistakes)

	c.turns++
	repeats := c.cycle.add(turn, rules)
	outcome.looping = repeats == warnAtRepeats
	overdrawn := c.count(mistakes, rules)
	switch fatal := fatalOf(turn); {
	case fatal != "":
		outcome.Verdict = fatal
	case overdrawn != "":
		outcome.Verdict = overdrawn
	case repeats > warnAtRepeats:
		outcome.Verdict = fmt.Sprintf("the model is in a loop: it called %s with the same arguments and results %d times, "+
			"despite a warning; improve the instructions, or set poll on a tool that is meant to be repeated", toolsOf(turn), repeats)
	case c.turns >= rules.Turns:
		outcome.Verdict = fmt.Sprintf("the model gave no final answer in %d turns; raise limits.turns if it needs more", c.turns)
	}
	return outcome
}

// clear ends the run of mistakes of each tool that only succeeded in this turn.
func (c *Conversation) clear(turn state.Turn, mistakes map[string]string) []Recovery {
	var recoveries []Recovery
	for _, call := range turn.Calls {
		if !call.Result.Outcome.OK() {
			continue
		}
		if _, failed := mistakes[unknownTool]; !failed {
			delete(c.inARow, unknownTool)
		}
		if _, failed := mistakes[call.Tool]; failed || c.inARow[call.Tool] == 0 {
			continue
		}
		delete(c.inARow, call.Tool)
		if last := c.lastCall[call.Tool]; last.Result.Outcome == event.Correction && call.Result.Outcome == event.Succeeded {
			recoveries = append(recoveries, Recovery{Rejected: last, Accepted: call})
		}
	}
	return recoveries
}

// count adds a turn's mistakes, and returns a verdict if they are too many.
func (c *Conversation) count(mistakes map[string]string, rules Rules) (verdict string) {
	if len(mistakes) > 0 {
		c.total++
	}
	for _, counter := range slices.Sorted(maps.Keys(mistakes)) {
		put(&c.inARow, counter, c.inARow[counter]+1)
		switch limit := rules.Tool(counter).Corrections; {
		case c.inARow[counter] > limit:
			verdict = fmt.Sprintf("the model has used up its %d corrections for %s (last error: %s); "+
				"make the instructions or descriptions clearer, or raise corrections", limit, counter, mistakes[counter])
		case (c.total > rules.TotalCorrections || rules.Corrections > rules.RunCorrections) && verdict == "":
			verdict = fmt.Sprintf("the model has used up the run's %d corrections (last error: %s); "+
				"make the instructions or descriptions clearer, or raise limits.total_corrections",
				min(rules.TotalCorrections, rules.RunCorrections), mistakes[counter])
		}
	}
	return verdict
}

// remember notes a turn's calls, once its wording no longer needs the old ones.
func (c *Conversation) remember(turn state.Turn, rules Rules) {
	for _, call := range turn.Calls {
		if call.Result.Outcome == event.Correction {
			put(&c.rejected, schema.DigestText(call.Tool, call.Arguments.Text), true)
		}
		if call.Result.Required || rules.Tool(call.Tool).Required {
			put(&c.required, call.Tool, true)
		}
		if last := c.lastCall[call.Tool]; last.Asked != call.Asked || last.Result.Outcome.OK() {
			put(&c.lastCall, call.Tool, call)
		}
	}
}

func fatalOf(turn state.Turn) string {
	if rejection := turn.Vetting.Result; rejection != nil && rejection.Fatal {
		return rejection.Text
	}
	for _, call := range turn.Calls {
		if call.Result.Fatal {
			return fmt.Sprintf("a call of %s stopped the run: %s", call.Tool, call.Result.Text)
		}
	}
	return ""
}

func toolsOf(turn state.Turn) string {
	var tools []string
	for _, call := range turn.Calls {
		tools = append(tools, call.Tool)
	}
	return strings.Join(slices.Compact(tools), ", ")
}
