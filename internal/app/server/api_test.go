package server

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/store/sqlite"
)

// rig is an API on SQLite, whose scripted agent charges once and says "done".
type rig struct {
	*testing.T
	api     *API
	url     string
	file    string
	agent   *belay.Agent
	tool    *belay.Tool
	charges atomic.Int32
	// pay, if set, is what a charge does.
	pay func() error
}

func newRig(t *testing.T, prepare func(*rig, *APIConfig)) *rig {
	t.Parallel()
	r := &rig{T: t, file: filepath.Join(t.TempDir(), "belay.db")}
	r.tool = belay.NewTool("charge", "Charge.", belay.Write, func(context.Context, struct{}) (string, error) {
		if r.charges.Add(1); r.pay != nil {
			return "rcpt-1", r.pay()
		}
		return "rcpt-1", nil
	})
	r.agent = &belay.Agent{Name: "billing", Tools: []*belay.Tool{r.tool},
		Models: []model.Model{belaytest.Turns(belaytest.Call("charge", "{}"), belaytest.Say("done"))}}
	config := APIConfig{Agent: r.agent}
	if config.Runtime, config.Store = r.open(); prepare != nil {
		prepare(r, &config)
	}
	r.api = NewAPI(config)
	listener := httptest.NewServer(r.api)
	t.Cleanup(func() { r.api.Close(); listener.Close() })
	r.url = listener.URL + "/api/runs"
	return r
}

// open returns a runtime on the rig's file, as another process would have it.
func (r *rig) open() (*belay.Runtime, journal.Store) {
	store, err := sqlite.Open(r.Context(), r.file)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = store.Close() })
	runtime, err := belay.New(belay.Config{Store: store})
	if err != nil {
		r.Fatal(err)
	}
	return runtime, store
}

// send returns a reply's status and body.
func (r *rig) send(method, path, kind, body string) string {
	request, _ := http.NewRequestWithContext(r.Context(), method, r.url+path, strings.NewReader(body))
	request.Header.Set("Content-Type", kind)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if !json.Valid(text) {
		r.Errorf("%s %s: the reply is not JSON: %s", method, path, text)
	}
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func (r *rig) get(path string) string { return r.send(http.MethodGet, path, "", "") }

func (r *rig) post(path, body string) string {
	return r.send(http.MethodPost, path, "application/json; charset=utf-8", body)
}

func (r *rig) start(id string) string { return r.post("", `{"prompt": "Charge.", "run_id": "`+id+`"}`) }

// follow opens a run's events. The function reads them until a line has the text,
// or with none to their end.
func (r *rig) follow(id string) (until func(text string) string) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, r.url+"/"+id+"/events", nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { cancel(); _ = response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	return func(text string) (read string) {
		r.Helper()
		for lines.Scan() {
			if read += lines.Text() + "\n"; text != "" && strings.Contains(lines.Text(), text) {
				return read
			}
		}
		if text != "" || lines.Err() != nil {
			r.Fatalf("%q never came (%v) in:\n%s", text, lines.Err(), read)
		}
		return read
	}
}

func (r *rig) wantCharges(want int32) {
	r.Helper()
	if got := r.charges.Load(); got != want {
		r.Errorf("got %d charges, want %d", got, want)
	}
}

// hold makes each charge announce itself, and wait to be released.
func (r *rig) hold() (arrived, release chan struct{}) {
	arrived, release = make(chan struct{}, 100), make(chan struct{})
	r.pay = func() error { arrived <- struct{}{}; <-release; return nil }
	return arrived, release
}

func TestStartingARunManyTimesChargesOnce(t *testing.T) {
	r := newRig(t, nil)
	var starts sync.WaitGroup
	for range 8 {
		starts.Go(func() {
			if reply := r.start("a/b c"); !strings.HasPrefix(reply, "20") {
				t.Error(reply)
			}
		})
	}
	starts.Wait()
	const id = "a%2Fb%20c"
	r.follow(id)("")
	wantParts(t, r.follow(id)(""), "event: step", `"step":"1.0"`, "rcpt-1", "event: mark", "event: run", "event: end", `"output":"done"`)
	wantParts(t, r.start("a/b c"), "200", `"succeeded"`)
	wantParts(t, r.get("/"+id), "200", `"prompt":"Charge."`, "rcpt-1")
	wantParts(t, r.post("", `{"prompt": "Other.", "run_id": "a/b c"}`), "409", "another prompt")
	wantParts(t, r.post("/"+id+"/cancel", ""), "409", "already succeeded")
	r.wantCharges(1)
	wantParts(t, r.post("", `{"prompt": "Charge.", "run_id": null}`), "202", `"run_id":"run-`)
}

func TestASettledPauseContinuesByItself(t *testing.T) {
	r := newRig(t, func(r *rig, _ *APIConfig) {
		r.tool.NeedsApproval = belay.Always
		r.pay = func() error { return errors.New("the reply was lost") }
	})
	r.start("r")
	until := r.follow("r")
	until("awaits approval")
	wantParts(t, r.post("/r/resolve", `{"step": "1.0", "not_run": true}`), "409", "approve or deny")
	wantParts(t, r.post("/r/approve", `{"step": "1.0"}`), "200")
	until("may or may not have run")
	wantParts(t, r.post("/r/resolve", `{"step": "1.0", "done": {"id":12345678901234567890}}`), "200")
	wantParts(t, until(""), "12345678901234567890", "event: end", `"succeeded"`)

	for _, c := range [][4]string{
		{"d", "deny", `{"step": "1.0", "reason": "too much"}`, "too much"},
		{"c", "cancel", "{}", `"status":"cancelled"`},
	} {
		r.start(c[0])
		until = r.follow(c[0])
		until("awaits approval")
		wantParts(t, r.post("/"+c[0]+"/"+c[1], c[2]), "200")
		wantParts(t, until(""), c[3], "event: end")
	}
	r.wantCharges(1)
}

func TestAWaitIsSleptThroughButAFailedRunIsLeft(t *testing.T) {
	script := belaytest.Script(belaytest.Failure(failure.Permanent), belaytest.RateLimit(300*time.Millisecond), belaytest.Say("done"))
	r := newRig(t, func(r *rig, _ *APIConfig) {
		r.agent.Models, r.agent.Retry.MaxWait = []model.Model{script}, belay.None
	})
	r.start("failed")
	wantParts(t, r.follow("failed")(""), "event: end", `"failed"`)
	r.start("waits")
	wantParts(t, r.follow("waits")(""), `"kind":"paused"`, "event: end", `"succeeded"`)
	wantParts(t, r.get("/failed"), `"status":"failed"`, `"try":1`)

	wantParts(t, r.post("", `{"run_id": "failed"}`), "202")
	wantParts(t, r.follow("failed")(""), "event: end", `"succeeded"`, `"try":2`)
}

func TestRunsOfOthersAreWatchedButNotTouched(t *testing.T) {
	var arrived, release chan struct{}
	ended := make(chan error)
	r := newRig(t, func(r *rig, config *APIConfig) {
		config.Concurrency = 1
		arrived, release = r.hold()
		other, _ := r.open()
		stranger := *r.agent
		stranger.Name = "stranger"
		if _, err := other.Submit(t.Context(), &stranger, belay.Input{RunID: "strange", Prompt: "Charge."}); err != nil {
			t.Fatal(err)
		}
		go func() {
			_, err := other.Run(t.Context(), r.agent, belay.Input{RunID: "owned", Prompt: "Charge."})
			ended <- err
		}()
		<-arrived
	})
	until := r.follow("owned")
	wantParts(t, until("event: run"), `"tool":"charge"`, `"status":"open"`)
	// The one slot is not spent on waiting for the owner.
	r.start("own")
	<-arrived
	close(release)
	wantParts(t, until(""), "rcpt-1", "event: end")
	if err := <-ended; err != nil {
		t.Error(err)
	}
	r.follow("own")("")
	wantParts(t, r.get("/strange"), `"steps":[]`)
	r.wantCharges(2)
}

func TestRunsPastTheLimitWaitInTheStore(t *testing.T) {
	var arrived, release chan struct{}
	r := newRig(t, func(r *rig, config *APIConfig) {
		config.Concurrency = 2
		arrived, release = r.hold()
	})
	for i := range 5 {
		wantParts(t, r.post("", fmt.Sprintf(`{"prompt": "Charge.", "run_id": "r%d", "session": "s%[1]d"}`, i)), "202")
	}
	<-arrived
	<-arrived
	wantParts(t, r.post("", `{"prompt": "Again.", "session": "s4"}`), "409", "blocked by run")
	until, closed := r.follow("r4"), make(chan struct{})
	go func() { r.api.Close(); close(closed) }()
	wantParts(t, until(""), "event: error", "shutting down")
	wantParts(t, r.start("late"), "503")
	close(release)
	<-closed
	r.wantCharges(2)
	wantParts(t, r.get("/r0"), "rcpt-1")

	next := NewAPI(r.api.APIConfig)
	defer next.Close()
	listener := httptest.NewServer(next)
	defer listener.Close()
	r.url = listener.URL + "/api/runs"
	for i := range 5 {
		wantParts(t, r.follow(fmt.Sprint("r", i))(""), "event: end", `"succeeded"`)
	}
	r.wantCharges(5)
}

func TestListingIsPagedAndFiltered(t *testing.T) {
	r := newRig(t, func(r *rig, config *APIConfig) {
		for i := range 5 {
			if _, err := config.Runtime.Submit(t.Context(), r.agent, belay.Input{RunID: fmt.Sprint(i), Prompt: "Charge."}); err != nil {
				t.Fatal(err)
			}
		}
		config.Agent = &belay.Agent{Name: "billing"}
	})
	wantParts(t, r.start("new"), "409", "no models")
	r.post("/3/cancel", "")
	for query, want := range map[string]string{
		"": "43210|", "limit=2": "43|21|0|", "limit=2&status=running": "42|10|", "status=cancelled&agent=billing": "3|", "agent=other": "|",
	} {
		var got string
		for p := (page{}); got == "" || p.Next != ""; got += "|" {
			reply := r.get("?" + query + "&cursor=" + p.Next)
			p = page{}
			if err := json.Unmarshal([]byte(strings.TrimPrefix(reply, "200")), &p); err != nil || p.Runs == nil {
				t.Fatal(reply)
			}
			for _, run := range p.Runs {
				got += run.RunID
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
}

func TestBadRequestsAreRefusedAndStartNothing(t *testing.T) {
	r := newRig(t, nil)
	for _, c := range [][4]string{
		{"", `{"prompt": "a", "runid": "r"}`, "400", "prompt, run_id, scope, session"},
		{"", `{"Prompt": "a"}`, "400", "unknown key"},
		{"", `{"prompt": "a", "prompt": "b"}`, "400", "twice"},
		{"", `{"prompt": "a"} {}`, "400", "not JSON"},
		{"", `["a"]`, "400", "object"},
		{"", `{"prompt": "a", "run_id": 17}`, "400", "must be a string"},
		{"", "{\"prompt\": \"\xff\"}", "400", "UTF-8"},
		{"", `{"prompt": " "}`, "400", "give a prompt"},
		{"", `{"prompt": "a", "run_id": ""}`, "400", "run_id"},
		{"", `{"prompt": "a", "session": "\u0000"}`, "400", "session"},
		{"", `{"run_id": "absent"}`, "404", "no run"},
		{"", `{"prompt": "` + strings.Repeat("a", engine.MaxPrompt+1) + `"}`, "413", "4 MiB"},
		{"/r/approve", `{}`, "400", "step"},
		{"/r/approve", `{"step": "1.0"}`, "404", "no run"},
		{"/r/resolve", `{"step": "1.0", "done": null}`, "400", "either"},
		{"/r/resolve", `{"step": "1.0", "done": "", "not_run": true}`, "400", "either"},
		{"/r/cancel", `{"step": "1.0"}`, "400", "takes undo"},
		{"/r", `{}`, "405", "GET"},
	} {
		wantParts(t, r.post(c[0], c[1]), c[2], c[3])
	}
	for path, status := range map[string]string{
		"/r": "404", "/r/events": "404", "/r/other": "404", "/r/cancel": "405", "/%00": "400", "/" + strings.Repeat("r", refuse.MaxID+1): "400",
		"?status=done": "400", "?limit=0": "400", "?limit=501": "400", "?cursor=x": "400", "?page=2": "400", "?limit=1&limit=2": "400", "?agent=%ff": "400",
	} {
		wantParts(t, r.get(path), status, "message")
	}
	wantParts(t, r.send(http.MethodPost, "", "text/plain", `{"prompt": "a"}`), "415")

	unsized := httptest.NewRequest(http.MethodPost, "/api/runs", io.MultiReader(strings.NewReader(strings.Repeat(" ", maxBody+1))))
	unsized.Header.Set("Content-Type", "application/json")
	reply := httptest.NewRecorder()
	r.api.ServeHTTP(reply, unsized)
	wantParts(t, fmt.Sprint(reply.Code, reply.Body), "413", "8 MiB")
	wantParts(t, r.get(""), `{"runs":[]}`)
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"text": "a", "value": [1e999, {}]}`))
	f.Add([]byte(`{"text": 1, "text": null}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var got string
		var want struct{ Text string }
		if (fields{"text": &got, "value": new(json.RawMessage)}).decode(body) != nil || strings.TrimSpace(string(body)) == "" {
			return
		}
		if err := json.Unmarshal(body, &want); err != nil || want.Text != got {
			t.Errorf("got %q, but encoding/json has %q and %v", got, want.Text, err)
		}
	})
}
