package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
)

// world is all that a program of the property tests runs in: a provider, a service, two gateways on
// one store, and a person who settles pauses. Nothing uses a socket, so it runs on synctest's clock.
type world struct {
	*testing.T
	program *program
	store   journal.Store
	// direct is set if the program has no gateway.
	direct bool
	// reusesIDs has the provider use the same call ids in every answer.
	reusesIDs bool
	rng       *rand.Rand

	mu sync.Mutex
	// faults is how many are still to come, and odds is one in how many chances each takes.
	faults, odds int
	outage       int
	gateways     [2]*process
	// story tells what has happened, for the report of a failure.
	story []string

	// These are the provider's: the requests that it got, how often it got each, and what each
	// signature was given for.
	requests []string
	samples  map[string]int
	signed   map[string]question
	// calls counts the calls that reached the service, and ledger the writes among them.
	calls, ledger map[string]int
	// claimed holds the wrapped tools that have made a claim.
	claimed sync.Map
	// saved holds the program's checkpoints, and answers the final answers that it has got.
	saved   map[string]checkpoint
	answers []string
}

// lockedSource lets goroutines share one generator.
type lockedSource struct {
	mu sync.Mutex
	rand.Source
}

func (s *lockedSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Source.Uint64()
}

func newWorld(t *testing.T, p *program, seed uint64) *world {
	w := &world{T: t, program: p, store: journal.NewMemory(), rng: rand.New(&lockedSource{Source: rand.NewPCG(seed, 1)}),
		samples: map[string]int{}, signed: map[string]question{}, calls: map[string]int{}, ledger: map[string]int{},
		saved: map[string]checkpoint{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s\n%s", text(p), strings.Join(w.story, "\n"))
		}
	})
	return w
}

func (w *world) tell(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.story = append(w.story, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

// strikes reports whether a fault happens here.
func (w *world) strikes(fault string) bool {
	w.mu.Lock()
	struck := w.faults > 0 && w.rng.IntN(w.odds) == 0
	if struck {
		w.faults--
	}
	w.mu.Unlock()
	if struck {
		w.tell("FAULT: %s", fault)
	}
	return struck
}

// receipt is the result of a write. A read gives another result each time.
func receipt(key string) string { return "(" + key + " paid)" }

// serve is the service behind the tools.
func (w *world) serve(call plannedCall) string {
	w.tell("the service gets %s %s", call.tool, call.key())
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls[call.key()]++; !call.writes() {
		return fmt.Sprintf("(%s look%d)", call.key(), w.calls[call.key()])
	}
	w.ledger[call.key()]++
	return receipt(call.key())
}

// inProcess is a transport that calls a handler. A handler that aborts breaks the connection.
type inProcess http.HandlerFunc

func (handler inProcess) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	recorder := httptest.NewRecorder()
	defer func() {
		cause := recover()
		if cause != nil && cause != any(http.ErrAbortHandler) {
			panic(cause)
		}
		if err = req.Context().Err(); err != nil {
			return
		}
		if cause != nil && recorder.Body.Len() == 0 {
			err = io.ErrUnexpectedEOF
			return
		}
		if resp = recorder.Result(); cause != nil {
			resp.Body = io.NopCloser(io.MultiReader(resp.Body, iotest.ErrReader(io.ErrUnexpectedEOF)))
		}
	}()
	if req.Context().Err() == nil {
		handler(recorder, req)
	}
	return nil, nil
}

// process is one life of a gateway. It may die at any append, just before or after the commit.
type process struct {
	journal.Store
	world   *world
	gateway *gateway.Gateway
	life    context.Context
	die     context.CancelFunc
}

var errDead = errors.New("the gateway is dead")

func (p *process) Append(ctx context.Context, batch journal.Batch) (err error) {
	if p.life.Err() != nil || p.world.strikes("a gateway dies before a commit") {
		p.die()
		return errDead
	}
	if err = p.Store.Append(ctx, batch); p.world.strikes("a gateway dies after a commit") {
		p.die()
		return errDead
	}
	return err
}

func (w *world) startGateway() *process {
	p := &process{Store: w.store, world: w}
	p.life, p.die = context.WithCancel(context.Background())
	config := gateway.Config{Declared: map[string]*belay.Tool{}, OpenAIBaseURL: "http://provider.test/v1", AnthropicBaseURL: "http://provider.test", GeminiBaseURL: "http://provider.test",
		Agent: &belay.Agent{Name: "property", Retry: belay.Retry{Attempts: 3, Base: 10 * time.Millisecond, Cap: time.Second}},
		HTTPClient: &http.Client{Transport: inProcess(func(out http.ResponseWriter, r *http.Request) {
			if p.life.Err() != nil {
				panic(http.ErrAbortHandler)
			}
			w.provide(out, r)
		})}}
	home := w.program.Tools
	for name, effect := range map[string]belay.Effect{"charge": belay.Write, "mail": belay.Write, "look": belay.Read} {
		switch home {
		case declaredPlainTools:
			config.Declared[name] = &belay.Tool{Name: name, Effect: effect}
		case mcpTools, declaredMCPTools:
			tool := belay.NewTool(name, "", effect, func(_ context.Context, in toolInput) (string, error) {
				time.Sleep(toolTime)
				return w.serve(plannedCall{name, in}), nil
			})
			tool.Undeclared = home == mcpTools
			config.Agent.Tools = append(config.Agent.Tools, tool)
		}
	}
	if home.declared() { // A sub-agent's own calls are guarded, so it may be run again.
		config.Declared["delegate"] = &belay.Tool{Name: "delegate", Effect: belay.Read}
	}
	var err error
	if config.Runtime, err = belay.New(belay.Config{Store: p}); err == nil {
		p.gateway, err = gateway.New(config)
	}
	if err != nil {
		panic(err)
	}
	w.Cleanup(p.gateway.Shutdown)
	context.AfterFunc(p.life, p.gateway.Shutdown)
	return p
}

// route takes a request of the program to either gateway, which is started if it is not running.
func (w *world) route(out http.ResponseWriter, r *http.Request) {
	if w.direct {
		w.provide(out, r)
		return
	}
	if w.strikes("no gateway can be reached") {
		panic(http.ErrAbortHandler)
	}
	w.mu.Lock()
	i := w.rng.IntN(len(w.gateways))
	if w.gateways[i] == nil || w.gateways[i].life.Err() != nil {
		w.gateways[i] = w.startGateway()
	}
	p := w.gateways[i]
	w.mu.Unlock()

	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	defer context.AfterFunc(p.life, hangUp)()
	p.gateway.ServeHTTP(out, r.WithContext(ctx))
	if p.life.Err() != nil || w.strikes("a gateway's reply is lost") {
		out.(*httptest.ResponseRecorder).Body.Reset()
		panic(http.ErrAbortHandler)
	}
}

// settle has a person deal with all that the run waits for. They look an unknown write up in the
// ledger, and they approve whatever they are asked to, so an approval hides no repeat.
func (w *world) settle() {
	rt, err := belay.New(belay.Config{Store: w.store})
	if err != nil {
		w.Fatal(err)
	}
	run, err := rt.Show(w.Context(), "r1")
	if errors.Is(err, belay.ErrNotFound) {
		return
	} else if err != nil {
		w.Fatal(err)
	}
	for _, pending := range run.Pending {
		key := toolInput{gjson.Get(pending.Arguments, "job").Str, gjson.Get(pending.Arguments, "step").Str}.key()
		w.tell("a person settles step %s, %s %s, %s: %.30s", pending.Step, pending.Tool, key, pending.Kind, pending.Reason)
		switch {
		case pending.Kind == belay.PendingApproval:
			err = rt.Approve(w.Context(), "r1", pending.Step)
		case w.ledger[key] > 0:
			err = rt.ResolveDone(w.Context(), "r1", pending.Step, receipt(key))
		default:
			err = rt.ResolveNotRun(w.Context(), "r1", pending.Step, pending.Attempts)
		}
		if err != nil {
			w.Fatal(err)
		}
	}
}
