package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

// report renders the trials as two Markdown tables: by mode, and by kind of mistake.
func report(trials []trial) string {
	var text strings.Builder
	text.WriteString("| `reflect` | Recovered | Wrong value | Stopped calling | Hit a limit | Requests | Input tokens | Output tokens |\n")
	text.WriteString("|---|---|---|---|---|---|---|---|\n")
	for _, mode := range modes {
		t := tallyOf(trials, mode, "")
		fmt.Fprintf(&text, "| %s | %d of %d (%.0f%%) | %d | %d | %d | %d | %d | %d |\n", mode,
			t.ended[recovered], t.trials, 100*float64(t.ended[recovered])/float64(t.trials),
			t.ended[wrongValue], t.ended[stopped], t.ended[exhausted], t.requests, t.usage.InputTokens, t.usage.OutputTokens)
	}

	text.WriteString("\n| Recovered, by kind | off | inline | step |\n|---|---|---|---|\n")
	var kinds []string
	for _, t := range trials {
		if !slices.Contains(kinds, t.Kind) {
			kinds = append(kinds, t.Kind)
		}
	}
	for _, kind := range kinds {
		fmt.Fprintf(&text, "| %s |", kind)
		for _, mode := range modes {
			t := tallyOf(trials, mode, kind)
			fmt.Fprintf(&text, " %d of %d |", t.ended[recovered], t.trials)
		}
		text.WriteString("\n")
	}
	return text.String()
}

type tally struct {
	trials, requests int
	ended            map[outcome]int
	usage            model.Usage
}

// tallyOf adds up a mode's trials of one kind, or of all if kind is empty.
func tallyOf(trials []trial, mode belay.Reflect, kind string) tally {
	total := tally{ended: map[outcome]int{}}
	for _, t := range trials {
		if t.Mode == mode && (kind == "" || t.Kind == kind) {
			total.trials++
			total.ended[t.Outcome]++
			total.requests += t.Requests
			total.usage = sum(total.usage, t.Usage)
		}
	}
	return total
}
