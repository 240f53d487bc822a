package main

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

var refund = mistake{
	Kind: "unit", Prompt: "Refund $12.50.", Tool: "refund", Parameters: []byte(`{"amount": {"type": "number"}}`),
	Wrong: map[string]any{"amount": 12.5}, Right: map[string]any{"amount": 1250.0},
	Rules: []rule{{Field: "amount", Accepts: `\d+`, Error: "amount must be in cents"}},
}

var modes = []belay.Reflect{belay.ReflectOff, belay.ReflectInline, belay.ReflectStep}

// compare tries the cases that the record at path lacks, and returns the report.
func compare(t *testing.T, path string, subject model.Model, cases ...mistake) string {
	t.Helper()
	record, err := openRecord(path)
	if err != nil {
		t.Fatal(err)
	}
	defer record.file.Close()
	c := comparison{subject: subject, cases: cases, modes: modes, parallel: 2, progress: io.Discard}
	if err := c.run(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	return report(record.trials, modes)
}

func wantRows(t *testing.T, report string, rows ...string) {
	t.Helper()
	for _, row := range rows {
		if !strings.Contains(report, row) {
			t.Errorf("no row %s in\n%s", row, report)
		}
	}
}

// always answers with reply, except when it is asked for a diagnosis.
func always(reply belaytest.Reply) model.Model {
	return belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		if req.NoCalls {
			return belaytest.Say("It was wrong.")
		}
		return reply
	})
}

func TestEveryCaseFailsFirstAndCanBePutRight(t *testing.T) {
	t.Parallel()
	names := map[string]bool{}
	for set, least := range map[string]int{"heldout": 80, "tuning": 32} {
		cases, err := loadCases(set)
		if err != nil || len(cases) < least {
			t.Fatalf("%s: got %d cases and error %v, want at least %d", set, len(cases), err, least)
		}
		for _, m := range cases {
			if names[m.Tool] {
				t.Errorf("two cases are named %s", m.Tool)
			}
			names[m.Tool] = true
			for _, right := range append(m.Also, m.Right) {
				got, err := try(t.Context(), always(belaytest.Call(m.Tool, right)), m, belay.ReflectOff)
				if err != nil || got.Outcome != recovered || got.Requests != 1 {
					t.Errorf("%s: %q after %d requests, error %v", m.Tool, got.Outcome, got.Requests, err)
				}
			}
		}
	}
}

func TestReportCountsOnlyTheModelUnderTest(t *testing.T) {
	t.Parallel()
	// A scripted answer uses 10 input and 5 output tokens.
	for _, test := range []struct {
		reply belaytest.Reply
		want  []string
	}{
		{belaytest.Call("refund", refund.Right), []string{
			"| off | 1 of 1 (100%) | 0 | 0 | 0 | 1 | 10 | 5 |",
			"| inline | 1 of 1 (100%) | 0 | 0 | 0 | 1 | 10 | 5 |",
			"| step | 1 of 1 (100%) | 0 | 0 | 0 | 2 | 20 | 10 |",
			"| unit | 1 | 1 | 1 | 1 |",
		}},
		{belaytest.Call("refund", `{"amount": 12}`), []string{"| off | 0 of 1 (0%) | 1 | 0 | 0 | 1 | 10 | 5 |"}},
		{belaytest.Say("Refunded."), []string{"| off | 0 of 1 (0%) | 0 | 1 | 0 | 1 | 10 | 5 |"}},
		{belaytest.Call("refund", refund.Wrong), []string{
			"| off | 0 of 1 (0%) | 0 | 0 | 1 | 2 | 20 | 10 |",
			"| step | 0 of 1 (0%) | 0 | 0 | 1 | 4 | 40 | 20 |",
			"| unit | 1 | 0 | 0 | 0 |",
		}},
	} {
		wantRows(t, compare(t, filepath.Join(t.TempDir(), "record"), always(test.reply), refund), test.want...)
	}
}

func TestAComparisonGoesOnWhereItWasKilled(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "record")
	compare(t, path, always(belaytest.Say("No.")), refund)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, text[:len(text)-10], 0o600); err != nil {
		t.Fatal(err)
	}
	wantRows(t, compare(t, path, nil), "No case has been tried in every mode.")

	rows := []string{"| off | 0 of 1 ", "| inline | 0 of 1 ", "| step | 1 of 1 "}
	wantRows(t, compare(t, path, always(belaytest.Call("refund", refund.Right)), refund), rows...)
	wantRows(t, compare(t, path, nil, refund), rows...)
}

func TestModesArePairedByCase(t *testing.T) {
	t.Parallel()
	var trials []trial
	for i, ends := range [][2]outcome{
		{recovered, recovered}, {recovered, wrongValue}, {stopped, recovered}, {exhausted, recovered}, {wrongValue, recovered},
	} {
		name := strconv.Itoa(i)
		trials = append(trials, trial{Tool: name, Mode: modes[0], Outcome: ends[0]}, trial{Tool: name, Mode: modes[1], Outcome: ends[1]})
	}
	trials = append(trials, trial{Tool: "unpaired", Mode: modes[0], Outcome: recovered})
	wantRows(t, report(trials, modes[:2]), "| off | 2 of 5 ", "| inline | 1 | 3 | 1 | 0 | +40.0 | -36.7 to +93.8 | 0.62 |")
}

func TestUnfairTrialsAreNotCounted(t *testing.T) {
	t.Parallel()
	right, outage := belaytest.Call("refund", refund.Right), belaytest.Failure(failure.Auth)
	lenient := refund
	lenient.Rules = nil
	for _, test := range []struct {
		mistake mistake
		subject model.Model
		want    string
	}{
		{lenient, always(right), "was not rejected"},
		{refund, always(outage), "scripted auth failure"},
		{refund, belaytest.Script(outage, right), "a diagnosis is missing"},
	} {
		if _, err := try(t.Context(), test.subject, test.mistake, belay.ReflectStep); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got error %v, want %q", err, test.want)
		}
	}
}
