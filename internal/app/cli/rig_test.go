package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// roleVariable makes the test binary act as another program.
const roleVariable = "BELAY_TEST_ROLE"

// patience bounds waits that end at once when all is well.
const patience = time.Minute

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "belay":
		os.Exit(Main(os.Args[1:], Env{os.Stdin, os.Stdout, os.Stderr, os.LookupEnv}))
	case "mcp":
		serveMCP()
	default:
		os.Exit(m.Run())
	}
}

// reply is one answer of a scripted model.
type reply struct {
	text, tool, arguments string
	// cut ends the stream without its end marker.
	cut bool
	// counted has the stream report 10 tokens of input and 5 of output.
	counted bool
	// status, if set, is sent instead, with retryAfter.
	status     int
	retryAfter string
}

var (
	charge = reply{tool: "charge", arguments: `{"invoice":"17"}`}
	done   = reply{text: "done"}
)

// scriptedModel speaks Chat Completions. Its last reply repeats.
type scriptedModel struct {
	url string
	// before, if set, runs before each reply, counted from 0.
	before   func(n int)
	mu       sync.Mutex
	requests []string
}

func newModel(t *testing.T, script ...reply) *scriptedModel {
	m := new(scriptedModel)
	m.url = listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"data":[{"id":"scripted"}]}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		m.mu.Lock()
		n := len(m.requests)
		m.requests = append(m.requests, string(body))
		before := m.before
		m.mu.Unlock()
		if before != nil {
			before(n)
		}
		script[min(n, len(script)-1)].send(w, n)
	})
	return m
}

func (r reply) send(w http.ResponseWriter, n int) {
	if r.status != 0 {
		w.Header().Set("Retry-After", r.retryAfter)
		http.Error(w, `{"error":{"message":"not now"}}`, r.status)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	text, _ := json.Marshal(r.text)
	fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%s}}]}`+"\n\n", text)
	if r.tool != "" {
		fmt.Fprintf(w, `data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c%d","function":{"name":%q,"arguments":%q}}]}}]}`+"\n\n", n, r.tool, r.arguments)
	}
	if r.counted {
		fmt.Fprint(w, `data: {"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":5}}`+"\n\n")
	}
	if !r.cut {
		fmt.Fprint(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}
}

func (m *scriptedModel) lastRequest() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests[len(m.requests)-1]
}

func listen(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// service counts the charges that reach it.
type service struct {
	url     string
	charges atomic.Int32
	// Each charge is announced on arrived, and answered once release is closed.
	arrived, release chan struct{}
}

func newSlowService(t *testing.T) *service {
	s := &service{arrived: make(chan struct{}, 10), release: make(chan struct{})}
	s.url = listen(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		s.charges.Add(1)
		s.arrived <- struct{}{}
		select {
		case <-s.release:
			fmt.Fprint(w, `{"receipt":"rcpt-1"}`)
		case <-r.Context().Done():
		}
	})
	return s
}

func newService(t *testing.T) *service {
	s := newSlowService(t)
	close(s.release)
	return s
}

// tool returns the configuration of a tool named charge, with further keys.
func (s *service) tool(policy string) string {
	return fmt.Sprintf("tools: {charge: {routes: [{http: {url: %q}}], %s}}\n", s.url, policy)
}

func (s *service) awaitCharge(t *testing.T) {
	t.Helper()
	select {
	case <-s.arrived:
	case <-time.After(patience):
		t.Fatal("no charge arrived")
	}
}

func (s *service) wantCharges(t *testing.T, want int32) {
	t.Helper()
	if got := s.charges.Load(); got != want {
		t.Errorf("the service got %d charges, want %d", got, want)
	}
}

// folder is a directory in which belay is run.
type folder struct {
	*testing.T
	dir string
	env []string
}

func newFolder(t *testing.T) *folder { return &folder{T: t, dir: t.TempDir()} }

// configured returns a folder whose belay.yaml names the model, and then says more.
func configured(t *testing.T, m *scriptedModel, more string) *folder {
	f := newFolder(t)
	f.write("belay.yaml", fmt.Sprintf("models: [{provider: openai, model: scripted, base_url: %q}]\nretry: {base: 1ms}\n%s", m.url, more))
	return f
}

func (f *folder) write(name, text string) {
	f.Helper()
	if err := createFile(filepath.Join(f.dir, name), []byte(text)); err != nil {
		f.Fatal(err)
	}
}

// transcript is output that can be waited for.
type transcript struct {
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{}
}

func newTranscript() *transcript { return &transcript{changed: make(chan struct{}, 1)} }

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	select {
	case tr.changed <- struct{}{}:
	default:
	}
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func (tr *transcript) await(t *testing.T, text string) {
	t.Helper()
	for timeout := time.After(patience); !strings.Contains(tr.String(), text); {
		select {
		case <-tr.changed:
		case <-timeout:
			t.Fatalf("%q never came in:\n%s", text, tr)
		}
	}
}

type process struct {
	*exec.Cmd
	t        *testing.T
	out, err *transcript
}

// prepare returns a belay process that has not started.
func (f *folder) prepare(args ...string) *process {
	self, err := os.Executable()
	if err != nil {
		f.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	f.Cleanup(cancel)
	p := &process{exec.CommandContext(ctx, self, args...), f.T, newTranscript(), newTranscript()}
	p.Dir, p.Stdout, p.Stderr = f.dir, p.out, p.err
	p.Env = append([]string{roleVariable + "=belay", "GORACE=atexit_sleep_ms=0", "PATH=" + os.Getenv("PATH"), "SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}, f.env...)
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { _ = p.Wait() })
	return p
}

// exits waits for the process, whose code is -1 if a signal ended it.
func (p *process) exits(code int) *process {
	p.t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != code || strings.Contains(p.err.String(), "goroutine ") {
		p.t.Fatalf("%q: got %v, want exit code %d\nstdout:\n%s\nstderr:\n%s", p.Args[1:], err, code, p.out, p.err)
	}
	return p
}

func (f *folder) belay(code int, args ...string) *process {
	f.Helper()
	return f.prepare(args...).start().exits(code)
}

func (f *folder) piped(stdin string, code int, args ...string) *process {
	f.Helper()
	p := f.prepare(args...)
	p.Stdin = strings.NewReader(stdin)
	return p.start().exits(code)
}

// wantInOrder checks that text holds the parts, one after another.
func wantInOrder(t *testing.T, text any, parts ...string) {
	t.Helper()
	rest := fmt.Sprint(text)
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of place in:\n%s", part, text)
		}
	}
}

func wantExactly(t *testing.T, text any, want string) {
	t.Helper()
	if got := fmt.Sprint(text); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantAbsent(t *testing.T, text any, part string) {
	t.Helper()
	if strings.Contains(fmt.Sprint(text), part) {
		t.Errorf("%q is in:\n%s", part, text)
	}
}
