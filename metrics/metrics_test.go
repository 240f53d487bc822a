package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	prom "github.com/prometheus/common/model"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/metrics"
	"github.com/belay/belay/model"
)

type args = map[string]any

const secret = "hunter2-0123456789"

var (
	charge = belaytest.Call("charge", args{"invoice": "17"})
	done   = belaytest.Say("done")
)

// process is a runtime that can be scraped.
type process struct {
	*testing.T
	*belay.Runtime
	collector *metrics.Collector
	registry  *prometheus.Registry
	charges   int
}

func start(t *testing.T, store journal.Store) *process {
	rt, err := belay.New(belay.Config{Store: store, Secrets: []string{secret}})
	if err != nil {
		t.Fatal(err)
	}
	p := &process{T: t, Runtime: rt, collector: metrics.New(rt), registry: prometheus.NewPedanticRegistry()}
	p.registry.MustRegister(p.collector)
	return p
}

func (p *process) tool(faults ...belaytest.Fault) *belay.Tool {
	return belaytest.Inject(belay.NewTool("charge", "", belay.Write, func(context.Context, args) (string, error) {
		p.charges++
		time.Sleep(time.Second)
		return "rcpt-1", nil
	}), faults...)
}

func billing(tool *belay.Tool, models ...model.Model) *belay.Agent {
	return &belay.Agent{Name: "billing", Models: models, Tools: []*belay.Tool{tool}, Retry: belay.Retry{Attempts: 3, Base: 1, Cap: 1}}
}

func (p *process) run(id string, agent *belay.Agent, want belay.Status) {
	p.Helper()
	if result, err := p.Runtime.Run(p.Context(), agent, belay.Input{RunID: id, Prompt: "Go."}); result == nil || result.Status != want {
		p.Fatalf("run %s: got %+v and %v, want %s", id, result, err, want)
	}
}

// scrape returns the samples as Prometheus reads them.
func (p *process) scrape() prom.Vector {
	p.Helper()
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	parser := expfmt.NewTextParser(prom.LegacyValidation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	if err != nil || reply.Code != http.StatusOK {
		p.Fatal(reply.Code, err)
	}
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	if err != nil {
		p.Fatal(err)
	}
	return samples
}

// want checks all samples above zero whose names match. Labels are given by their
// values, in the order of their names.
func (p *process) want(names string, want map[string]float64) {
	p.Helper()
	got, pattern := map[string]float64{}, regexp.MustCompile("^belay_("+names+")$")
	for _, sample := range p.scrape() {
		var words []string
		for _, label := range slices.Sorted(maps.Keys(sample.Metric)) {
			words = append(words, strings.Fields(string(sample.Metric[label]))...)
		}
		if pattern.MatchString(words[0]) && sample.Value != 0 {
			got[strings.TrimPrefix(strings.Join(words, " "), "belay_")] = float64(sample.Value)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		p.Errorf("(-want +got):\n%s", diff)
	}
}

// troubled returns a process that has seen every kind of trouble.
func troubled(t *testing.T) *process {
	store := journal.NewMemory()
	p, dying := start(t, store), start(t, belaytest.CrashBefore(store, 4))
	plain := belaytest.Turns(charge, done).Named("plain")
	if _, err := dying.Runtime.Run(t.Context(), billing(p.tool(), plain), belay.Input{RunID: "crashed", Prompt: "Go."}); !errors.Is(err, belaytest.ErrCrashed) {
		t.Fatal(err)
	}
	p.run("crashed", billing(p.tool(), plain), belay.StatusPaused)

	checked := p.tool(belaytest.Throttled(2*time.Second), belaytest.LostReply)
	checked.Check = belay.Func("ledger", func(context.Context, args) (string, error) { return "found", nil })
	backup := belaytest.Turns(belaytest.Call("chrage", args{}), charge, charge, done).Named("backup")
	backup.Price = &model.Price{Output: 200_000} // An answer costs 1.
	p.run("recovered", billing(checked, belaytest.Script(belaytest.Failure(failure.Transient)).Named("down"), backup), belay.StatusSucceeded)
	p.run("failed", billing(p.tool(), belaytest.Script(belaytest.Failure(failure.Auth)).Named("locked")), belay.StatusFailed)
	if p.charges != 2 {
		t.Errorf("the service got %d charges, want one for each of two runs", p.charges)
	}
	return p
}

func TestEachThingIsCountedOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := troubled(t)
		p.want(".*_total|.*_sum|breaker_open|runs_paused|store_up", map[string]float64{
			"runs_started_total billing": 2, "crashes_total billing": 1, "runs_paused billing person": 1, "store_up": 1,
			"runs_total billing succeeded": 1, "runs_total billing failed": 1, "runs_total billing paused": 1,

			"cost_total billing model backup": 4, "recovery_cost_total billing model backup": 1,
			"unknown_cost_attempts_total billing model down": 3, "unknown_cost_attempts_total billing model locked": 1,

			"steps_total model succeeded": 4, "steps_total tool correction (unknown)": 1,
			"steps_total tool succeeded charge": 1, "steps_total tool skipped charge": 1,
			"repeats_prevented_total skipped charge": 1, "repeats_prevented_total confirmed charge": 1,

			"attempts_total transient model down": 3, "attempts_total ok model backup": 4, "attempts_total auth model locked": 1,
			"attempts_total rate_limited tool go:charge charge": 1, "attempts_total transient tool go:charge charge": 1,
			"attempts_total ok check go:ledger charge": 1,

			"decisions_total retry model down": 2, "decisions_total next_route model down": 1, "decisions_total fail model locked": 1,
			"decisions_total retry tool go:charge charge": 1, "decisions_total check tool go:charge charge": 1,
			"wait_seconds_total tool go:charge charge": 2, "attempt_duration_seconds_sum tool go:charge charge": 1,

			"tokens_total model backup input": 40, "tokens_total model backup output": 20,
			"breaker_open down": 1, "breaker_openings_total down": 1,
		})
		if problems, err := testutil.CollectAndLint(p.collector); err != nil || len(problems) > 0 {
			t.Errorf("lint: %v, %v", problems, err)
		}

		p.collector.Close()
		p.run("unseen", billing(p.tool(), belaytest.Script(done)), belay.StatusSucceeded)
		p.want("runs_started_total", map[string]float64{"runs_started_total billing": 2})
	})
}

// stalledStore lists nothing once it is stalled.
type stalledStore struct {
	journal.Store
	stalled bool
	lists   int
}

func (s *stalledStore) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	if s.lists++; s.stalled {
		<-ctx.Done()
	}
	return s.Store.List(ctx, query)
}

func TestPausesAreReadFromTheStore(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := &stalledStore{Store: journal.NewMemory()}
		before, began := start(t, store.Store), float64(time.Now().Unix())
		guarded := before.tool()
		guarded.NeedsApproval = belay.Always
		for _, id := range []string{"a", "b"} {
			before.run(id, billing(guarded, belaytest.Script(charge)), belay.StatusPaused)
			time.Sleep(time.Minute)
		}
		before.run("c", billing(guarded, belaytest.Script(belaytest.RateLimit(time.Hour))), belay.StatusPaused)

		p := start(t, store)
		p.want("runs_paused|oldest.*", map[string]float64{"runs_paused billing person": 2, "runs_paused billing time": 1,
			"oldest_pause_timestamp_seconds billing person": began, "oldest_pause_timestamp_seconds billing time": began + 120})
		if err := p.Cancel(t.Context(), "a"); err != nil {
			t.Fatal(err)
		}
		if p.scrape(); store.lists != 4 { // One scrape lists the paused runs, and those that ended in each of three ways.
			t.Errorf("two scrapes listed the store %d times", store.lists)
		}
		time.Sleep(5 * time.Second)
		p.want("runs_paused", map[string]float64{"runs_paused billing person": 1, "runs_paused billing time": 1})

		store.stalled = true
		time.Sleep(5 * time.Second)
		p.want("runs_paused|store_up|runs_total", map[string]float64{"runs_total billing cancelled": 1})
	})
}

func TestLabelsAreBoundedAndClean(t *testing.T) {
	t.Parallel()
	p := start(t, journal.NewMemory())
	for n := range 520 {
		name := fmt.Sprint("n", n)
		tool := belay.NewTool(name, "", belay.Read, func(context.Context, args) (string, error) { return "ok", nil })
		m := belaytest.Script(belaytest.Call(name, args{}).And("made_up_"+name, args{}), done).
			Named(name + "\xff\"\n" + secret + strings.Repeat("é", 200))
		agent := billing(tool, m)
		agent.Name = name
		p.run("run-id-"+name, agent, belay.StatusSucceeded)
	}
	values := map[prom.LabelName]map[prom.LabelValue]bool{"agent": {}, "tool": {}, "route": {}}
	for _, sample := range p.scrape() {
		for label, value := range sample.Metric {
			if text := string(value); len(text) > 256 || strings.Contains(text, secret) || strings.Contains(text, "run-id") || strings.Contains(text, "made_up") {
				t.Fatalf("%s has the label %s=%q", sample.Metric[prom.MetricNameLabel], label, value)
			}
			if values[label] != nil && value != "" && value != "(unknown)" {
				values[label][value] = true
			}
		}
	}
	for label, seen := range values {
		if len(seen) != 501 || !seen["(other)"] {
			t.Errorf("%s has %d values, want 500 and other", label, len(seen))
		}
	}
}

func TestTheExampleAlertsNameWhatExists(t *testing.T) {
	t.Parallel()
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary string }
			}
		}
	}
	text, err := os.ReadFile("../examples/prometheus/alerts.yml")
	if err := errors.Join(err, yaml.Unmarshal(text, &file)); err != nil || len(file.Groups) == 0 {
		t.Fatal("no rules: ", err)
	}
	var samples prom.Vector
	synctest.Test(t, func(t *testing.T) { samples = troubled(t).scrape() })

	selector := regexp.MustCompile(`(belay_\w+)(?:\{(.*?)\})?`)
	matcher := regexp.MustCompile(`(\w+)(?:=~|!=|=)"(.*?)"`)
	grouping := regexp.MustCompile(`by \((.*?)\)|\$labels\.(\w+)`)
	for _, rule := range file.Groups[0].Rules {
		var wanted [][]string
		for _, by := range grouping.FindAllStringSubmatch(rule.Expr+rule.Annotations.Summary, -1) {
			for label := range strings.SplitSeq(by[1]+by[2], ", ") {
				if label != "instance" { // Prometheus adds that one.
					wanted = append(wanted, []string{"", label, ".+"})
				}
			}
		}
		selectors := selector.FindAllStringSubmatch(rule.Expr, -1)
		if len(selectors) == 0 {
			t.Errorf("%s names no metric", rule.Alert)
		}
		for _, s := range selectors {
			for _, m := range slices.Concat(wanted, matcher.FindAllStringSubmatch(s[2], -1), [][]string{{"", prom.MetricNameLabel, s[1]}}) {
				value := regexp.MustCompile("^(" + m[2] + ")$")
				if !slices.ContainsFunc(samples, func(sample *prom.Sample) bool {
					return string(sample.Metric[prom.MetricNameLabel]) == s[1] && value.MatchString(string(sample.Metric[prom.LabelName(m[1])]))
				}) {
					t.Errorf("%s: no sample of %s has %s=~%q", rule.Alert, s[1], m[1], m[2])
				}
			}
		}
	}
}
