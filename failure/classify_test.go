package failure_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/failure"
)

// reply is a tool's response, with headers as pairs of name and value.
func reply(status int, body string, headers ...string) failure.Response {
	r := failure.Response{From: failure.Tool, Status: status, Header: http.Header{}, Body: []byte(body)}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func mustFail(t *testing.T, r failure.Response, rules ...failure.Rule) *failure.Error {
	t.Helper()
	e := failure.Classify(r, rules...)
	if e == nil {
		t.Fatalf("%d %s was taken for a success", r.Status, r.Body)
	}
	return e
}

func TestOnlyProofMeansNotRun(t *testing.T) {
	t.Parallel()
	for name, r := range map[string]failure.Response{
		"a 4xx":                       reply(422, `{"error":"bad amount"}`),
		"a rate limit":                reply(429, `{}`),
		"a lock timeout":              reply(429, `{"error":{"code":"lock_timeout"}}`),
		"a 503 with Retry-After":      reply(503, "", "Retry-After", "0"),
		"a rejection inside a 200":    reply(200, `{"ok":false,"error":"channel_not_found"}`),
		"a GraphQL request error":     reply(200, `{"errors":[{"message":"Cannot query field x"}]}`),
		"invalid JSON-RPC params":     reply(200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}`),
		"a task that was turned down": reply(200, `{"task":{"status":{"state":"TASK_STATE_REJECTED"}}}`),
	} {
		if !mustFail(t, r).NotRun {
			t.Errorf("%s left the outcome unknown", name)
		}
	}
	for name, r := range map[string]failure.Response{
		"a 500 that blames the key":      reply(500, `{"error":"invalid api key"}`),
		"a 500 with Retry-After":         reply(500, "", "Retry-After", "1"),
		"a bare 503":                     reply(503, ""),
		"a 503 with a garbled wait":      reply(503, "", "Retry-After", "soon"),
		"a replayed 503":                 reply(503, "", "Retry-After", "1", "Idempotent-Replayed", "true"),
		"a redirect":                     reply(307, "", "Location", "/elsewhere"),
		"a key in use":                   reply(409, `{"error":{"code":"idempotency_key_in_use"}}`),
		"a key still outstanding":        reply(409, `{"title":"A request is outstanding for this Idempotency-Key"}`),
		"a key that was used":            reply(400, `{"error":{"type":"idempotency_error"}}`),
		"a partial write":                reply(400, `{"message":"partial write: field type conflict"}`),
		"an outage inside a 200":         reply(200, `{"ok":false,"error":"internal_error"}`),
		"a rejection after a timeout":    reply(200, `{"error":"rate limit exceeded after the first request timed out"}`),
		"a JSON-RPC internal error":      reply(200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"invalid api key"}}`),
		"a mutation nulled from below":   reply(200, `{"data":null,"errors":[{"message":"Forbidden","path":["pay","payer","email"]}]}`),
		"a failed task":                  reply(200, `{"task":{"status":{"state":"TASK_STATE_FAILED"}}}`),
		"an error beside results":        reply(200, `{"success":false,"error":{"code":"INVALID_ROW"},"inserted":4}`),
		"an error after events":          reply(200, "data: {\"step\":1}\n\nevent: error\ndata: invalid row\n\n", "Content-Type", "text/event-stream"),
		"a rejection inside a 202":       reply(202, `{"error":"invalid recipient"}`),
		"a failure with no reason":       reply(200, `{"success":false}`),
		"a failure with no cause":        reply(200, `{"error":"Something went wrong"}`),
		"a crash inside a 200":           reply(200, `{"error":"Unhandled exception: invalid cast"}`),
		"a shape that successes have":    reply(200, `{"status":"failed","message":"Invalid row 3"}`),
		"a handler that threw":           reply(200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"zork"}}`),
		"a resolver that threw":          reply(200, `{"data":{"pay":null},"errors":[{"message":"zork","path":["pay"]}]}`),
		"a mutation that returned null":  reply(200, `{"data":null,"errors":[{"message":"Cannot return null for required field","path":["pay"]}]}`),
		"a result that broke its schema": reply(200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"Output validation error: missing id"}}`),
		"a result that was too large":    reply(200, `{"error":"response too large"}`),
		"cut JSON":                       reply(200, `{"receipt":"r`),
		"a login page":                   reply(200, `<html><title>Log in</title><input type="password">`),
		"an error page":                  reply(200, `<html><title>403 Forbidden</title>`),
		"a challenge page":               reply(200, `<html><title>Just a moment...</title>`),
	} {
		if mustFail(t, r).NotRun {
			t.Errorf("%s was taken for proof", name)
		}
	}
}

func TestStatedWaits(t *testing.T) {
	t.Parallel()
	const (
		date    = "Thu, 01 Jan 2026 00:00:00 GMT"
		longest = 31 * 24 * time.Hour
	)
	for _, test := range []struct {
		want    time.Duration
		body    string
		headers []string
	}{
		{1500 * time.Millisecond, "", []string{"Retry-After", "1.5"}},
		{time.Minute, "", []string{"Retry-After", "Thursday, 01-Jan-26 00:01:00 GMT"}},
		{0, "", []string{"Retry-After", "Wed, 31 Dec 2025 00:00:00 GMT"}},
		{0, "", []string{"Retry-After", "-5"}},
		{0, "", []string{"Retry-After", "NaN"}},
		{longest, "", []string{"Retry-After", "99999999999999999999999"}},
		{longest, "", []string{"Retry-After", "1e999"}},
		{longest, "", []string{"Retry-After", "Fri, 31 Dec 9999 23:59:59 GMT"}},
		{20 * time.Millisecond, "", []string{"Retry-After", "1", "Retry-After-Ms", "20"}},
		{2 * time.Second, "", []string{"X-RateLimit-Reset", "1767225602000"}},
		{7 * time.Second, "", []string{"RateLimit-Reset", "7"}},
		{9 * time.Second, "", []string{"RateLimit", "limit=5, remaining=0, reset=9"}},
		{0, "", []string{"X-RateLimit-Remaining", "40", "X-RateLimit-Reset", "3000"}},
		{45800 * time.Millisecond, `{"error":{"details":[{"retryDelay":"45.8s"}]}}`, nil},
		{2500 * time.Millisecond, `{"error":{"details":[{"retryDelay":{"seconds":2,"nanos":500000000}}]}}`, nil},
		{250 * time.Millisecond, `{"retry_after_ms":250}`, nil},
		{90 * time.Second, "Please wait 1 minute and 30 seconds.", nil},
		{time.Hour, "Try again in an hour", nil},
		{5 * time.Second, "Retry after 2026-01-01T00:00:05Z", nil},
		{longest, "retry in 99999999999999999999 days", nil},
		{0, "At most 10 calls in 60 seconds", nil},
		{0, "Try again in a moment", nil},
	} {
		r := reply(429, test.body, append(test.headers, "Date", date)...)
		if got := mustFail(t, r).RetryAfter; got != test.want {
			t.Errorf("%q %q: wait = %v, want %v", test.headers, test.body, got, test.want)
		}
	}
}

func TestMessage(t *testing.T) {
	t.Parallel()
	trace := "Traceback (most recent call last):\n" + strings.Repeat("  File \"app.py\", line 1\n    step()\n", 2000) + "KeyError: 'total'"
	for _, test := range []struct{ body, want string }{
		{``, "Bad Request"},
		{`{"error":{"message":"unknown column revenue"}}`, "unknown column revenue"},
		{`{"message":"Validation Failed","errors":[{"field":"title","code":"missing"}]}`, "Validation Failed; field: title, code: missing"},
		{`{"error":{"message":"too small","param":"amount","min":12345678901234567890,"code":null}}`, "too small (param: amount, min: 12345678901234567890)"},
		{`{"detail":{"got":"k\u002bey\/1"}}`, "got: k+ey/1"},
		{`<html><title>Oops</title><style>p{}</style><p>The key a&amp;b<br>is wrong</p>`, "Oops: The key a&b is wrong"},
		{`<Error><Code>Bad</Code><Message>a&amp;b</Message></Error>`, "Code: Bad, Message: a&b"},
		{trace, trace},
	} {
		if got := mustFail(t, reply(400, test.body)).Message; got != "HTTP 400: "+test.want {
			t.Errorf("message = %.200q, want %.200q after the status", got, test.want)
		}
	}
}

func TestGuessedAndBadOutput(t *testing.T) {
	t.Parallel()
	for body, guessed := range map[string]bool{`{"ok":false,"error":"zork"}`: true, `{"ok":false,"error":"not_authed"}`: false} {
		if e := mustFail(t, reply(200, body)); e.Guessed != guessed || e.Rule == "" {
			t.Errorf("%s: guessed = %v by rule %q", body, e.Guessed, e.Rule)
		}
	}
	for body, bad := range map[string]bool{`{"error":{"code":"tool_use_failed"}}`: true, `{"error":{"message":"ids must be unique"}}`: false} {
		e := mustFail(t, failure.Response{From: failure.Model, Status: 400, Body: []byte(body)})
		if e.Class != failure.InvalidRequest || e.BadOutput != bad {
			t.Errorf("%s: %s with BadOutput = %v", body, e.Class, e.BadOutput)
		}
	}
}

func TestFromText(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		text   string
		class  failure.Class
		notRun bool
	}{
		{`{"error":{"message":"unknown column revenue"}}`, failure.InvalidRequest, true},
		{`column "timeout" does not exist`, failure.InvalidRequest, true},
		{"Invalid timeout: must be positive", failure.InvalidRequest, true},
		{"Error: ENOENT: no such file or directory, open '/data/rate-limit.txt'", failure.InvalidRequest, true},
		{"Access denied - path outside allowed directories: /etc", failure.InvalidRequest, true},
		{"1 validation error for charge\namount\n  Input should be a valid integer", failure.InvalidRequest, true},
		{"Amount 500 is too high", failure.InvalidRequest, true},
		{"The charge succeeded but the receipt address is invalid", failure.InvalidRequest, false},
		{"Error executing tool charge: 'total' of the moon", failure.Permanent, false},
		{"Traceback (most recent call last):\nValueError: invalid literal", failure.InvalidRequest, false},
		{"validating tool output: missing property id", failure.InvalidRequest, false},
		{"context deadline exceeded", failure.Transient, false},
		{"Request failed with status code 502", failure.Transient, false},
		{"upstream returned invalid JSON", failure.Transient, false},
		{`{"error":{"message":"upstream failure"}}`, failure.Transient, false},
		{"Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    validate(required)\nrequests.exceptions.ReadTimeout: boom", failure.Transient, false},
		{"429 Too Many Requests", failure.RateLimited, true},
		{"Bad credentials", failure.Auth, true},
		{"Monthly quota exceeded", failure.Quota, true},
		{"sh: jq: command not found", failure.Permanent, false},
		{"the moon is in the wrong phase", failure.Permanent, true},
	} {
		e := failure.FromText(test.text)
		if e.Class != test.class || e.NotRun != test.notRun || e.Status != 0 || e.Guessed != strings.Contains(test.text, "moon") {
			t.Errorf("%q: %s by rule %q, NotRun = %v; want %s, %v", test.text, e.Class, e.Rule, e.NotRun, test.class, test.notRun)
		}
	}
}

func TestFromError(t *testing.T) {
	t.Parallel()
	own := &failure.Error{Class: failure.Quota, NotRun: true}
	if got := failure.FromError(fmt.Errorf("paying: %w", own)); got != own {
		t.Errorf("a wrapped failure became %v", got)
	}
	for err, guessed := range map[error]bool{
		fmt.Errorf("paying: %w", context.DeadlineExceeded):                            false,
		&url.Error{Op: "Get", URL: "http://x/?key=hush", Err: os.ErrDeadlineExceeded}: false,
		&net.OpError{Op: "dial", Err: errors.New("connection refused")}:               false,
		errors.New("invalid amount"):                                                  true,
	} {
		e := failure.FromError(err)
		if e.Class != failure.Transient || e.NotRun || e.Guessed != guessed || !errors.Is(e, err) || strings.Contains(e.Error(), "hush") {
			t.Errorf("%v became %+v", err, *e)
		}
	}
}

func TestEquals(t *testing.T) {
	t.Parallel()
	const body = `{"a":{"list":[{"n":9007199254740993},{"n":1.50}],"*":"star","none":null,"no":false},"big":1e999999999}`
	for _, test := range []struct {
		path  string
		value any
		want  bool
	}{
		{"a.list.0.n", json.Number("9007199254740993"), true},
		{"a.list[0].n", uint64(9007199254740992), false},
		{"a.list.1.n", json.Number("15e-1"), true},
		{"a.list.1.n", "1.50", false},
		{"a.list.1", map[string]any{"n": 1.5}, true},
		{"a.list.#", 2, false},
		{"a.*", "star", true},
		{"a.none", nil, true},
		{"a.absent", nil, false},
		{"a.no", false, true},
		{"a.no", true, false},
		{"big", 1, false},
		{"a.none", make(chan int), false},
	} {
		if got := failure.Equals(test.path, test.value, failure.Quota).When(reply(200, body)); got != test.want {
			t.Errorf("Equals(%q, %v) = %v", test.path, test.value, got)
		}
	}
}

func TestOwnRulesChooseTheClassButNotTheDelivery(t *testing.T) {
	t.Parallel()
	rules := []failure.Rule{failure.Equals("error", "fine", failure.OK), failure.Equals("state", "no", failure.InvalidRequest)}
	if e := failure.Classify(reply(500, `{"error":"fine"}`), rules...); e != nil {
		t.Errorf("an ok rule gave %v", e)
	}
	for status, notRun := range map[int]bool{200: true, 400: true, 500: false} {
		if e := mustFail(t, reply(status, `{"state":"no"}`), rules...); e.Class != failure.InvalidRequest || e.NotRun != notRun {
			t.Errorf("status %d gave %+v", status, *e)
		}
	}
	if e := failure.Match(reply(200, `{"ok":false}`), rules...); e != nil {
		t.Errorf("Match used a built-in rule: %v", e)
	}
}

func TestParseClass(t *testing.T) {
	t.Parallel()
	if class, err := failure.ParseClass("rate_limited"); class != failure.RateLimited || err != nil {
		t.Errorf("got %q, %v", class, err)
	}
	if _, err := failure.ParseClass("ratelimit"); err == nil || !strings.Contains(err.Error(), "rate_limited") {
		t.Errorf("the error does not list the classes: %v", err)
	}
}

func BenchmarkClassify(b *testing.B) {
	success := reply(200, `{"items":[`+strings.Repeat(`{"sku":"A-1001","title":"Chain oil","price":1250},`, 20)+`{}],"next":null}`, "Content-Type", "application/json")
	b.Run("success", func(b *testing.B) {
		for b.Loop() {
			_ = failure.Classify(success)
		}
	})
	b.Run("failure", func(b *testing.B) {
		r := reply(500, `{"error":{"type":"api_error","message":"Something failed on our side."}}`)
		for b.Loop() {
			_ = failure.Classify(r)
		}
	})
	b.Run("baseline-unmarshal", func(b *testing.B) {
		for b.Loop() {
			var v any
			_ = json.Unmarshal(success.Body, &v)
		}
	})
}
