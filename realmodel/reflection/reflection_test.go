package main

import (
	"io"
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
	Rule: &rule{Field: "amount", Accepts: `\d+`, Error: "amount must be in cents"},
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
	cases, err := loadCases()
	if err != nil || len(cases) < 30 {
		t.Fatalf("got %d cases and error %v, want at least 30", len(cases), err)
	}
	for _, m := range cases {
		got, err := try(t.Context(), always(belaytest.Call(m.Tool, m.Right)), m, belay.ReflectOff)
		if err != nil || got.Outcome != recovered || got.Requests != 1 {
			t.Errorf("%s: %q after %d requests, error %v", m.Tool, got.Outcome, got.Requests, err)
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
			"| off | 2 of 2 (100%) | 0 | 0 | 0 | 2 | 20 | 10 |",
			"| inline | 2 of 2 (100%) | 0 | 0 | 0 | 2 | 20 | 10 |",
			"| step | 2 of 2 (100%) | 0 | 0 | 0 | 4 | 40 | 20 |",
			"| unit | 2 of 2 | 2 of 2 | 2 of 2 |",
		}},
		{belaytest.Call("refund", `{"amount": 12}`), []string{"| off | 0 of 2 (0%) | 2 | 0 | 0 | 2 | 20 | 10 |"}},
		{belaytest.Say("Refunded."), []string{"| off | 0 of 2 (0%) | 0 | 2 | 0 | 2 | 20 | 10 |"}},
		{belaytest.Call("refund", refund.Wrong), []string{
			"| off | 0 of 2 (0%) | 0 | 0 | 2 | 4 | 40 | 20 |",
			"| step | 0 of 2 (0%) | 0 | 0 | 2 | 8 | 80 | 40 |",
			"| unit | 0 of 2 | 0 of 2 | 0 of 2 |",
		}},
	} {
		trials, err := compare(t.Context(), always(test.reply), []mistake{refund, refund}, io.Discard, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range test.want {
			if got := report(trials); !strings.Contains(got, row) {
				t.Errorf("no row %s in\n%s", row, got)
			}
		}
	}
}

func TestUnfairTrialsAreNotCounted(t *testing.T) {
	t.Parallel()
	right, outage := belaytest.Call("refund", refund.Right), belaytest.Failure(failure.Auth)
	lenient := refund
	lenient.Rule = nil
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
