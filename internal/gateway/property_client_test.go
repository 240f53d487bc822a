package gateway_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// This file runs the programs of the property tests.

const (
	// patience is how long an impatient client waits for an answer, and toolTime how long a call takes.
	patience = 8 * time.Second
	toolTime = 7 * time.Millisecond
	// clerk is the role that calls tools. Reviewers only answer.
	clerk  = "clerk"
	runURL = "http://gateway.test/runs/r1"
)

var reviewers = []string{"lawyer", "seller", "editor"}

// life is one start of a program.
type life struct {
	*world
	number int
	ctx    context.Context
	kill   context.CancelFunc
}

// task is one agent's work on one prompt.
type task struct {
	// name is unique in the program, and the same in each start.
	name, role string
	job        job
	// prompt is the user's message, if that is not the job. The job is then in the system text.
	prompt string
	// earlier is the history before the prompt. With continues, it has the prompt already.
	earlier   []model.Message
	continues bool
	// stopsEarly ends the task once the calls of its plan's first turn have worked.
	stopsEarly bool
	// conversation is set if the history continues that of another task.
	conversation *string
}

// checkpoint is what a program keeps of a task: its messages from the prompt on.
type checkpoint struct {
	Messages []model.Message
	Done     bool
}

func message(role model.Role, text string) model.Message {
	return model.Message{Role: role, Parts: []model.Part{{Text: text}}}
}

// start runs the program once, from its beginning.
func (w *world) start(number int) error {
	l := &life{world: w, number: number}
	l.ctx, l.kill = context.WithCancel(w.Context())
	defer l.kill()
	if !w.program.Checkpoints {
		clear(w.saved)
	}
	w.tell("start %d", number)
	for _, part := range w.program.Parts {
		if err := l.runPart(part); err != nil {
			return err
		}
	}
	return nil
}

func (l *life) runPart(p part) error {
	var tasks []task
	for i, j := range p.Jobs {
		tasks = append(tasks, task{name: fmt.Sprint(j.Name, "#", i), role: clerk, job: j})
	}
	switch p.Shape {
	case workers, sampling:
		return l.atOnce(tasks)
	case panel, resultPanel:
		return l.runPanel(tasks[0], p.Shape == resultPanel)
	}
	var turns [][]model.Message
	conversation := rand.Text()
	for _, t := range tasks {
		switch last := max(0, len(turns)-1); p.Shape {
		case systemBatch:
			t.prompt = "Do what is due."
		case wholeChat, repetitiveChat:
			t.earlier, t.conversation = slices.Concat(turns...), &conversation
		case windowedChat:
			t.earlier = slices.Concat(turns[last:]...)
		case summarisedChat:
			t.earlier = slices.Concat([]model.Message{message(model.User, fmt.Sprintf("A summary of %d turns.", last)), message(model.Assistant, "Noted.")}, slices.Concat(turns[last:]...))
		}
		messages, err := l.runTask(t)
		if err != nil {
			return err
		}
		turns = append(turns, messages)
	}
	return nil
}

func (l *life) runPanel(t task, readsResult bool) error {
	if readsResult {
		t.stopsEarly = true
		messages, err := l.runTask(t)
		if err != nil {
			return err
		}
		t.stopsEarly, t.earlier, t.continues = false, messages, messages[len(messages)-1].Role == model.ToolResults
	}
	var tasks []task
	for _, role := range reviewers {
		t.name, t.role = t.job.Name+" "+role, role
		tasks = append(tasks, t)
	}
	return l.atOnce(tasks)
}

func (l *life) atOnce(tasks []task) error {
	errs := make([]error, len(tasks))
	var wg sync.WaitGroup
	for i, t := range tasks {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * 13 * time.Millisecond)
			_, errs[i] = l.runTask(t)
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func (l *life) save(t task, c checkpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.saved[t.name] = c
	}
}

// runTask runs an agent, with the program's retries, and returns its messages from the prompt on.
func (l *life) runTask(t task) ([]model.Message, error) {
	l.mu.Lock()
	saved, resumed := l.saved[t.name]
	l.mu.Unlock()
	if saved.Done {
		return saved.Messages, nil
	}
	var opening []model.Message
	if prompt := cmp.Or(t.prompt, t.job.String()); !t.continues {
		if l.program.Drifts {
			prompt = fmt.Sprintf("%d files have changed. %s", l.number, prompt)
		}
		opening = []model.Message{message(model.User, prompt)}
	}
	messages, style := opening, l.program.Retry
	stores := !t.continues && (style == retriesStored || style == retriesNoted)
	again := func() {
		if messages = slices.Clip(messages); style == retriesNoted {
			messages = append(messages, message(model.Assistant, "The run failed."))
		}
		messages = append(messages, messages[0])
	}
	if resumed {
		if messages = saved.Messages; stores {
			again()
		}
	}
	if t.conversation == nil {
		t.conversation = new(rand.Text())
	}
	for attempt := 0; ; attempt++ {
		var err error
		if messages, err = l.loop(t, messages); err == nil {
			l.save(t, checkpoint{messages, true})
			return messages, nil
		}
		l.tell("%s fails: %.60v", t.name, err)
		switch {
		case style == neverRetries || attempt == 2 || l.ctx.Err() != nil:
			return nil, err
		case !stores:
			messages, *t.conversation = opening, rand.Text()
		case failure.FromError(err).Status != http.StatusBadRequest:
			// Limit: if Belay has seen no failure, a prompt that follows its own results is the user's next request.
			return nil, err
		default:
			again()
		}
		time.Sleep(time.Second)
	}
}

// loop is an agent's loop. It returns the messages that it has come to, even with an error.
func (l *life) loop(t task, messages []model.Message) ([]model.Message, error) {
	system := fmt.Sprintf("You are the %s. It is 09:00:%02d.", t.role, l.number)
	if t.prompt != "" {
		system += " " + t.job.String()
	}
	for range 20 {
		if l.save(t, checkpoint{Messages: messages}); l.dies("between turns") {
			return messages, l.ctx.Err()
		}
		answer, err := l.askModel(*t.conversation, model.Request{Instructions: system, Messages: slices.Concat(t.earlier, messages),
			Tools: []model.Tool{{Name: "charge"}, {Name: "mail"}, {Name: "look"}, {Name: "delegate"}}})
		if err != nil {
			return messages, err
		}
		calls := model.Calls(answer.Parts)
		if l.tell("%s gets %q %v", t.name, model.Text(answer.Parts), calls); len(calls) == 0 {
			l.checkAnswer(t, model.Text(answer.Parts))
			return append(slices.Clip(messages), answer), nil
		}
		results, worked := model.Message{Role: model.ToolResults}, 0
		for _, call := range calls {
			result, err := l.runCall(t, call)
			if err != nil {
				return messages, err
			}
			if strings.HasPrefix(result, "(") {
				worked++
			}
			results.Parts = append(results.Parts, model.Part{Result: &model.Result{CallID: call.ID, Name: call.Name, Text: result}})
		}
		if messages = append(slices.Clip(messages), answer, results); t.stopsEarly && worked == len(t.job.turns()[0]) {
			return messages, nil
		}
	}
	l.Errorf("%s does not end", t.name)
	return messages, errors.New("too many turns")
}

// checkAnswer wants a final answer to be for this agent and its job.
func (l *life) checkAnswer(t task, answer string) {
	if !strings.HasPrefix(answer, signOff(t.role, t.job)) {
		l.Errorf("%s got another's answer: %s", t.name, answer)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answers = append(l.answers, answer)
}

func (l *life) dies(when string) bool {
	if l.ctx.Err() == nil && l.strikes("the program dies "+when) {
		l.kill()
	}
	return l.ctx.Err() != nil
}

// runCall makes a call. As frameworks do, it gives the model the error of a call that fails.
func (l *life) runCall(t task, asked model.Call) (result string, err error) {
	call := plannedCall{tool: asked.Name}
	if err := json.Unmarshal([]byte(asked.Arguments), &call.toolInput); err != nil || call.Job != t.job.Name {
		l.Errorf("%s got another's call: %v", t.name, asked)
	}
	if l.dies("before a call") {
		return "", l.ctx.Err()
	}
	switch home := l.program.Tools; {
	case call.tool == "delegate": // The sub-agent has the same prompt under other system text.
		sub := subJob(call.toolInput)
		if _, err := l.runTask(task{name: sub.Name, role: clerk, job: sub, prompt: t.job.String()}); err != nil {
			return "", err
		}
		result = "(" + call.key() + " delegated)"
	case l.direct || home == plainTools || home == declaredPlainTools:
		time.Sleep(toolTime)
		result = l.serve(call)
	case home == wrappedTools:
		result, err = l.runWrapped(call)
	default:
		var reply gjson.Result
		reply, err = l.postJSON("/mcp", obj{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": obj{"name": call.tool, "arguments": call.toolInput}})
		result = reply.Get("result.content.0.text").Str
	}
	if l.dies("after a call") {
		return "", l.ctx.Err()
	}
	if err != nil {
		result = "The tool failed: " + err.Error()
	}
	return result, nil
}

func (l *life) runWrapped(call plannedCall) (string, error) {
	request := obj{"tool": call.tool, "effect": map[bool]string{true: "write", false: "read"}[call.writes()], "arguments": call.toolInput, "nonce": rand.Text()}
	claim, err := l.postJSON("/claim", request)
	// Limit: until its first claim, Belay takes a wrapped tool for a plain one, and so an error for its
	// result. The model would then be refused the call for good. So a first claim is sent until it arrives.
	_, known := l.claimed.Load(call.tool)
	for ; !known && err != nil && !errors.Is(err, errRefused) && l.ctx.Err() == nil; claim, err = l.postJSON("/claim", request) {
		time.Sleep(time.Second)
	}
	if err == nil {
		l.claimed.Store(call.tool, true)
	}
	if err != nil || claim.Get("action").Str != "run" {
		return claim.Get("result").Str + claim.Get("message").Str, err
	}
	time.Sleep(toolTime)
	if l.dies("after a claim") {
		return "", l.ctx.Err()
	}
	result := l.serve(call)
	if !l.dies("before a report") && claim.Get("step").Str != "" {
		_, _ = l.postJSON("/report", obj{"step": claim.Get("step").Str, "attempt": claim.Get("attempt").Int(), "result": result})
	}
	return result, nil
}

var errRefused = errors.New("the gateway has refused the call")

func (l *life) postJSON(path string, body obj) (gjson.Result, error) {
	req, _ := http.NewRequestWithContext(l.ctx, http.MethodPost, runURL+path, strings.NewReader(text(body)))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	resp, err := inProcess(l.route).RoundTrip(req)
	if err != nil {
		return gjson.Result{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if resp.StatusCode == http.StatusBadRequest {
		return gjson.Result{}, errRefused
	} else if err != nil || resp.StatusCode != http.StatusOK {
		return gjson.Result{}, cmp.Or(err, fmt.Errorf("status %d", resp.StatusCode))
	}
	return gjson.Parse(string(data[max(0, slices.Index(data, '{')):])), nil // An MCP reply is an event.
}
