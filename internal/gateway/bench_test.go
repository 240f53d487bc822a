package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/store/sqlite"
)

// benchGateway returns the addresses of a provider, and of a gateway to it on SQLite.
func benchGateway(b testing.TB, provider http.HandlerFunc) (direct, through string) {
	upstream := httptest.NewServer(provider)
	store, err := sqlite.Open(b.Context(), filepath.Join(b.TempDir(), "belay.db"))
	if err != nil {
		b.Fatal(err)
	}
	rt, _ := belay.New(belay.Config{Store: store})
	g, err := gateway.New(gateway.Config{Runtime: rt, Agent: &belay.Agent{Name: "bench"}, OpenAIBaseURL: upstream.URL + "/v1", AnthropicBaseURL: upstream.URL, GeminiBaseURL: upstream.URL})
	if err != nil {
		b.Fatal(err)
	}
	front := httptest.NewServer(g)
	b.Cleanup(func() {
		g.Shutdown()
		front.Close()
		upstream.Close()
		store.Close()
	})
	return upstream.URL, front.URL
}

func tenKiB(stream bool) string {
	return text(obj{"model": "m", "stream": stream, "messages": []obj{{"role": "user", "content": strings.Repeat("ten bytes ", 1024)}}})
}

// BenchmarkOverhead reports the median time of a 10 KiB request through the gateway,
// less that of the same request sent directly in between. Each starts a run, and its
// answer is committed before it is served.
func BenchmarkOverhead(b *testing.B) {
	answer, _, _ := writeChat(0, done)
	direct, through := benchGateway(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, answer)
	})
	body := tenKiB(false)
	timed := func(base string) time.Duration {
		time.Sleep(2 * time.Millisecond) // What follows an answer is not on the next one's clock.
		began := time.Now()
		resp, err := http.Post(base+"/v1/chat/completions", "application/json", strings.NewReader(body))
		if err != nil || resp.StatusCode != http.StatusOK {
			b.Fatal(resp, err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		return time.Since(began)
	}
	var plain, relayed []time.Duration
	for n := 0; b.Loop(); n++ {
		plain, relayed = append(plain, timed(direct)), append(relayed, timed(fmt.Sprint(through, "/runs/", n)))
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(median(relayed)-median(plain), "ms-added")
	b.ReportMetric(median(relayed)/median(plain), "through/direct")
}

// BenchmarkOpenStreams reports all the memory that the process has taken from the
// system while it holds 1,000 streams, their clients and their provider included.
func BenchmarkOpenStreams(b *testing.B) {
	_, head, _ := writeChat(0, done)
	_, through := benchGateway(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, head)
		http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	body := tenKiB(true)
	for round := 0; b.Loop(); round++ {
		var open sync.WaitGroup
		for n := range 1000 {
			open.Go(func() {
				resp, err := http.Post(fmt.Sprint(through, "/runs/", round, "-", n, "/v1/chat/completions"), "application/json", strings.NewReader(body))
				if err != nil {
					b.Error(err)
					return
				}
				b.Cleanup(func() { resp.Body.Close() })
				if line, _ := bufio.NewReader(resp.Body).ReadString('\n'); !strings.HasPrefix(line, "data:") {
					b.Errorf("the stream began with %q", line)
				}
			})
		}
		open.Wait()
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/(1<<20), "MiB")
}
