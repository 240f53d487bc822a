package speed

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"
)

func TestEveryContenderFinishesItsRuns(t *testing.T) {
	var out bytes.Buffer
	if err := Main(t.Context(), []string{"--json", "--only", "sqlite,1", "--rounds", "1", "--slice", "1ms", "--dir", t.TempDir()}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	var r report
	if err := json.Unmarshal(out.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	if len(r.StepsPerSecond["sqlite_1"]) != len(contenders) || len(r.Ratios) != 1 || len(r.WriteRatios) != 1 {
		t.Errorf("got %s, want each contender's rate and both ratios", &out)
	}
}

func TestARatioIsTheMedianOfTheRounds(t *testing.T) {
	r := newReport()
	r.add("sqlite_1", map[string][]float64{belayReads: {10, 90, 40}, dbosSteps: {10, 30, 20}})
	if got := r.Ratios["sqlite_1"]; got != 2 || len(r.WriteRatios) != 0 {
		t.Errorf("got %v and %v, want 2 and no ratio for writes", got, r.WriteRatios)
	}
}
