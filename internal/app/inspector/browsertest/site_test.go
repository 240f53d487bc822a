package browsertest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/sqlite"
)

var program = sync.OnceValues(func() (string, error) {
	if name := os.Getenv("BELAY"); name != "" {
		return name, nil
	}
	dir, err := os.MkdirTemp("", "belay-browsertest-")
	if err != nil {
		return "", err
	}
	atExit = append(atExit, func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "belay.exe")
	if out, err := exec.Command("go", "build", "-C", "../../../..", "-o", path, "./cmd/belay").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

// process is a belay command that serves.
type process struct {
	url  string
	stop func()
	mu   sync.Mutex
	log  strings.Builder
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(b)
}

func (p *process) said(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Contains(p.log.String(), text)
}

func launch(t *testing.T, dir, token string, args ...string) *process {
	t.Helper()
	path, err := program()
	if err != nil {
		t.Fatal(err)
	}
	p, cmd := &process{}, exec.Command(path, append(args, "--json")...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, p, []string{"BELAY_TOKEN=" + token, "TMPDIR=" + dir}
	out, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	p.stop = sync.OnceFunc(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	t.Cleanup(p.stop)
	var announced struct{ URL string }
	if err := json.NewDecoder(out).Decode(&announced); err != nil {
		p.stop()
		t.Fatalf("%v: %s", err, &p.log)
	}
	p.url = announced.URL
	return p
}

// site is belay serve, with a scripted model that charges once and a payment service
// that counts.
type site struct {
	*testing.T
	*process
	dir, token string
	// policy is more YAML for the tool, and receipt is what it returns.
	policy, receipt string
	// more is more YAML for the agent, and price for its model.
	more, price string
	// store starts a store, and returns its address. The default is SQLite.
	store              func() string
	services, storeURL string
	// loseReplies is how many charges are booked but answered with a 502.
	loseReplies int32
	charges     atomic.Int32
	// modelLocked and serviceLocked make them answer 401.
	modelLocked, serviceLocked atomic.Bool
}

func newSite(t *testing.T, s *site) *site {
	t.Helper()
	needChromium(t)
	s.T, s.dir = t, t.TempDir()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", unless(&s.modelLocked, answer))
	mux.HandleFunc("POST /charges", unless(&s.serviceLocked, func(w http.ResponseWriter, _ *http.Request) {
		if s.charges.Add(1) <= s.loseReplies {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, cmp.Or(s.receipt, "rcpt-1"))
	}))
	services := httptest.NewServer(mux)
	t.Cleanup(services.Close)
	if s.services, s.storeURL = services.URL, "sqlite:belay.db"; s.store != nil {
		s.storeURL = strconv.Quote(s.store())
	}
	s.configure("belay.yaml", "billing", "\n"+s.more)
	s.serve("127.0.0.1:0")
	return s
}

// configure writes a configuration on the site's store. More is YAML that follows the tool.
func (s *site) configure(file, agent, more string) {
	s.Helper()
	config := fmt.Sprintf(`name: %s
store: %s
models: [{provider: openai, model: scripted, base_url: %[3]s/v1%[4]s}]
tools:
  charge:
    description: Charge an invoice.
    parameters: {type: object}
    routes: [{http: {url: %[3]s/charges}}]
    %[5]s
  %[6]s
`, agent, s.storeURL, s.services, s.price, s.policy, more)
	if err := os.WriteFile(filepath.Join(s.dir, file), []byte(config), 0o600); err != nil {
		s.Fatal(err)
	}
}

func (s *site) command(args ...string) *exec.Cmd {
	path, _ := program() // The site has been launched from it.
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"TMPDIR=" + s.dir}
	return cmd
}

// belay runs a command beside the server, and returns all that it has said.
func (s *site) belay(exit int, args ...string) string {
	s.Helper()
	cmd := s.command(args...)
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exit {
		s.Fatalf("belay %v: %v, want status %d:\n%s", args, err, exit, said)
	}
	return string(said)
}

func unless(locked *atomic.Bool, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if locked.Load() {
			http.Error(w, "the key has expired", http.StatusUnauthorized)
		} else {
			next(w, r)
		}
	}
}

func (s *site) serve(address string) {
	s.process = launch(s.T, s.dir, s.token, "serve", "--listen", address)
}

// arguments has a number that JavaScript would round.
const arguments = `{"invoice":"17","account":12345678901234567890123}`

// answer calls each tool on offer, and then repeats the last result.
func answer(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Role, Content string }
		Tools    []struct{ Function struct{ Name string } }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	type object = map[string]any
	var calls []object
	for i, tool := range request.Tools {
		calls = append(calls, object{"index": i, "id": fmt.Sprint("call_", i+1), "function": object{"name": tool.Function.Name, "arguments": arguments}})
	}
	choice := object{"finish_reason": "tool_calls", "delta": object{"tool_calls": calls}}
	if last := request.Messages[len(request.Messages)-1]; last.Role == "tool" {
		choice = object{"finish_reason": "stop", "delta": object{"content": "The tool said: " + last.Content}}
	}
	chunk, _ := json.Marshal(object{"choices": []object{choice}, "usage": object{"prompt_tokens": 100, "completion_tokens": 20}})
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", chunk)
}

// api calls the run API as a program would. With a body it posts.
func (s *site) api(path string, body map[string]string) string {
	s.Helper()
	method, sent := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		sent, _ = json.Marshal(body)
	}
	request, _ := http.NewRequestWithContext(s.Context(), method, s.url+"/api/"+path, strings.NewReader(string(sent)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Belay-Token": {s.token}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		s.Fatalf("%s: %d %s %v", path, response.StatusCode, text, err)
	}
	return string(text)
}

func (s *site) start(runID string) {
	s.api("runs", map[string]string{"run_id": runID, "prompt": "Charge invoice 17."})
}

func (s *site) wantCharges(want int32) {
	s.Helper()
	if got := s.charges.Load(); got != want {
		s.Errorf("the service booked %d charges, want %d", got, want)
	}
}

// seed adds the runs that work makes to the site's store. They are made in memory and
// copied in one commit each, which spares thousands of syncs.
func (s *site) seed(work func(context.Context, *belay.Runtime)) {
	s.Helper()
	ctx, memory := s.Context(), journal.NewMemory()
	must := func(err error) {
		s.Helper()
		if err != nil {
			s.Fatal(err)
		}
	}
	rt, err := belay.New(belay.Config{Store: memory})
	must(err)
	work(ctx, rt)

	store, err := sqlite.Open(ctx, filepath.Join(s.dir, "belay.db"))
	must(err)
	defer store.Close()
	heads, err := memory.List(ctx, journal.Query{Kind: "run"})
	must(err)
	for i := range heads {
		head := heads[len(heads)-1-i]
		batch := journal.Batch{Log: head.Log, ID: "seed", Summary: head.Summary}
		for record, err := range memory.Read(ctx, head.Log, 0) {
			must(err)
			batch.Records = append(batch.Records, record)
		}
		must(store.Append(ctx, batch))
	}
}

// age moves a run's events a year into the past, which spares a test the wait for its program's silence.
func (s *site) age(runID string) {
	s.Helper()
	ctx, year := s.Context(), time.Now().UTC().Year()
	store, err := sqlite.Open(ctx, filepath.Join(s.dir, "belay.db"))
	if err != nil {
		s.Fatal(err)
	}
	defer store.Close()
	var lease journal.Lease
	for err = journal.ErrHeld; errors.Is(err, journal.ErrHeld); time.Sleep(time.Millisecond) {
		lease, err = store.Acquire(ctx, journal.Log{Kind: "run", Name: runID})
	}
	head, headErr := store.Head(ctx, lease.Log)
	batch := journal.Batch{Log: lease.Log, ID: "aged", Summary: head.Summary}
	for record, readErr := range store.Read(ctx, lease.Log, 0) {
		err = errors.Join(err, readErr)
		batch.Records = append(batch.Records, bytes.ReplaceAll(record, fmt.Appendf(nil, `:"%d-`, year), fmt.Appendf(nil, `:"%d-`, year-1)))
	}
	if err = errors.Join(err, headErr, store.Delete(ctx, lease), store.Append(ctx, batch), store.Release(ctx, lease)); err != nil {
		s.Fatal(err)
	}
}
