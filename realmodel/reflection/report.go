package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

// result holds one case's trials by mode.
type result map[belay.Reflect]trial

// report renders Markdown tables of the cases that have been tried in all of the modes.
func report(trials []trial, modes []belay.Reflect) string {
	byCase := map[string]result{}
	for _, t := range trials {
		if byCase[t.Tool] == nil {
			byCase[t.Tool] = result{}
		}
		byCase[t.Tool][t.Mode] = t
	}
	results := slices.DeleteFunc(slices.Collect(maps.Values(byCase)), func(r result) bool {
		return slices.ContainsFunc(modes, func(mode belay.Reflect) bool { return r[mode].Outcome == "" })
	})
	if len(results) == 0 {
		return "No case has been tried in every mode.\n"
	}
	return modeTable(results, modes) + "\n" + pairTable(results, modes) + "\n" + kindTable(results, modes)
}

func modeTable(results []result, modes []belay.Reflect) string {
	text := newTable("`reflect`", "Recovered", "Wrong value", "Stopped calling", "Hit a limit", "Requests", "Input tokens", "Output tokens")
	for _, mode := range modes {
		t := tallyOf(results, mode)
		fmt.Fprintf(text, "| %s | %d of %d (%.0f%%) | %d | %d | %d | %d | %d | %d |\n", mode,
			t.ended[recovered], len(results), 100*float64(t.ended[recovered])/float64(len(results)),
			t.ended[wrongValue], t.ended[stopped], t.ended[exhausted], t.requests, t.usage.InputTokens, t.usage.OutputTokens)
	}
	return text.String()
}

// pairTable compares each mode with the first, case by case.
func pairTable(results []result, modes []belay.Reflect) string {
	base := string(modes[0])
	text := newTable("Against "+base, "Both recovered", "Only this", "Only "+base, "Neither", "Difference in points", "95% interval", "p")
	for _, mode := range modes[1:] {
		var p pairs
		for _, r := range results {
			p.add(r[mode].Outcome == recovered, r[modes[0]].Outcome == recovered)
		}
		low, high := p.interval()
		fmt.Fprintf(text, "| %s | %d | %d | %d | %d | %+.1f | %+.1f to %+.1f | %.2g |\n", mode,
			p.both, p.onlyMode, p.onlyBase, p.neither, 100*p.difference(), 100*low, 100*high, p.mcNemar())
	}
	return text.String()
}

func kindTable(results []result, modes []belay.Reflect) string {
	byKind := map[string][]result{}
	for _, r := range results {
		kind := r[modes[0]].Kind
		byKind[kind] = append(byKind[kind], r)
	}
	columns := []string{"Recovered, by kind", "Cases"}
	for _, mode := range modes {
		columns = append(columns, string(mode))
	}
	text := newTable(columns...)
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		fmt.Fprintf(text, "| %s | %d |", kind, len(byKind[kind]))
		for _, mode := range modes {
			fmt.Fprintf(text, " %d |", tallyOf(byKind[kind], mode).ended[recovered])
		}
		text.WriteString("\n")
	}
	return text.String()
}

// newTable returns a table that has its heading.
func newTable(columns ...string) *strings.Builder {
	text := new(strings.Builder)
	fmt.Fprintf(text, "| %s |\n%s|\n", strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
	return text
}

type tally struct {
	requests int
	ended    map[outcome]int
	usage    model.Usage
}

func tallyOf(results []result, mode belay.Reflect) tally {
	total := tally{ended: map[outcome]int{}}
	for _, r := range results {
		total.ended[r[mode].Outcome]++
		total.requests += r[mode].Requests
		total.usage = sum(total.usage, r[mode].Usage)
	}
	return total
}
