package examples_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/journal"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func say(text string) string { return fmt.Sprintf(`{"content":%q}`, text) }

func call(tool, arguments string) string {
	return fmt.Sprintf(`{"tool_calls":[{"index":0,"id":"c","function":{"name":%q,"arguments":%q}}]}`, tool, arguments)
}

// scripted serves Chat Completions. It expects one request for each answer.
func scripted(t *testing.T, answers ...string) string {
	var requests atomic.Int32
	t.Cleanup(func() {
		if got := int(requests.Load()); got != len(answers) {
			t.Errorf("the model got %d requests, want %d", got, len(answers))
		}
	})
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		n := int(requests.Add(1))
		if n > len(answers) {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices":[{"delta":%s,"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n", answers[n-1])
	})
}

// example is a YAML agent on a store in memory.
type example struct {
	*belay.Runtime
	t     *testing.T
	agent *belay.Agent
}

// load reads an example, which sees no variables but these.
func load(t *testing.T, name string, variables map[string]string) example {
	t.Helper()
	file, err := config.Load(filepath.Join(name, "belay.yaml"), func(name string) (string, bool) {
		value, ok := variables[name]
		return value, ok
	})
	if err != nil {
		t.Fatal(err)
	}
	setup, err := file.Build()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(setup.Close)
	if len(setup.Remarks) > 0 {
		t.Errorf("%s: %q", name, setup.Remarks)
	}
	settings := file.Runtime()
	settings.Store = journal.NewMemory()
	rt, err := belay.New(settings)
	if err != nil {
		t.Fatal(err)
	}
	return example{rt, t, setup.Agent()}
}

func (e example) run(runID, prompt string, want belay.Status) *belay.Result {
	e.t.Helper()
	result, err := e.Run(e.t.Context(), e.agent, belay.Input{RunID: runID, Prompt: prompt})
	if result == nil || result.Status != want {
		e.t.Fatalf("got %+v, %v; want the status %s", result, err, want)
	}
	return result
}

func TestEveryExampleLoads(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("*/belay.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatal(errors.Join(errors.New("no examples found"), err))
	}
	local := scripted(t)
	for _, path := range paths {
		e := load(t, filepath.Dir(path), map[string]string{
			"BELAY_BASE_URL": local, "PAY_URL": local, "PAY_BACKUP_URL": local + "/backup", "PAY_TOKEN": token, "FILES_DIR": t.TempDir(),
		})
		if err := e.agent.Validate(); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

const (
	token   = "token-for-tests"
	payment = `{"invoice":"17","cents":4900}`
)

// payments is a service that lists the requests that it has acted on.
type payments struct {
	// down refuses charges at the first address, and deaf loses their replies.
	down, deaf bool

	mu     sync.Mutex
	served []string
}

func (p *payments) handle(w http.ResponseWriter, r *http.Request) {
	first := r.URL.Path == "/charges"
	if r.Header.Get("Authorization") != "Bearer "+token {
		http.Error(w, "who are you?", http.StatusUnauthorized)
		return
	}
	if first && p.down {
		w.Header().Set("Retry-After", "0")
		http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.served = append(p.served, r.Method+" "+r.URL.Path)
	if first && p.deaf {
		panic(http.ErrAbortHandler)
	}
	fmt.Fprint(w, `{"id":"receipt-1"}`)
}

func (p *payments) billing(t *testing.T, answers ...string) example {
	url := serve(t, p.handle)
	return load(t, "billing", map[string]string{"BELAY_BASE_URL": scripted(t, answers...), "PAY_URL": url, "PAY_BACKUP_URL": url + "/backup", "PAY_TOKEN": token})
}

func (p *payments) want(t *testing.T, served ...string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.served, served) {
		t.Errorf("the service acted on %q, want %q", p.served, served)
	}
}

func TestBillingFallsBackAndChargesOnceOverTwoRuns(t *testing.T) {
	t.Parallel()
	service := &payments{down: true}
	e := service.billing(t, call("charge", payment), say("Paid."), call("charge", payment), say("Paid already."))
	e.run("first", "Charge invoice 17.", belay.StatusSucceeded)
	e.run("second", "Charge invoice 17.", belay.StatusSucceeded)
	service.want(t, "POST /backup/charges")
}

func TestBillingChecksALostReply(t *testing.T) {
	t.Parallel()
	service := &payments{deaf: true}
	service.billing(t, call("charge", payment), say("Paid.")).run("lost", "Charge invoice 17.", belay.StatusSucceeded)
	service.want(t, "POST /charges", "GET /charges/17")
}

func TestBillingRefundsOnlyOnceApproved(t *testing.T) {
	t.Parallel()
	service := &payments{}
	e := service.billing(t, call("refund", payment), say("Refunded."))
	paused := e.run("refund", "Refund invoice 17.", belay.StatusPaused)
	service.want(t)
	if err := e.Approve(t.Context(), "refund", paused.Pending[0].Step); err != nil {
		t.Fatal(err)
	}
	e.run("refund", "", belay.StatusSucceeded)
	service.want(t, "POST /refunds")
}

func TestTheTeamAuditsHandsOverAndIsCorrected(t *testing.T) {
	t.Parallel()
	const answer = `{"reply":"We will review it.","needs_follow_up":true}`
	e := load(t, "team", map[string]string{"BELAY_BASE_URL": scripted(t,
		call("audit", `{"prompt":"49 + 12.50 = 71.50"}`),
		say("The total is 61.50."),
		call("transfer_to_refunds", `{}`),
		say("Not JSON."),
		say(`{"reply":"I guarantee a refund.","needs_follow_up":true}`),
		say(answer),
	)})
	if result := e.run("ticket", "Refund what I overpaid.", belay.StatusSucceeded); result.Output != answer || result.Corrections != 2 {
		t.Errorf("got %q after %d corrections", result.Output, result.Corrections)
	}
}

func TestTheTeamKeepsACardNumberFromTheModel(t *testing.T) {
	t.Parallel()
	e := load(t, "team", map[string]string{"BELAY_BASE_URL": scripted(t)})
	if result := e.run("ticket", "My card is 4242424242424242.", belay.StatusFailed); !strings.Contains(result.Reason, "card numbers") {
		t.Errorf("got %q", result.Reason)
	}
}
