package turn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
)

// Outcome is what a turn amounts to.
type Outcome struct {
	// Verdict is why the turn fails the run, if it does.
	Verdict string
	// Failed is set if the model has been told of a failure.
	Failed bool
	// Recoveries are the calls that succeeded after a correction of their tool.
	Recoveries []Recovery
	// Looping is set if the model is to be warned that it repeats itself, and Stuck if that it keeps
	// meeting one error.
	Looping, Stuck bool
	// GaveWay says why the model that answered has had to give way to the next, if it has.
	GaveWay string
}

// Recovery is a rejected call and the one that then succeeded.
type Recovery struct{ Rejected, Accepted state.Step }

// Corrections are counted by tool, and under these names for what has none.
const (
	UnknownTool = "calls that name no tool"
	FinalAnswer = "the final answer"
)

// Progress counts the turns and the mistakes of one agent in one run. The zero value has
// counted nothing.
type Progress struct {
	turns int
	// inARow holds the corrected turns in a row for each tool, and total all corrected turns.
	inARow map[string]int
	total  int
	// unserved counts the latest turns that were kept from the program behind the gateway.
	unserved int
	// skipped holds the once_by values whose earlier results have stood in during those turns.
	skipped map[string]bool
	// rejected holds the digests of the calls that were corrected.
	rejected map[string]bool
	// lastCall holds each tool's latest call. Among the calls of one turn, a failure is preferred.
	lastCall map[string]state.Step
	required map[string]bool
	// called holds the tools of which a call has passed vetting.
	called map[string]bool
	// demoted holds the routes of the models that have used up their corrections.
	demoted []string
	cycle   cycle
	streak  streak
}

// Demoted returns the models that could not be corrected. They are asked only if no other answers.
func (p *Progress) Demoted() []string { return p.demoted }

// CounterOf returns the name under which the mistakes of a call are counted.
func CounterOf(call state.Step) string {
	if call.Result.Invented {
		return UnknownTool
	}
	return call.Tool
}

// CorrectionsLeft returns how many more turns may call a tool wrongly.
func (p *Progress) CorrectionsLeft(tool string, rules Rules) int {
	return max(0, min(rules.Tool(tool).Corrections-p.inARow[tool], rules.TotalCorrections-p.total))
}

// failedRequirement returns the last call of a required tool, if that did not
// succeed. For a tool that is not on offer now, the journal says whether it was
// required.
func (p *Progress) failedRequirement(rules Rules) (state.Step, bool) {
	for _, name := range slices.Sorted(maps.Keys(p.lastCall)) {
		call, tool := p.lastCall[name], rules.Tool(name)
		if !call.Result.Outcome.OK() && (tool.Required || !tool.Offered && p.required[name]) {
			return call, true
		}
	}
	return state.Step{}, false
}

// Judge updates the counts by a whole turn, so the order in which its calls
// finished cannot matter.
func (p *Progress) Judge(t state.Turn, rules Rules) Outcome {
	var outcome Outcome
	mistakes := map[string]string{}
	if answer := t.Answer.Result; answer.Outcome == event.Correction {
		mistakes[UnknownTool] = answer.Text
	}
	if rejection := t.Vetting.Result; rejection != nil && rejection.Outcome == event.Correction {
		mistakes[FinalAnswer] = rejection.Text
	}
	for _, call := range t.Calls {
		outcome.Failed = outcome.Failed || call.Failed()
		if call.Result.Outcome == event.Correction {
			mistakes[CounterOf(call)] = call.Result.Text
		}
	}
	outcome.Failed = outcome.Failed || len(mistakes) > 0
	outcome.Recoveries = p.clear(t, mistakes)

	p.turns++
	repeats := p.cycle.add(t, rules)
	sameErrors := p.streak.add(t, rules)
	outcome.Looping, outcome.Stuck = repeats == warnAtRepeats, sameErrors == warnAtSameErrors
	incorrigible, overdrawn := p.count(mistakes, rules)
	if p.countUnserved(t) && rules.client && p.unserved > rules.unserved {
		incorrigible = fmt.Sprintf("the model gave %d answers in a row that repeat a write, make a call that "+
			"cannot be run or were rejected; `belay show` has them. Make the instructions clearer, or raise limits.corrections", p.unserved)
	}
	if route := t.Answer.Result.Route; incorrigible != "" && p.giveWay(route, rules) {
		outcome.GaveWay, incorrigible = route+" has given way to the next model: "+incorrigible, ""
		outcome.Looping, outcome.Stuck, repeats, sameErrors = false, false, 0, 0
	}
	switch stop := StopReason(t); {
	case stop != "" && (!rules.client || len(t.Calls) == 0): // A gateway run heeds the [Tripwire] of a call by itself.
		outcome.Verdict = stop
	case incorrigible != "" || overdrawn != "":
		outcome.Verdict = cmp.Or(incorrigible, overdrawn)
	case repeats > warnAtRepeats:
		outcome.Verdict = fmt.Sprintf("the model is in a loop: it called %s with the same arguments and results %d times, "+
			"despite a warning; improve the instructions, or set poll on a tool that is meant to be repeated", toolsOf(t), repeats)
	case sameErrors >= failAtSameErrors:
		outcome.Verdict = fmt.Sprintf("the model is in a loop: %d turns in a row ended in the same error, despite a warning (%s: %s); "+
			"mend the tool, or set poll on it if it is meant to be repeated", sameErrors, toolsOf(t), t.Calls[len(t.Calls)-1].Result.Text)
	case p.turns >= rules.Turns:
		outcome.Verdict = fmt.Sprintf("the model gave no final answer in %d turns; raise limits.turns if it needs more", p.turns)
	}
	return outcome
}

// giveWay passes the run from a model to the next, with fresh counts. It reports false if there is none.
func (p *Progress) giveWay(route string, rules Rules) bool {
	if slices.Contains(p.demoted, route) || len(p.demoted)+1 >= rules.Models {
		return false
	}
	p.demoted = append(slices.Clip(p.demoted), route)
	p.inARow, p.unserved, p.cycle, p.streak = nil, 0, cycle{}, streak{}
	return true
}

// countUnserved counts a gateway turn that was kept from its client, and reports whether the model
// is to blame. It is not if each call only met a once_by value for the first time, as in a batch
// whose first jobs another run has done. Such a turn starts the count again.
func (p *Progress) countUnserved(t state.Turn) (blame bool) {
	if !t.Unserved() {
		p.unserved, p.skipped = 0, nil
		return false
	}
	if len(t.Calls) > 0 && !slices.ContainsFunc(t.Calls, func(call state.Step) bool { return call.Result.Earlier == "" }) {
		return false // Each call has met an equal write of other work, which can happen only once to it.
	}
	blame = len(t.Calls) == 0 || slices.ContainsFunc(t.Calls, func(call state.Step) bool { return call.Result.Once == "" || p.skipped[call.Result.Once] })
	for _, call := range t.Calls {
		put(&p.skipped, call.Result.Once, true)
	}
	if p.unserved++; !blame {
		p.unserved = 1
	}
	return blame
}

// clear ends the run of mistakes of each tool that only succeeded in this turn.
func (p *Progress) clear(t state.Turn, mistakes map[string]string) []Recovery {
	var recoveries []Recovery
	for _, call := range t.Calls {
		if !call.Result.Outcome.OK() {
			continue
		}
		if _, failed := mistakes[UnknownTool]; !failed {
			delete(p.inARow, UnknownTool)
		}
		if _, failed := mistakes[call.Tool]; failed || p.inARow[call.Tool] == 0 {
			continue
		}
		delete(p.inARow, call.Tool)
		if last, ok := p.lastCall[call.Tool]; ok && last.Result.Outcome == event.Correction && call.Result.Outcome == event.Succeeded {
			recoveries = append(recoveries, Recovery{Rejected: last, Accepted: call})
		}
	}
	return recoveries
}

// count adds a turn's mistakes. It says why they are too many for this model, and why they are too
// many for the run, if they are.
func (p *Progress) count(mistakes map[string]string, rules Rules) (incorrigible, overdrawn string) {
	if len(mistakes) > 0 {
		p.total++
	}
	for _, counter := range slices.Sorted(maps.Keys(mistakes)) {
		put(&p.inARow, counter, p.inARow[counter]+1)
		if limit := rules.Tool(counter).Corrections; p.inARow[counter] > limit {
			incorrigible = fmt.Sprintf("the model has used up its %d corrections for %s (last error: %s); "+
				"make the instructions or descriptions clearer, or raise corrections", limit, counter, mistakes[counter])
		}
		if (p.total > rules.TotalCorrections || rules.Corrections > rules.RunCorrections) && overdrawn == "" {
			overdrawn = fmt.Sprintf("the model has used up the run's %d corrections (last error: %s); "+
				"make the instructions or descriptions clearer, or raise limits.total_corrections",
				min(rules.TotalCorrections, rules.RunCorrections), mistakes[counter])
		}
	}
	return incorrigible, overdrawn
}

// WasRejected reports whether a call with these very arguments has been corrected before.
func (p *Progress) WasRejected(call state.Step) bool {
	return p.rejected[schema.DigestText(call.Tool, call.Arguments.Text)]
}

// Remember notes a turn's calls. It is apart from [Progress.Judge] because the advice on a turn
// needs its new counts, but must compare its calls only with those of earlier turns.
func (p *Progress) Remember(t state.Turn, rules Rules) {
	for _, call := range t.Calls {
		if call.Result.Outcome == event.Correction {
			put(&p.rejected, schema.DigestText(call.Tool, call.Arguments.Text), true)
		}
		if call.Result.Outcome != event.Correction || call.Result.Route != "" {
			put(&p.called, call.Tool, true)
		}
		if call.Result.Handoff != "" { // The next agent has models of its own.
			p.demoted = nil
		}
		if call.Result.Required || rules.Tool(call.Tool).Required {
			put(&p.required, call.Tool, true)
		}
		if last := p.lastCall[call.Tool]; last.Asked != call.Asked || last.Result.Outcome.OK() {
			put(&p.lastCall, call.Tool, call)
		}
	}
}

func toolsOf(t state.Turn) string {
	tools := lists.Map(t.Calls, func(call state.Step) string { return call.Tool })
	return strings.Join(slices.Compact(tools), ", ")
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
