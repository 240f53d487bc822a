package tracecontext_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay/internal/tracecontext"
)

const (
	parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	other  = "00-11111111111111111111111111111111-2222222222222222-00"
)

func header(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

func TestWhatARequestPassesOn(t *testing.T) {
	t.Parallel()
	all := header("traceparent", parent, "tracestate", "a=1", "baggage", "team=pay")
	for name, c := range map[string]struct{ in, configured, want http.Header }{
		"everything":            {all, header(), all},
		"nothing":               {header(), header("accept", "*"), header("accept", "*")},
		"baggage with no span":  {header("baggage", "team=pay"), header(), header()},
		"a garbled parent":      {header("traceparent", "00-zz", "tracestate", "a=1", "baggage", "team=pay"), header(), header()},
		"two parents":           {header("traceparent", parent, "traceparent", other), header(), header()},
		"a state in two lines":  {header("traceparent", parent, "tracestate", "a=1", "tracestate", "b=2"), header(), header("traceparent", parent, "tracestate", "a=1,b=2")},
		"too much baggage":      {header("traceparent", parent, "baggage", "a="+strings.Repeat("x", 1<<20)), header(), header("traceparent", parent)},
		"a configured parent":   {all, header("traceparent", other), header("traceparent", other, "baggage", "team=pay")},
		"configured baggage":    {all, header("baggage", "b=2"), header("traceparent", parent, "tracestate", "a=1", "baggage", "b=2")},
		"a line break in state": {header("traceparent", parent, "tracestate", "a=1\r\nX: y"), header(), header("traceparent", parent)},
	} {
		before := c.configured.Clone()
		got := tracecontext.Header(tracecontext.FromHeader(t.Context(), c.in), c.configured)
		if diff := cmp.Diff(c.want, got) + cmp.Diff(before, c.configured); diff != "" {
			t.Errorf("%s: %.500s", name, diff)
		}
	}
}

func TestWorkOutlastsItsCause(t *testing.T) {
	t.Parallel()
	cause, cancel := context.WithCancel(tracecontext.FromEnv(t.Context(), func(name string) string { return map[string]string{"TRACEPARENT": parent}[name] }))
	cancel()
	work := tracecontext.Over(t.Context(), cause)
	if diff := cmp.Diff([]string{"TRACEPARENT=" + parent, "TRACESTATE="}, tracecontext.Env(work)); diff != "" || work.Err() != nil {
		t.Error(diff, work.Err())
	}
}

func TestNoSpanCostsNoAllocation(t *testing.T) {
	ctx, h := t.Context(), header("accept", "*")
	if n := testing.AllocsPerRun(100, func() { _, _ = tracecontext.Header(ctx, h), tracecontext.Env(ctx) }); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}
