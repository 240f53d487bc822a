//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// served is a belay serve process.
type served struct {
	*process
	url string
}

func (f *folder) serve(flags ...string) served {
	f.Helper()
	s := served{process: f.prepare(append([]string{"serve", "--listen", "127.0.0.1:0", "--json"}, flags...)...).start()}
	s.out.await(f.T, "\n")
	var announced struct{ URL string }
	if err := json.Unmarshal([]byte(s.out.String()), &announced); err != nil {
		f.Fatal(err)
	}
	s.url = announced.URL
	return s
}

// fetch returns a reply's status and body, or the error. With a body it posts.
func fetch(t *testing.T, url, body string, headers ...string) string {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	for _, header := range append(headers, "Content-Type: application/json", "Accept: application/json, text/event-stream") {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

const (
	startRun  = `{"run_id": "r", "prompt": "Charge it."}`
	askCharge = `{"model": "scripted", "stream": true, "messages": [{"role": "user", "content": "Charge it."}],
		"tools": [{"type": "function", "function": {"name": "charge", "parameters": {"type": "object"}}}]}`
	callCharge = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "charge", "arguments": {"invoice": "17"}}}`
)

func TestServeContinuesTheRunOfAServerThatWasKilled(t *testing.T) {
	t.Parallel()
	pay, model := newService(t), newModel(t, charge, done)
	asked, killed := make(chan struct{}), make(chan struct{})
	model.before = func(n int) {
		if n == 1 {
			close(asked)
			<-killed
		}
	}
	f := configured(t, model, pay.tool(""))
	first := f.serve()
	wantInOrder(t, fetch(t, first.url+"/api/runs", startRun), "202")
	<-asked
	second := f.serve()
	_ = first.Process.Kill()
	first.exits(-1)
	close(killed)
	wantInOrder(t, fetch(t, second.url+"/api/runs/r/events", ""), `"crashed"`, "event: end", `"output":"done"`)
	pay.wantCharges(t, 1)
}

func TestServePausesOnAWriteThatACrashCutShortAndGoesOnOnceItIsResolved(t *testing.T) {
	t.Parallel()
	pay, model := newSlowService(t), newModel(t, charge, done)
	f := configured(t, model, pay.tool(""))
	run := f.prepare("run", "--run-id", "r", "Charge it.").start()
	pay.awaitCharge(t)
	s := f.serve()
	_ = run.Process.Kill()
	s.err.await(t, "may or may not have run")
	f.belay(0, "resolve", "r", "1.0", "--done", "seen in the ledger")
	s.err.await(t, `"run succeeded" run_id=r`)
	wantInOrder(t, model.lastRequest(), "seen in the ledger")
	pay.wantCharges(t, 1)
}

func TestServeDrainsWritesUnlessSignalledTwice(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(t *testing.T, url string){
		"API": func(t *testing.T, url string) { fetch(t, url+"/api/runs", startRun) },
		"gateway": func(t *testing.T, url string) {
			fetch(t, url+"/runs/r/v1/chat/completions", askCharge)
			go fetch(t, url+"/runs/r/mcp", callCharge)
		},
	} {
		for _, twice := range []bool{false, true} {
			t.Run(fmt.Sprint(name, twice), func(t *testing.T) {
				t.Parallel()
				pay := newSlowService(t)
				f := configured(t, newModel(t, charge, done), pay.tool(""))
				s := f.serve()
				begin(t, s.url)
				pay.awaitCharge(t)
				_ = s.Process.Signal(syscall.SIGTERM)
				s.err.await(t, "Stopping")
				if twice {
					_ = s.Process.Signal(syscall.SIGTERM)
					wantInOrder(t, s.exits(130).err, "Stopped at once")
					return
				}
				close(pay.release)
				s.exits(0)
				wantInOrder(t, f.belay(0, "show", "r").out, "rcpt-1")
			})
		}
	}
}

func TestServeKeepsItsTokenFromProvidersAndTheJournal(t *testing.T) {
	t.Parallel()
	const token = "token-0123456789abcdef"
	headers := make(chan string, 2)
	f := newFolder(t)
	f.write("token", token+"\n")
	f.env = []string{"OPENAI_BASE_URL=" + listen(t, func(w http.ResponseWriter, r *http.Request) {
		headers <- fmt.Sprint(r.Header)
		reply{text: "It is " + token}.send(w, 0)
	})}
	s := f.serve("--token-file", "token", "--allow-host", "belay.example")
	chat := func(id string, headers ...string) string {
		return fetch(t, s.url+"/runs/"+id+"/v1/chat/completions", askCharge, headers...)
	}
	wantInOrder(t, fetch(t, s.url+"/healthz", ""), "200")
	wantInOrder(t, fetch(t, s.url+"/api/runs", ""), "401", `"message"`)
	wantInOrder(t, fetch(t, s.url+"/metrics", ""), "401", `"message"`)
	wantInOrder(t, fetch(t, s.url+"/metrics", "", "Belay-Token: "+token), "200", "# TYPE")
	wantInOrder(t, fetch(t, s.url+"/", ""), "401", "<title>Belay")
	wantInOrder(t, fetch(t, s.url+"/", "", "Belay-Token: "+token), "200", "<title>Belay")
	wantInOrder(t, chat("r", "Authorization: Bearer own-key"), "401", `"message"`)
	wantInOrder(t, chat("r", "Belay-Token: "+token, "Host: other.example"), "403")
	wantInOrder(t, chat("r", "Belay-Token: "+token, "Origin: http://other.example"), "403")

	wantInOrder(t, chat("r", "Belay-Token: "+token, "Authorization: Bearer own-key", "Host: belay.example"), "200")
	sent := <-headers
	wantInOrder(t, sent, "own-key")
	wantInOrder(t, chat("s", "Authorization: Bearer "+token), "200")
	wantAbsent(t, sent+<-headers, token)
	shown := f.belay(0, "show", "r", "--json").out
	wantInOrder(t, shown, "It is [masked]")
	wantAbsent(t, fmt.Sprint(shown, s.out, s.err), token)
}

func TestServeSaysWhatToUseAndWhatIsWrong(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.write("belay.yaml", "tools: {look: {effect: read}}")
	f.write("empty", "\n")
	p := f.prepare("serve", "--listen", "127.0.0.1:0").start()
	p.out.await(t, "belay.db")
	p.err.await(t, "tools.look: this declares a tool inside the client")
	wantInOrder(t, p.out, "OPENAI_BASE_URL", "/runs/RUN_ID/v1", "/runs/RUN_ID/mcp", "/api/runs", "/metrics", "inspector")

	taken := strings.TrimPrefix(listen(t, http.NotFound), "http://")
	wantInOrder(t, f.belay(1, "serve", "--listen", taken).err, "cannot listen on "+taken)
	for flags, want := range map[string]string{
		"--listen 8080": "HOST:PORT", "--token-file empty": "is empty", "--token-file absent": "cannot read",
		"--token-file=": "is empty", "--concurrency 0": "at least 1", "--allow-host *": "not a host",
	} {
		wantInOrder(t, f.belay(2, strings.Fields("serve --listen 127.0.0.1:0 "+flags)...).err, want)
	}
}

func TestDemoServesUntilInterruptedAndBooksWhatItIsTold(t *testing.T) {
	t.Parallel()
	p := demoFolder(t).prepare("demo", "--serve").start()
	p.out.await(t, "Ctrl-C")
	wantInOrder(t, p.out, "what was owed", "invoice-21", "1 charge for invoice 21")
	_, rest, _ := strings.Cut(p.out.String(), "open on ")
	url := strings.Fields(rest)[0]
	wantInOrder(t, fetch(t, url+"/api/inbox", ""), `"invoice-21"`, `"unknown"`)
	// The charge did run, so this answer makes a second.
	wantInOrder(t, fetch(t, url+"/api/runs/invoice-21/resolve", `{"step": "3.0", "not_run": true}`), "200")
	p.err.await(t, "2 charges for invoice 21")
	_ = p.Process.Signal(syscall.SIGINT)
	p.exits(0)
}
