package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay"
)

// TestMain lets the test binary be the child process.
func TestMain(m *testing.M) {
	var err error
	switch os.Args[len(os.Args)-1] {
	case "actor":
		err = Act(context.Background(), os.Stdin)
	case "wasteful":
		err = actAndChargeAgain()
	case "broken":
		err = errors.New("out of order")
	default:
		// Under the race detector, each child would linger for a second.
		os.Setenv("GORACE", "atexit_sleep_ms=0")
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func actAndChargeAgain() error {
	var sent strings.Builder
	var p task
	if err := json.NewDecoder(io.TeeReader(os.Stdin, &sent)).Decode(&p); err != nil {
		return err
	}
	if err := Act(context.Background(), io.MultiReader(strings.NewReader(sent.String()), os.Stdin)); err != nil {
		return err
	}
	bill, _ := json.Marshal(p.Bill)
	response, err := http.Post(p.URL+"/charges", "application/json", strings.NewReader(string(bill)))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func open(t *testing.T, role string) *Stage {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	stage, err := Open(self, role)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := stage.Close(); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(filepath.Dir(stage.Journal())); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the folder is left behind: %v", err)
		}
	})
	return stage
}

func TestOnlyThePlainLoopChargesTwice(t *testing.T) {
	t.Parallel()
	shown := 0
	report, err := open(t, "actor").Play(t.Context(), func(Scene) { shown++ })
	if err != nil {
		t.Fatal(err)
	}
	if !report.Correct || shown != len(scenarios) {
		t.Errorf("correct is %v after %d scenes", report.Correct, shown)
	}
	var charges [][2]int
	for _, scene := range report.Scenes[:3] {
		charges = append(charges, [2]int{len(scene.Belay.Ledger), len(scene.Plain.Ledger)})
		if scene.Timeline.Status != belay.StatusSucceeded || !strings.Contains(scene.Timeline.Output, scene.Belay.Ledger[0].ID) {
			t.Errorf("%s: the run is %s, with %q", scene.Title, scene.Timeline.Status, scene.Timeline.Output)
		}
	}
	if diff := cmp.Diff([][2]int{{1, 2}, {1, 1}, {1, 2}}, charges); diff != "" {
		t.Errorf("charges under Belay and the plain loop (-want +got):\n%s", diff)
	}

	if undone := report.Scenes[3]; !undone.Belay.Ledger[0].Refunded || undone.Plain.Ledger[0].Refunded || len(undone.Timeline.Undone) != 1 {
		t.Errorf("only Belay should refund the order that was not shipped: %+v", undone)
	}

	// Each fault has to have reached Belay, or its ledger proves nothing.
	outage, mistake, kill := report.Scenes[0].Timeline, report.Scenes[1].Timeline, report.Scenes[2].Timeline
	crashed := slices.ContainsFunc(kill.Marks, func(m belay.Mark) bool { return m.Kind == "crashed" })
	if outage.Try != 2 || mistake.Corrections != 1 || !crashed {
		t.Errorf("got try %d, %d corrections, crashed %v", outage.Try, mistake.Corrections, crashed)
	}
}

func TestAWrongLedgerIsReported(t *testing.T) {
	t.Parallel()
	report, err := open(t, "wasteful").Play(t.Context(), func(Scene) {})
	if err != nil || report.Correct {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestAnAgentThatKeepsFailingSaysWhy(t *testing.T) {
	t.Parallel()
	_, err := open(t, "broken").Play(t.Context(), func(Scene) {})
	if err == nil || !strings.Contains(err.Error(), "out of order") {
		t.Errorf("got %v", err)
	}
}

func TestPlayEndsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := open(t, "actor").Play(ctx, func(Scene) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTheAgentEndsWithTheDemo(t *testing.T) {
	t.Parallel()
	stdin, demo := io.Pipe()
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		demo.Close()
		<-r.Context().Done()
	}))
	defer silent.Close()
	p := task{URL: silent.URL, Journal: filepath.Join(t.TempDir(), "belay.db"), Bill: scenarios[0].bill}
	go func() { _ = json.NewEncoder(demo).Encode(p) }()
	if err := Act(t.Context(), stdin); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
