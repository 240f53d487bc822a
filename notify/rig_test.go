package notify

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

const (
	hookURL = "https://hooks.example/services/T000/B000/sesame"
	secret  = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	grace   = 2 * time.Second
)

// delivery is one request, as a receiver reads it.
type delivery struct {
	header http.Header
	body   []byte
	at     time.Time
	Type   Event
	Data   group
}

func (d delivery) id() string { return d.header.Get("Webhook-Id") }

// receiver is a webhook, and an in-memory transport to it.
type receiver struct {
	mu     sync.Mutex
	answer http.HandlerFunc // nil accepts
	// tried has every request, and taken those that were accepted.
	tried, taken []delivery
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	d := delivery{header: req.Header, at: time.Now()}
	d.body, _ = io.ReadAll(req.Body)
	_ = json.Unmarshal(d.body, &d)
	r.mu.Lock()
	answer := r.answer
	if r.tried = append(r.tried, d); answer == nil {
		r.taken = append(r.taken, d)
	}
	r.mu.Unlock()
	if answer != nil {
		answer(w, req)
	}
}

func (r *receiver) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.ServeHTTP(w, req); req.Context().Err() != nil {
		return nil, req.Context().Err()
	}
	return w.Result(), nil
}

func (r *receiver) answerWith(answer http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *receiver) attempts() []delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tried
}

// got returns the accepted messages of an event, and the sum of their counts.
func (r *receiver) got(event Event) (messages []delivery, alerts int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range r.taken {
		if d.Type == event {
			messages, alerts = append(messages, d), alerts+d.Data.Count
		}
	}
	return messages, alerts
}

func status(code int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		http.Error(w, "cannot POST "+r.URL.String(), code)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// world is a store and a webhook, which processes share.
type world struct {
	*testing.T
	receiver
	store  journal.Store
	config Config
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, store: journal.NewMemory()}
	w.config = Config{URL: hookURL, Secret: secret, HTTPClient: &http.Client{Transport: &w.receiver}}
	return w
}

// inBubble runs a test on a fake clock.
func inBubble(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

func (w *world) want(event Event, messages, alerts int) []delivery {
	w.Helper()
	got, count := w.got(event)
	if len(got) != messages || count != alerts {
		w.Fatalf("the webhook got %d messages of %s with %d alerts, want %d with %d", len(got), event, count, messages, alerts)
	}
	return got
}

// process is a runtime of its own on the world's store.
type process struct {
	*belay.Runtime
	w        *world
	notifier *Notifier
	reports  chan error
}

// silent returns a process without alerts, as good as one killed before it sent any.
func (w *world) silent() *process {
	rt, err := belay.New(belay.Config{Store: w.store})
	if err != nil {
		w.Fatal(err)
	}
	return &process{Runtime: rt, w: w, reports: make(chan error, 100)}
}

func (w *world) start() *process {
	p, config := w.silent(), w.config
	config.OnError = func(err error) { p.reports <- err }
	var err error
	if p.notifier, err = Start(p.Runtime, config); err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _ = p.close() })
	return p
}

func (p *process) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	return p.notifier.Close(ctx)
}

func (p *process) run(agent *belay.Agent, runID string, want belay.Status) *process {
	p.w.Helper()
	if result, err := p.Run(p.w.Context(), agent, belay.Input{RunID: runID, Prompt: "Charge it."}); result == nil || result.Status != want {
		p.w.Fatalf("run %q: got %+v and %v, want it %s", runID, result, err, want)
	}
	return p
}

func (p *process) pause(runID string) *process { return p.run(asking(), runID, belay.StatusPaused) }
func (p *process) fail(runID string) *process  { return p.run(refused(), runID, belay.StatusFailed) }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// charging returns an agent that attempts its one tool, which returns err.
func charging(effect belay.Effect, err error) *belay.Agent {
	tool := belay.NewTool("charge", "", effect, func(context.Context, struct{ Card string }) (string, error) { return "paid", err })
	script := belaytest.Turns(belaytest.Call("charge", `{"Card":"4242-of-ada"}`), belaytest.Say("done"))
	return &belay.Agent{Name: "billing", Models: []model.Model{script}, Tools: []*belay.Tool{tool}}
}

var asking = sync.OnceValue(func() *belay.Agent {
	agent := charging(belay.Write, nil)
	agent.Tools[0].NeedsApproval = func(context.Context, json.RawMessage) bool { return true }
	return agent
})

func refused() *belay.Agent {
	return &belay.Agent{Name: "billing", Models: []model.Model{belaytest.Script(belaytest.Failure(failure.Refused))}}
}
