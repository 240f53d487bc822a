package speed

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
)

// report holds the figures. Those of the race are keyed by database and crowd, as
// in "sqlite_64".
type report struct {
	// Each ratio is the median of the rounds' ratios. Ratios and WriteRatios are a flow's
	// read and write steps over DBOS's steps.
	Ratios      map[string]float64 `json:"ratios"`
	WriteRatios map[string]float64 `json:"write_ratios"`
	// These three compare an agent's read steps with bare inserts, with DBOS, and with its own write steps.
	AgentToBare   map[string]float64 `json:"agent_to_bare"`
	AgentToDBOS   map[string]float64 `json:"agent_to_dbos"`
	WritesToReads map[string]float64 `json:"agent_writes_to_reads"`

	StepsPerSecond map[string]map[string]float64 `json:"steps_per_second"`
	Temporal       map[string]float64            `json:"temporal_development_server_steps_per_second"`
	Crowd          *crowd                        `json:"runs_in_flight,omitempty"`
	Length         map[string]length             `json:"long_run"`
	// Session is the time of a session's 1,000th run over that of its 100th.
	Session float64 `json:"session_late_to_early,omitempty"`
	// LeftOut names the parts whose servers are not installed.
	LeftOut []string `json:"left_out,omitempty"`

	order []string
}

type crowd struct {
	Runs int `json:"runs"`
	// PeakMiB is for flows, as in the race.
	PeakMiB      int `json:"peak_mib"`
	AgentPeakMiB int `json:"agent_peak_mib"`
}

type length struct {
	Steps int `json:"steps"`
	// LateToEarly is the time of the last hundred steps over that of the hundred
	// around the 100th.
	LateToEarly float64 `json:"late_to_early"`
	RestartMS   int64   `json:"restart_ms"`
}

func newReport() *report {
	return &report{Ratios: map[string]float64{}, WriteRatios: map[string]float64{},
		AgentToBare: map[string]float64{}, AgentToDBOS: map[string]float64{}, WritesToReads: map[string]float64{},
		StepsPerSecond: map[string]map[string]float64{}, Temporal: map[string]float64{}, Length: map[string]length{}}
}

func (r *report) add(key string, rates map[string][]float64) {
	r.order, r.StepsPerSecond[key] = append(r.order, key), map[string]float64{}
	for name, rounds := range rates {
		r.StepsPerSecond[key][name] = math.Round(median(rounds))
	}
	compare := func(into map[string]float64, name, base string) {
		var ratios []float64
		for round := range min(len(rates[name]), len(rates[base])) {
			ratios = append(ratios, rates[name][round]/rates[base][round])
		}
		if len(ratios) > 0 {
			into[key] = rounded(median(ratios))
		}
	}
	compare(r.Ratios, belayReads, dbosSteps)
	compare(r.WriteRatios, belayWrites, dbosSteps)
	compare(r.AgentToBare, agentReads, bareInserts)
	compare(r.AgentToDBOS, agentReads, dbosSteps)
	compare(r.WritesToReads, agentWrites, agentReads)
}

func rounded(ratio float64) float64 { return math.Round(100*ratio) / 100 }

func (r *report) print(w io.Writer) {
	if len(r.order) > 0 {
		fmt.Fprint(w, "| Steps a second | Flow, reads | Flow, writes | Agent, reads | Agent, writes | DBOS | Bare inserts | Flow reads / DBOS | Flow writes / DBOS "+
			"| Agent / bare | Agent / DBOS | Agent writes / reads |\n|---|"+strings.Repeat("--:|", 11)+"\n")
	}
	for _, key := range r.order {
		fmt.Fprintf(w, "| %s |", key)
		for _, name := range contenders {
			fmt.Fprintf(w, " %.0f |", r.StepsPerSecond[key][name])
		}
		fmt.Fprintf(w, " %.2f | %.2f | %.2f | %.2f | %.2f |\n", r.Ratios[key], r.WriteRatios[key], r.AgentToBare[key], r.AgentToDBOS[key], r.WritesToReads[key])
	}
	for _, crowd := range crowds {
		if rate, ok := r.Temporal[fmt.Sprint(crowd)]; ok {
			fmt.Fprintf(w, "\nTemporal's development server, in memory, %d at once: %.0f steps a second.", crowd, rate)
		}
	}
	if r.Crowd != nil {
		fmt.Fprintf(w, "\n%d runs in flight: %d MiB at the peak as flows, and %d MiB as agents.", r.Crowd.Runs, r.Crowd.PeakMiB, r.Crowd.AgentPeakMiB)
	}
	for _, door := range slices.Sorted(maps.Keys(r.Length)) {
		l := r.Length[door]
		fmt.Fprintf(w, "\nOne %s of %d steps: a late step takes %.2f of an early one's time, and a restart %d ms.", door, l.Steps, l.LateToEarly, l.RestartMS)
	}
	if r.Session > 0 {
		fmt.Fprintf(w, "\nA session's 1,000th run takes %.2f of its 100th's time.", r.Session)
	}
	fmt.Fprintln(w)
}
