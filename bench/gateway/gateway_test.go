package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestOnlyWholeAnswersOfTheProviderAreCounted(t *testing.T) {
	provider := startProvider()
	defer provider.Close()
	upstream, _ := url.Parse(provider.URL)
	for name, c := range map[string]struct {
		handler http.Handler
		want    string
	}{
		"a proxy": {fullDuplex(httputil.NewSingleHostReverseProxy(upstream)), ""},
		"a cache": {http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, lastWord) }), "the provider got 0 requests"},
		"a cut":   {http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, word) }), "not the provider's answer"},
	} {
		server := httptest.NewServer(c.handler)
		for _, streamed := range []bool{false, true} {
			s, err := load{Streamed: streamed, Clients: 2}.apply(t.Context(), provider, &proxy{url: server.URL}, time.Millisecond)
			if c.want == "" && (err != nil || s.perSecond == 0) || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("%s: got %+v and %v, want %q", name, s, err, c.want)
			}
		}
		server.Close()
	}
}

func TestTheDirectTimeIsTakenOffBeforeTheRatio(t *testing.T) {
	at := func(ms time.Duration, perSecond float64) sample {
		return sample{median: ms * time.Millisecond, perSecond: perSecond}
	}
	usual, disturbed := round{direct: at(1, 1000), belay: at(3, 300), liteLLM: at(31, 30)}, round{direct: at(1, 1000), belay: at(90, 11), liteLLM: at(31, 30)}
	var r report
	r.add(load{Clients: 1}, []round{usual, disturbed, usual})
	var text strings.Builder
	if r.print(&text); !strings.Contains(text.String(), "| LiteLLM | 30.00 | 30 | 0.00 | 15.00 | 10.00 |") {
		t.Errorf("the table is:\n%s", text.String())
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for _, args := range []string{"--rounds 0", "--slice 0s", "extra", "--dir /no/such/folder"} {
		if err := Main(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil {
			t.Errorf("gateway took %q", args)
		}
	}
}
