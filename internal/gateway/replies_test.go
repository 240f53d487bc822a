package gateway_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// request returns the body of a request in any format.
func (r *rig) request(prompt string) string {
	return text(obj{"model": "theirs", "mine": 1, "stream": r.stream, "input": prompt, "messages": []obj{{"role": "user", "content": prompt}},
		"contents": []obj{{"parts": []obj{{"text": prompt}}}}})
}

func (r *rig) prompts(prompt string) (status int, reply string, header http.Header) {
	r.Helper()
	return r.send(http.MethodPost, "/v1"+r.path(), r.request(prompt))
}

func TestTheProvidersHeadersReachTheClient(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(reply{status: http.StatusInternalServerError, header: http.Header{"X-Request-Id": {"failed"}, "X-Failed": {"1"}}},
			reply{text: "done", header: http.Header{"X-Request-Id": {"req-1"}, "Anthropic-Ratelimit-Tokens-Remaining": {"5"}, "X-Echo": {clientKey},
				"Set-Cookie": {"a=b"}, "Access-Control-Allow-Origin": {"*"}}})
		for _, prompt := range []string{"After a retry.", "At once."} {
			_, _, header := r.prompts(prompt)
			r.counts(text(header), map[string]int{"req-1": 1, "Tokens-Remaining": 1, "ailed": 0, clientKey: 0, "Cookie": 0, "Allow-Origin": 0})
		}
	})
}

func TestAFailureThatIsNotRetriedKeepsItsStatusAndBody(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		for i, status := range []int{400, 401, 403, 404, 413, 429} {
			r.provider.script = inOrder(reply{status: status, header: http.Header{"X-Request-Id": {"req-1"}, "Retry-After": {"3600"}}})
			got, body, header := r.prompts(prompt)
			r.equal("status, body, headers, requests", []any{got, body, header.Get("X-Request-Id"), header.Get("Retry-After"), r.provider.count()},
				[]any{status, `{"error":{"message":"failure for [masked]"}}`, "req-1", "3600", i + 1})
		}
		r.provider.script = inOrder(done)
		for _, prompt := range []string{"Other work.", prompt, "More work."} {
			status, _, _ := r.prompts(prompt)
			r.equal("the status once the provider is back", status, http.StatusOK)
		}
	})
}

func TestALongWaitMovesRequestsToTheFallback(t *testing.T) {
	t.Parallel()
	r, limited := newRig(t, formats[0], false), reply{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"3600"}}}
	second := newProvider(t, done, done, limited)
	r.config.Agent.Models = r.models(r.provider, second)
	r.start(limited, limited, done)
	for i, want := range []int{200, 200, 429, 200} {
		status, _, _ := r.prompts(fmt.Sprint("Job ", i))
		r.equal("the status", status, want)
	}
	r.equal("requests to the first model", r.provider.count(), 3)
}

func TestARepeatThatHasJoinedGetsTheSameFailure(t *testing.T) {
	t.Parallel()
	r, release := newRig(t, formats[0], false), make(chan struct{})
	r.config.Program = "r1"
	ctx, leave := context.WithCancel(t.Context())
	r.provider.script = func(int, string) reply {
		leave()
		return reply{status: http.StatusForbidden, gate: release}
	}
	r.start()
	r.post(ctx, "/v1/chat/completions", r.request(prompt))
	<-r.ended
	var repeat sync.WaitGroup
	repeat.Go(func() {
		status, body := r.post(t.Context(), "/v1/chat/completions", r.request(prompt))
		r.equal("status, message", []any{status, gjson.Get(body, "error.message").Str}, []any{403, "failure for [masked]"})
	})
	time.Sleep(500 * time.Millisecond) // Nothing outside the gateway shows that the repeat has joined.
	close(release)
	repeat.Wait()
	r.equal("requests", r.provider.count(), 1)
}

func TestARequestThatCannotBeJournaledPassesIfThereIsNoCallToProtect(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	const answer = "data: anything\n\n"
	r.start(reply{whole: answer})
	passes := func(path, body string) {
		status, got := r.post(t.Context(), path, body)
		r.equal("status, answer, request", []any{status, got, r.provider.last()}, []any{200, answer, body})
	}
	passes("/v1/chat/completions", `{"messages":[],"n":2,"stream":true}`)
	passes("/v1/chat/completions", `{"messages":[],"functions":[{"name":"a"}],"function_call":"none"}`)
	passes("/v1/responses", `{"background":true}`)
	passes("/v1/responses", `{"conversation":"conv_1"}`)
	r.url = strings.TrimSuffix(r.url, "/runs/r1")
	passes("/v1/chat/completions", `{"messages":[],"functions":[{"name":"a"}]}`)
}

func TestAReaderThatStallsHoldsUpNothing(t *testing.T) {
	t.Parallel()
	r, asked := newRig(t, formats[0], true), make(chan struct{})
	// The stream is more than the sockets between the gateway and its client can hold.
	piece := sse(obj{"padding": strings.Repeat("x", 64<<10), "choices": []obj{{"delta": obj{"content": "x"}}}})
	r.provider.script = func(int, string) reply {
		close(asked)
		return reply{whole: strings.Repeat(piece, 200) + sse(obj{"choices": []obj{{"finish_reason": "stop"}}})}
	}
	r.start()
	address, err := url.Parse(r.url + "/v1/chat/completions")
	r.ok(err)
	stalled, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.Host)
	r.ok(err)
	defer stalled.Close()
	body := r.request(prompt)
	fmt.Fprintf(stalled, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", address.Path, address.Host, len(body), body)
	<-asked

	// The retry goes to the other gateway, which needs the run's lease.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	status, reply := r.post(ctx, "/v1/chat/completions", body)
	r.equal("status, whole text", []any{status, strings.Contains(reply, `"content":"`+strings.Repeat("x", 200)+`"`)}, []any{200, true})
	for _, g := range r.gateways {
		g.Shutdown()
	}
	r.ok(ctx.Err())
}
