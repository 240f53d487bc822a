package test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing/synctest"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
)

// These end the names of the tools that run inside the program. It calls all others over MCP.
const (
	wrapped = "_wrapped"
	plain   = "_plain"
)

var errKilled = errors.New("the program was killed")

// startProgram is the crash test's door of the gateway. It starts a gateway and an agent behind
// it, which dies with it. Even seeds run them as belay exec does, and odd ones as belay serve.
// They speak Anthropic's format, in which a result can be marked as an error.
func (w *world) startProgram(p *process) (result *belay.Result, err error) {
	config := gateway.Config{Runtime: p.runtime, Agent: w.agent(), Declared: map[string]*belay.Tool{}}
	config.Agent.Models = []model.Model{w.provider("primary"), w.provider("fallback")}
	for _, place := range []string{wrapped, plain} {
		for _, tool := range w.policies() {
			tool.Name += place
			config.Declared[tool.Name] = tool
		}
	}
	timeline, _ := w.Show(w.Context(), w.in.RunID)
	undoing := timeline != nil && timeline.Undoing
	exec := w.seed%2 == 0 && !undoing
	if exec {
		config.Program = w.in.RunID
	}
	g, err := gateway.New(config)
	w.ok(err)
	defer g.Shutdown()
	if undoing {
		return g.Undo(w.Context(), w.in.RunID)
	}
	if exec {
		if result, err = g.Begin(w.Context(), false); result != nil || err != nil {
			return result, err
		}
	}

	w.allow("look"+plain, 1) // Belay never hears of a plain read whose program died.
	exit := 0
	if err := (&program{w, p, g, config}).run(); err != nil {
		exit = 1
	}
	synctest.Wait() // The gateway records a final answer after it has served it.
	if exec {
		result, _, err = g.End(w.Context(), exit, false)
		return result, err
	}
	if timeline, err = w.Show(w.Context(), w.in.RunID); err != nil {
		return nil, err
	}
	return &timeline.Result, nil
}

// postSignal sends a signal to a gateway in the process that is up.
func (w *world) postSignal(signal belay.Signal) error {
	agent := w.agent()
	agent.Models = []model.Model{w.provider("primary")}
	g, err := gateway.New(gateway.Config{Runtime: w.up.runtime, Agent: agent})
	w.ok(err)
	defer g.Shutdown()
	_, err = (&program{world: w, host: w.up, handler: g}).post("/signal", args{"name": signal.Name, "id": signal.ID, "value": signal.Value})
	if err != nil && strings.Contains(err.Error(), "no wait of it can take the signal") {
		return belay.ErrUsage
	}
	return err
}

// inProcess is a transport that needs no network, which testing/synctest could not see through.
type inProcess http.HandlerFunc

func (serve inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	recorder := httptest.NewRecorder()
	serve(recorder, req)
	return recorder.Result(), nil
}

// provider serves the world's model over HTTP, and notes what that is told of each call.
func (w *world) provider(name string) model.Model {
	serve := func(out http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		prompt, _, _ := strings.Cut(gjson.GetBytes(body, "messages.0.content").Str, "\n") // A note of Belay's may follow.
		turn, inputs := 0, map[string]args{}
		for _, message := range gjson.GetBytes(body, "messages").Array() {
			if message.Get("role").Str == "assistant" {
				turn++
			}
			for _, block := range message.Get("content").Array() {
				inputs[block.Get("id").Str] = parse(block.Get("input").Raw)
				if id := block.Get("tool_use_id").Str; id != "" {
					w.tell(inputs[id], block.Get("content").String())
				}
			}
		}
		reply := w.answer(name, prompt, turn)
		if fault := failure.FromError(reply.Err); fault != nil && fault.RetryAfter > 0 {
			out.Header().Set("Retry-After", fmt.Sprint(fault.RetryAfter.Seconds()))
			out.WriteHeader(http.StatusTooManyRequests)
			return
		} else if fault != nil {
			out.WriteHeader(http.StatusInternalServerError)
			return
		}
		content, stop := []args{{"type": "text", "text": cmp.Or(reply.Text, "On it.")}}, "end_turn"
		for i, call := range reply.Calls {
			stop = "tool_use"
			content = append(content, args{"type": "tool_use", "id": fmt.Sprint("toolu_", i), "name": call.Name, "input": json.RawMessage(call.Arguments)})
		}
		_ = json.NewEncoder(out).Encode(args{"type": "message", "role": "assistant", "content": content, "stop_reason": stop})
	}
	m, err := anthropic.New(model.Config{Model: name, BaseURL: "http://127.0.0.1", APIKey: "none", HTTPClient: &http.Client{Transport: inProcess(serve)}})
	w.ok(err)
	return m
}

// program is one start of an agent that keeps its own loop, and remembers nothing of other starts.
type program struct {
	*world
	host    *process
	handler http.Handler
	config  gateway.Config
}

// post returns the gateway's reply. A gateway that has crashed gives none.
func (p *program) post(path string, body args) (gjson.Result, error) {
	encoded, _ := json.Marshal(body)
	req, recorder := httptest.NewRequestWithContext(p.Context(), http.MethodPost, "/runs/"+p.in.RunID+path, bytes.NewReader(encoded)), httptest.NewRecorder()
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if !p.host.dead.Load() {
		p.handler.ServeHTTP(recorder, req)
	}
	reply := recorder.Body.String()
	switch {
	case p.host.dead.Load():
		return gjson.Result{}, errKilled
	case recorder.Code != http.StatusOK:
		return gjson.Result{}, errors.New(reply)
	}
	return gjson.Parse(reply[max(0, strings.Index(reply, "{")):]), nil // MCP replies with an event.
}

func (p *program) mcp(method string, params args) (gjson.Result, error) {
	reply, err := p.post("/mcp", args{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	return reply.Get("result"), err
}

func (p *program) run() error {
	listed, err := p.mcp("tools/list", args{})
	if err != nil {
		return err
	}
	var tools []args
	for _, name := range listed.Get("tools.#.name").Array() {
		tools = append(tools, args{"name": name.Str})
	}
	for name := range p.config.Declared {
		tools = append(tools, args{"name": name})
	}

	for messages := []args{{"role": "user", "content": p.in.Prompt}}; ; {
		answer, err := p.post("/v1/messages", args{"model": "any", "max_tokens": 99, "tools": tools, "messages": messages})
		calls := answer.Get(`content.#(type=="tool_use")#`).Array()
		if len(calls) == 0 {
			return err
		}
		var wg sync.WaitGroup
		results, errs := make([]args, len(calls)), make([]error, len(calls))
		for i, call := range calls {
			wg.Go(func() {
				var text string
				if text, errs[i] = p.call(call.Get("name").Str, parse(call.Get("input").Raw)); errs[i] != nil {
					text = errs[i].Error()
				}
				results[i] = args{"type": "tool_result", "tool_use_id": call.Get("id").Str, "content": text, "is_error": errs[i] != nil}
			})
		}
		if wg.Wait(); errors.Is(errors.Join(errs...), errKilled) {
			return errKilled
		}
		messages = append(messages, args{"role": "assistant", "content": json.RawMessage(answer.Get("content").Raw)}, args{"role": "user", "content": results})
	}
}

func (p *program) call(name string, in args) (string, error) {
	switch {
	case strings.HasSuffix(name, wrapped):
		return p.callWrapped(name, in)
	case strings.HasSuffix(name, plain):
		return p.callPlain(name, in)
	}
	result, err := p.mcp("tools/call", args{"name": name, "arguments": in})
	text := result.Get("content.0.text").Str
	if result.Get("isError").Bool() {
		return "", errors.New(text)
	}
	return text, err
}

// callPlain runs a tool that knows nothing of Belay. Half of its calls whose outcome is unknown
// take the program with them.
func (p *program) callPlain(name string, in args) (string, error) {
	result, err := p.work(name, "", in)
	switch {
	case err == nil:
		return result, nil
	case failure.FromError(err).NotRun:
		return "", errors.New("the card was declined")
	case p.dice("killed", in).IntN(2) == 0 && !strings.HasPrefix(name, "look"):
		return "", errKilled
	}
	return "", errors.New("the request timed out")
}

// callWrapped does what the packages under clients/ do.
func (p *program) callWrapped(name string, in args) (string, error) {
	for {
		claim, err := p.post("/claim", args{"tool": name, "effect": p.config.Declared[name].Effect, "arguments": in})
		if claim.Get("action").Str == "error" {
			err = errors.New(claim.Get("message").Str)
		}
		if claim.Get("action").Str != "run" {
			return claim.Get("result").Str, err
		}
		result, failed := p.work(name, claim.Get("key").Str, in)
		report := args{"step": claim.Get("step").Str, "attempt": claim.Get("attempt").Int(), "result": result}
		if fault := failure.FromError(failed); fault != nil {
			report["error"] = args{"message": fault.Error(), "kind": map[bool]string{true: "not_run", false: "unknown"}[fault.NotRun]}
		}
		if reply, err := p.post("/report", report); !reply.Get("again").Bool() {
			return result, cmp.Or(err, failed)
		}
	}
}
