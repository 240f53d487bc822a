package cli

import (
	"testing"
	"time"
)

func TestPrune(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	f := configured(t, newModel(t, charge, done, charge), pay.tool("approve: true"))
	wantInOrder(t, f.belay(2, "prune", "--older-than", "0").err, "does not exist")
	f.belay(3, "run", "--run-id", "r1", "Charge.")
	f.belay(0, "approve", "r1", "1.0")
	f.belay(0, "resume", "r1")
	f.belay(3, "run", "--run-id", "r2", "Charge.")

	wantInOrder(t, f.belay(2, "prune").err, "--older-than is missing")
	wantExactly(t, f.belay(0, "prune", "--older-than", "30d", "--json").out, `{"pruned":[],"kept":[]}`+"\n")
	wantExactly(t, f.belay(0, "prune", "--older-than", "0", "--dry-run").err, "Would prune 1 run.\n")
	wantExactly(t, f.belay(0, "prune", "--older-than", "0").out, "r1\n")
	wantInOrder(t, f.belay(2, "run", "--run-id", "r1", "Charge.").err, `"r1"`, "pruned")
	f.belay(0, "show", "r2")
	pay.wantCharges(t, 1)
}

func TestParseAge(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"0": 0, "90m": 90 * time.Minute, "30d": 720 * time.Hour, "1.5d": 36 * time.Hour, "1w 1 d 1h": 193 * time.Hour,
	} {
		if got, err := parseAge(text); got != want || err != nil {
			t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "30", "d", "-1d", "1y", "1mo", "30 days", "1e3d", "1 5d", "1.2.3d", "1,000d", "999999999999d"} {
		if got, err := parseAge(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
