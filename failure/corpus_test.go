package failure_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/belay/belay/failure"
)

// row is a line of a file in testdata.
type row struct {
	ID           string
	From         failure.Source
	Status       int
	Headers      map[string]string
	Body         string
	Class        failure.Class
	RetryAfterMS int64 `json:"retry_after_ms"`
	Rejected     failure.Part
	// Missed marks a row that the rules are known to get wrong.
	Missed bool
}

func (r row) response() failure.Response {
	header := http.Header{}
	for name, value := range r.Headers {
		header.Set(name, value)
	}
	return failure.Response{From: r.From, Status: r.Status, Header: header, Body: []byte(r.Body)}
}

func corpus(t testing.TB) []row {
	t.Helper()
	files, _ := filepath.Glob("testdata/*.jsonl")
	var rows []row
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			var r row
			if err := json.Unmarshal(line, &r); err != nil {
				t.Fatalf("%s: %v", file, err)
			}
			rows = append(rows, r)
		}
	}
	if len(rows) == 0 {
		t.Fatal("testdata has no responses")
	}
	return rows
}

func TestCorpus(t *testing.T) {
	t.Parallel()
	for _, r := range corpus(t) {
		got := failure.Classify(r.response())
		if got == nil {
			got = &failure.Error{Class: failure.OK}
		}
		if r.Missed {
			if got.Class == r.Class {
				t.Errorf("%s is now read right; remove its mark", r.ID)
			}
			continue
		}
		if got.Class != r.Class || got.RetryAfter.Milliseconds() != r.RetryAfterMS {
			t.Errorf("%s: %s after %v by rule %q, want %s after %d ms", r.ID, got.Class, got.RetryAfter, got.Rule, r.Class, r.RetryAfterMS)
		}
		if got.Rejected != r.Rejected {
			t.Errorf("%s: rejects %q, want %q", r.ID, got.Rejected, r.Rejected)
		}
	}
}
