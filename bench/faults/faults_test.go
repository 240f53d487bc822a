package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/bench/faults/contender"
	"github.com/belay/belay/bench/faults/service"
)

// TestMain lets the test binary be its own worker.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != WorkerCommand {
		os.Exit(m.Run())
	}
	if err := Worker(context.Background(), os.Args[2:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestEveryRunIsAccountedForAndBelayRepeatsNoEffect(t *testing.T) {
	t.Parallel()
	s := scenario{runs: 16, seed: 7, contenders: contender.Names, outageEvery: 5 * time.Second, killEvery: 1500 * time.Millisecond, kills: 2}
	r, err := s.measure(t.Context(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range r.cases() {
		for _, name := range contender.Names {
			got := c.scores[name]
			if got.Completed+got.Paused+got.Failed != s.runs || got.Unexplained+got.Lost > 0 || got.Faults == 0 || got.Tokens == 0 {
				t.Errorf("%s, %s: %+v", c.name, name, got)
			}
		}
		if belay := c.scores[contender.Belay]; belay.Completed == 0 || belay.Kills == 0 || belay.Duplicates > 0 {
			t.Errorf("%s, Belay: %+v", c.name, belay)
		}
	}

	var out strings.Builder
	if err := write(&out, r, true); err != nil {
		t.Fatal(err)
	}
	var top struct{ Belay map[string]int }
	if err := json.Unmarshal([]byte(out.String()), &top); err != nil {
		t.Fatal(err)
	}
	if want := fmt.Sprintf("map[completed:%d duplicates:0 lost:0]", r.WithKeys[contender.Belay].Completed); fmt.Sprint(top.Belay) != want {
		t.Errorf("the JSON's headline is %v, want %s", top.Belay, want)
	}
	if text := r.markdown(); !strings.Contains(text, "scripted") || !strings.Contains(text, "| DBOS steps |") {
		t.Errorf("the text is:\n%s", text)
	}
}

func TestWithNeitherKeysNorChecksRetriesDuplicateAndBelayPauses(t *testing.T) {
	t.Parallel()
	s := scenario{runs: 16, seed: 7, contenders: []string{contender.FeedErrors, contender.Belay}, noChecks: true}
	r, err := s.measure(t.Context(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	blind, belay := r.WithoutKeys[contender.FeedErrors], r.WithoutKeys[contender.Belay]
	if blind.Duplicates == 0 || belay.Duplicates > 0 || belay.Paused == 0 {
		t.Errorf("blind retries: %+v\nBelay: %+v", blind, belay)
	}
}

func TestAnInterruptedBenchmarkLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if err := Main(ctx, []string{"--only", "belay"}, io.Discard, os.Stderr); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	t.Parallel()
	for _, args := range []string{"--runs 0", "--runs 100001", "--only nobody", "--only belay,belay", "--seed -1", "extra"} {
		if err := Main(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil {
			t.Errorf("faults took %q", args)
		}
	}
	if err := Soak(t.Context(), []string{"--duration", "0s"}, io.Discard, io.Discard); err == nil {
		t.Error("soak took a duration of 0")
	}
}

func TestTheLedgerOutranksAContendersWord(t *testing.T) {
	t.Parallel()
	done := contender.Outcome{Status: contender.Done}
	got := tally([]entry{
		{said: done, seen: service.Statement{Served: true, Tokens: 100}},
		{said: done, seen: service.Statement{Served: true, Duplicates: 2, Tokens: 300}, interrupted: true},
		{said: done, seen: service.Statement{Missing: 1, Tokens: 50}},
		{said: contender.Outcome{Status: contender.Paused, Reason: "step 6.0 (pay) is in doubt: why"}, seen: service.Statement{Missing: 2, Tokens: 30}},
		{said: contender.Outcome{Status: contender.Failed, Reason: "no model"}, seen: service.Statement{Duplicates: 1, Tokens: 20}},
	}, service.Traffic{Recoveries: []time.Duration{3 * time.Second, time.Second, 2 * time.Second}})

	want := &score{headline: headline{Completed: 2, Duplicates: 3, Lost: 1}, Paused: 1, Failed: 2, Unexplained: 1,
		Reasons:    map[string]int{"step (pay) is in doubt": 1, "no model": 1},
		Recoveries: 3, RecoveryMedian: 2000, RecoveryP95: 3000, Interrupted: 1, Tokens: 500, PerCompleted: 250, PerUnkilled: 200}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestATargetHoldsUpToItsEdge(t *testing.T) {
	t.Parallel()
	for past := range 2 {
		belay := &score{headline: headline{Completed: 995 - past, Duplicates: past}, Paused: 5 + past, Unexplained: past,
			Recoveries: 1, RecoveryMedian: int64(999 + past), PerCompleted: 650 + past}
		both := scores{contender.Belay: belay, contender.FeedErrors: {headline: headline{Completed: 1}, PerCompleted: 1000}}
		keyless := *belay
		keyless.Paused, keyless.Failed = 1+past, 4
		r := &report{Runs: 1000, WithKeys: both, WithoutKeys: scores{contender.Belay: &keyless, contender.FeedErrors: both[contender.FeedErrors]}}
		if r.judge(); len(r.Targets) != 9 {
			t.Fatalf("the targets are %+v", r.Targets)
		}
		for _, target := range r.Targets {
			if target.Holds != (past == 0) {
				t.Errorf("%d past its edge: %+v", past, target)
			}
		}
	}
}

func TestTheSoakSamplesItsWorker(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the soak reads /proc")
	}
	r, err := soak(t.Context(), 3*time.Second, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if r.Belay.Duplicates+r.Belay.Lost > 0 || r.Belay.Requests == 0 || len(r.Trends) != 4 {
		t.Errorf("got %+v and %+v", r.Belay, r.Trends)
	}
	for _, trend := range r.Trends {
		if trend.Early <= 0 || trend.Late <= 0 {
			t.Errorf("got %+v", trend)
		}
	}
}

func TestALeakIsNotFlatAndAWarmUpIs(t *testing.T) {
	t.Parallel()
	samples := make([]sample, soakSamples)
	for i := range samples {
		samples[i] = sample{HeapKiB: 300 * min(i, 10), RSSKiB: 30_000, Goroutines: 50 + i, Files: 30 + i%3}
	}
	list, flat := trends(samples)
	for _, trend := range list {
		if flat || trend.Flat == (trend.Name == "goroutines") {
			t.Errorf("flat is %v, with %+v", flat, trend)
		}
	}
}
