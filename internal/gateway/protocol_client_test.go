package gateway_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
)

// caller is one start of a program that speaks the client protocol, written from its description alone.
type caller struct {
	*rig
	start, process string
	// hangUp closes the scope's connection, and gone is closed once the gateway has too.
	hangUp func()
	gone   chan struct{}

	mu    sync.Mutex
	taken map[string]int
}

func (r *rig) caller() *caller {
	return &caller{rig: r, start: rand.Text(), process: rand.Text(), taken: map[string]int{}}
}

func (l *caller) request(ctx context.Context, path string, body obj) *http.Response {
	l.Helper()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, l.url+path, strings.NewReader(text(body)))
	req.Header.Set("Belay-Start", l.start)
	resp, err := http.DefaultClient.Do(req)
	l.ok(err)
	return resp
}

func (l *caller) send(path string, body obj) gjson.Result {
	l.Helper()
	resp := l.request(l.Context(), path, body)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	l.ok(err)
	return gjson.ParseBytes(data)
}

// open asks for a scope, and returns a channel with the gateway's answer.
func (l *caller) open() <-chan gjson.Result {
	ctx, cancel := context.WithCancel(l.Context())
	resp, answer := l.request(ctx, "/start", obj{}), make(chan gjson.Result, 1) //nolint:bodyclose // The goroutine does.
	l.hangUp, l.gone = cancel, make(chan struct{})
	go func() {
		defer close(l.gone)
		defer resp.Body.Close()
		for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
			if lines.Text() != "" {
				answer <- gjson.Parse(lines.Text())
			}
		}
	}()
	return answer
}

// scope returns a new start that has entered a scope.
func (r *rig) scope() *caller {
	r.Helper()
	l := r.caller()
	if answer := <-l.open(); !answer.Get("run_id").Exists() {
		r.Fatalf("the scope was refused: %s", answer.Raw)
	}
	return l
}

// leaves ends the scope, and checks the run's status.
func (l *caller) leaves(how obj, want belay.Status) gjson.Result {
	l.Helper()
	reply := l.send("/end", how)
	l.hangUp()
	if got := reply.Get("result.status").Str; got != string(want) {
		l.Fatalf("the run is %q, want %q: %s", got, want, reply.Raw)
	}
	return reply
}

// function is a wrapped function. Its body is given the claim's reply, and returns the report.
type function struct {
	name   string
	effect belay.Effect
	policy obj
	body   func(grant gjson.Result) obj
}

// dies is the report of a body that never gets to send one.
var dies = obj{"dies": true}

// step makes a standalone step. It returns the value as JSON, or an error's text after a "!".
func (l *caller) step(f function, arguments obj) string {
	l.Helper()
	call := f.name + text(arguments)
	l.mu.Lock()
	l.taken[call]++
	claim := obj{"occurrence": l.taken[call], "process": l.process}
	l.mu.Unlock()
	got := l.call(f, arguments, claim)
	if strings.HasPrefix(got, "!") {
		l.mu.Lock()
		l.taken[call]--
		l.mu.Unlock()
	}
	return got
}

func (l *caller) call(f function, arguments, claim obj) string {
	l.Helper()
	maps.Copy(claim, obj{"tool": f.name, "effect": f.effect, "arguments": arguments, "policy": f.policy})
	for range 50 {
		claim["nonce"] = rand.Text()
		grant := l.send("/claim", claim)
		switch grant.Get("action").Str {
		case "replay":
			return grant.Get("result").Raw + grant.Get("memo").Raw
		case "error":
			return "!" + grant.Get("message").Str + grant.Get("kind").Raw + grant.Get("memo").Raw
		case "":
			return "!" + grant.Get("error.code").Str + " " + grant.Get("error.pending.0.kind").Str + " " + grant.Get("error.message").Str
		}
		report := maps.Clone(f.body(grant))
		if report["dies"] != nil {
			return "!died"
		}
		maps.Copy(report, obj{"step": grant.Get("step").Str, "attempt": grant.Get("attempt").Int(), "check": grant.Get("check").Value()})
		reply := l.send("/report", report)
		switch failed, _ := report["error"].(obj); {
		case reply.Get("error").Exists():
			l.Fatalf("the report was refused: %s", reply.Raw)
		case reply.Get("again").Bool() || grant.Get("action").Str == "check":
		case failed != nil:
			return "!" + failed["message"].(string)
		default:
			return text(report["result"])
		}
	}
	panic("the call never ends")
}

func raises(kind, message string) obj { return obj{"error": obj{"kind": kind, "message": message}} }

func answered(status int, headers obj) obj {
	return obj{"error": obj{"kind": "unknown", "message": "HTTPError", "response": obj{"status": status, "headers": headers, "body": ""}}}
}

// begins checks the beginning of a call's outcome.
func (r *rig) begins(got, want string) {
	r.Helper()
	if !strings.HasPrefix(got, want) {
		r.Errorf("got %s, want %s", got, want)
	}
}
