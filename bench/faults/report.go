package faults

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/bench/faults/contender"
	"github.com/belay/belay/bench/faults/service"
)

type report struct {
	// Belay repeats the counts of the case with keys.
	Belay         *headline `json:"belay,omitempty"`
	Model         string    `json:"model"`
	Runs          int       `json:"runs"`
	Seed          uint64    `json:"seed"`
	Checks        bool      `json:"checks"`
	WithKeys      scores    `json:"with_keys"`
	WithoutKeys   scores    `json:"without_keys"`
	Targets       []target  `json:"targets"`
	Seconds       float64   `json:"seconds"`
	RunsPerSecond float64   `json:"runs_per_second"`
	// Lag is how long the workers took to answer pings. Near the timeout, it voids the figures.
	LagP95 int64 `json:"lag_p95_ms"`
	LagMax int64 `json:"lag_max_ms"`
}

type headline struct {
	Completed  int `json:"completed"`
	Duplicates int `json:"duplicates"`
	// Lost counts the writes that are not in the ledger, of runs reported as done.
	Lost int `json:"lost"`
}

// scores are by contender.
type scores map[string]*score

// score is how one contender fared in one case. Only the difference between paused and
// failed, and the reasons, rest on its own word.
type score struct {
	headline
	// Refunded counts the completed runs whose order could not be shipped.
	Refunded int `json:"refunded"`
	Paused   int `json:"paused"`
	Failed   int `json:"failed"`
	// Unexplained counts the runs that are not completed and came with no reason.
	Unexplained int            `json:"unexplained"`
	Reasons     map[string]int `json:"reasons"`

	Recoveries     int   `json:"recoveries"`
	RecoveryMedian int64 `json:"recovery_median_ms"`
	RecoveryP95    int64 `json:"recovery_p95_ms"`
	RunMedian      int64 `json:"run_median_ms"`

	Requests  int `json:"requests"`
	Faults    int `json:"faults"`
	WhileDown int `json:"requests_while_down"`
	Kills     int `json:"kills"`
	// Interrupted counts the runs that a kill met.
	Interrupted int `json:"interrupted"`

	Tokens int `json:"tokens"`
	// PerCompleted is all tokens over the completed runs, and PerUnkilled the same among
	// the runs that no kill met. Both are 0 if there are none.
	PerCompleted int `json:"tokens_per_completed"`
	PerUnkilled  int `json:"tokens_per_completed_unkilled"`
}

type target struct {
	Name     string `json:"name"`
	Measured string `json:"measured"`
	Holds    bool   `json:"holds"`
}

// entry is one run, as its contender reported it and as the services saw it.
type entry struct {
	said        contender.Outcome
	seen        service.Statement
	interrupted bool
}

// score must not be called while a worker lives.
func (l *lane) score() *score {
	entries := make([]entry, 0, len(l.outcomes))
	for run, outcome := range l.outcomes {
		entries = append(entries, entry{outcome, l.services.Ledger.Statement(run), l.interrupted[run]})
	}
	s := tally(entries, l.services.Ledger.Traffic())
	s.Kills = l.kills
	return s
}

func tally(entries []entry, traffic service.Traffic) *score {
	s := &score{Reasons: map[string]int{},
		Requests: traffic.Attempts + traffic.WhileDown, Faults: traffic.Faults, WhileDown: traffic.WhileDown,
		Recoveries:     len(traffic.Recoveries),
		RecoveryMedian: quantile(traffic.Recoveries, 0.5).Milliseconds(),
		RecoveryP95:    quantile(traffic.Recoveries, 0.95).Milliseconds()}
	var took []time.Duration
	var unkilled, unkilledTokens int
	for _, e := range entries {
		s.Duplicates += e.seen.Duplicates
		s.Tokens += e.seen.Tokens
		if e.interrupted {
			s.Interrupted++
		} else {
			unkilledTokens += e.seen.Tokens
		}
		if e.said.Status == contender.Done {
			s.Lost += e.seen.Missing
		}
		switch {
		case e.said.Status == contender.Done && e.seen.Served:
			s.Completed++
			if e.seen.Refunded {
				s.Refunded++
			}
			took = append(took, e.seen.Took)
			if !e.interrupted {
				unkilled++
			}
			continue
		case e.said.Status == contender.Paused:
			s.Paused++
		default:
			s.Failed++
		}
		if e.said.Reason == "" {
			s.Unexplained++
		} else {
			s.Reasons[gist(e.said.Reason)]++
		}
	}
	s.RunMedian = quantile(took, 0.5).Milliseconds()
	s.PerCompleted, s.PerUnkilled = share(s.Tokens, s.Completed), share(unkilledTokens, unkilled)
	return s
}

var (
	stepNumber = regexp.MustCompile(`step \d+(\.\d+)*`)
	firstWords = regexp.MustCompile(`^[^:;\n]*`)
)

// gist keeps the first clause of a reason, and whether a check has failed, so that like ones are counted together.
func gist(reason string) string {
	first := firstWords.FindString(stepNumber.ReplaceAllString(reason, "step"))
	if strings.Contains(reason, "its check failed") {
		return first + ", and its check failed"
	}
	return first
}

func share(total, among int) int {
	if among == 0 {
		return 0
	}
	return total / among
}

// quantile is by nearest rank, and zero of nothing.
func quantile[T cmp.Ordered](values []T, q float64) (value T) {
	if len(values) == 0 {
		return value
	}
	return slices.Sorted(slices.Values(values))[int(math.Ceil(q*float64(len(values))))-1]
}

func (s scenario) report(lanes []*lane, paced pacing, took time.Duration) *report {
	r := &report{Model: "scripted", Runs: s.runs, Seed: s.seed, Checks: !s.noChecks, WithKeys: scores{}, WithoutKeys: scores{}, Targets: []target{},
		Seconds: math.Round(took.Seconds()), RunsPerSecond: math.Round(paced.rate*10) / 10,
		LagP95: quantile(paced.lags, 0.95).Milliseconds(), LagMax: quantile(paced.lags, 1).Milliseconds()}
	for _, l := range lanes {
		if l.config.Keys {
			r.WithKeys[l.config.Name] = l.score()
		} else {
			r.WithoutKeys[l.config.Name] = l.score()
		}
	}
	if belay := r.WithKeys[contender.Belay]; belay != nil {
		r.Belay = &belay.headline
		r.judge()
	}
	return r
}

// judge holds Belay to its targets.
func (r *report) judge() {
	add := func(name string, holds bool, format string, args ...any) {
		r.Targets = append(r.Targets, target{name, fmt.Sprintf(format, args...), holds})
	}
	with, without := r.WithKeys[contender.Belay], r.WithoutKeys[contender.Belay]
	add("With keys, completes at least 99.5%", with.Completed*1000 >= r.Runs*995, "%.2f%%", percent(with.Completed, r.Runs))
	open := r.Runs - without.Completed
	explained := without.Paused + without.Failed - without.Unexplained
	add("Without keys, every other run is paused or failed with a reason", explained == open, "%d of %d", explained, open)
	add("Without keys, leaves fewer than 0.2% to a person", without.Paused*500 < r.Runs, "%.2f%%", percent(without.Paused, r.Runs))
	for _, c := range r.cases() {
		belay := c.scores[contender.Belay]
		add(c.name+", no duplicated or lost effect", belay.Duplicates+belay.Lost == 0, "%d and %d", belay.Duplicates, belay.Lost)
		add(c.name+", median time to recovery under 1 s", belay.Recoveries > 0 && belay.RecoveryMedian < 1000, "%d ms", belay.RecoveryMedian)
		if rival := c.scores[contender.FeedErrors]; rival != nil && rival.Completed > 0 && belay.Completed > 0 {
			saved := percent(rival.PerCompleted-belay.PerCompleted, rival.PerCompleted)
			add(c.name+", at least 35% fewer tokens per completed run than feeding errors to the model", saved >= 35, "%.1f%%", saved)
		}
	}
}

type namedCase struct {
	name   string
	scores scores
}

func (r *report) cases() []namedCase {
	return []namedCase{{"With keys", r.WithKeys}, {"Without keys", r.WithoutKeys}}
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(whole) }
