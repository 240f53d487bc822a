package failure_test

import (
	"encoding/json"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/belay/belay/failure"
)

func checkWellFormed(t *testing.T, e *failure.Error) {
	t.Helper()
	if _, err := failure.ParseClass(string(e.Class)); err != nil || e.Class == failure.OK || e.Rule == "" ||
		e.Message == "" || !utf8.ValidString(e.Message) || e.RetryAfter < 0 || e.RetryAfter > 31*24*time.Hour {
		t.Errorf("malformed failure: %+v", *e)
	}
}

func FuzzClassify(f *testing.F) {
	for _, r := range corpus(f) {
		f.Add(r.From == failure.Model, r.Status, r.Headers["content-type"], r.Headers["retry-after"], r.Body)
	}
	f.Fuzz(func(t *testing.T, fromModel bool, status int, contentType, retryAfter, body string) {
		r := reply(status, body, "Content-Type", contentType, "Retry-After", retryAfter)
		if fromModel {
			r.From = failure.Model
		}
		e := failure.Classify(r)
		if e == nil {
			if status >= 400 {
				t.Errorf("status %d was taken for a success", status)
			}
			return
		}
		checkWellFormed(t, e)
		proof := status/100 == 4 || status == 503 && retryAfter != "" || status/100 == 2 && e.Class != failure.Transient
		if e.NotRun && !proof {
			t.Errorf("not run, without proof: %+v", *e)
		}
	})
}

// FuzzText checks that any text is a failure when it is said to be one, and
// never when a result merely holds it.
func FuzzText(f *testing.F) {
	for _, r := range corpus(f)[:40] {
		f.Add(r.Body)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkWellFormed(t, failure.FromText(text))
		quoted, _ := json.Marshal(text)
		if e := failure.Classify(reply(200, `{"results":[{"error":`+string(quoted)+`}]}`)); e != nil {
			t.Errorf("a result was flagged: %v", e)
		}
		if !failure.Equals("a.0", json.RawMessage(quoted), failure.Quota).When(reply(200, `{"a":[`+string(quoted)+`]}`)) {
			t.Errorf("%s does not equal itself", quoted)
		}
	})
}
