// Package belaytest scripts models, tool faults and crashes, and replays recorded runs, for testing agents.
// Nothing in it leaves a goroutine behind or reads a real clock, so waits take no time
// inside testing/synctest.
package belaytest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// Reply is what a scripted model does with one request: it streams Text, and then
// hangs, fails with Err, or ends its answer.
type Reply struct {
	Text   string
	Calls  []model.Call
	Finish model.Finish
	// Hang keeps the stream silent until the request is abandoned.
	Hang bool
	Err  error
}

// Say is a final answer.
func Say(text string) Reply { return Reply{Text: text} }

// Call is an answer with one call. Arguments that are a string are sent as they
// are, valid or not; any others as JSON.
func Call(tool string, arguments any) Reply { return Reply{}.And(tool, arguments) }

// And adds a call to the answer. It panics if JSON cannot hold the arguments.
func (r Reply) And(tool string, arguments any) Reply {
	text, ok := arguments.(string)
	if !ok {
		encoded, err := json.Marshal(arguments)
		if err != nil {
			panic("belaytest: " + err.Error())
		}
		text = string(encoded)
	}
	r.Calls = append(slices.Clip(r.Calls), model.Call{Name: tool, Arguments: text})
	return r
}

// Failure is a request that fails with this class.
func Failure(class failure.Class) Reply {
	return Reply{Err: &failure.Error{Class: class, Rule: "scripted", Message: fmt.Sprintf("scripted %s failure", class)}}
}

// RateLimit is a request that is refused with a stated wait.
func RateLimit(wait time.Duration) Reply { return Reply{Err: rateLimited(wait)} }

func rateLimited(wait time.Duration) error {
	return &failure.Error{Class: failure.RateLimited, Rule: "scripted", Message: "scripted rate limit", NotRun: true, RetryAfter: wait}
}

// Model is a scripted [model.Model]. Each answer uses 10 input and 5 output
// tokens. It is safe for concurrent use.
type Model struct {
	Limits model.Limits
	// Price, if set, gives the scripted answers a cost.
	Price *model.Price

	name     string
	script   func(n int, req *model.Request) Reply
	mu       sync.Mutex
	requests []*model.Request
}

// Script returns a model that gives the replies in order, one for each request.
// The last one repeats.
func Script(replies ...Reply) *Model {
	return &Model{script: func(n int, _ *model.Request) Reply { return nth(replies, n) }}
}

// Turns returns a model that picks its reply by how many answers the history
// holds. Unlike [Script], it answers a repeated request the same way, and can
// serve many runs.
func Turns(replies ...Reply) *Model {
	return ScriptFunc(func(req *model.Request) Reply {
		answers := 0
		for _, message := range req.Messages {
			if message.Role == model.Assistant {
				answers++
			}
		}
		return nth(replies, answers)
	})
}

// ScriptFunc returns a model that replies as fn says.
func ScriptFunc(fn func(*model.Request) Reply) *Model {
	return &Model{script: func(_ int, req *model.Request) Reply { return fn(req) }}
}

func nth(replies []Reply, n int) Reply {
	if len(replies) == 0 {
		return Failure(failure.Permanent)
	}
	return replies[min(n, len(replies)-1)]
}

// Named sets the model's name, and returns the model.
func (m *Model) Named(name string) *Model {
	m.name = name
	return m
}

// Requests returns all that the model has been sent.
func (m *Model) Requests() []*model.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.requests)
}

// Info implements [model.Model].
func (m *Model) Info() model.Info {
	return model.Info{ID: cmp.Or(m.name, "scripted"), Limits: m.Limits, Price: m.Price}
}

// Stream implements [model.Model]. Text comes word by word.
func (m *Model) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		m.mu.Lock()
		n := len(m.requests)
		m.requests = append(m.requests, req)
		m.mu.Unlock()

		reply := m.script(n, req)
		for word := range strings.SplitAfterSeq(reply.Text, " ") {
			if !yield(model.Chunk{Text: word}, nil) {
				return
			}
		}
		if reply.Hang {
			<-ctx.Done()
			reply.Err = ctx.Err()
		}
		if reply.Err != nil {
			yield(model.Chunk{}, reply.Err)
			return
		}
		answer := &model.Answer{Parts: []model.Part{{Text: reply.Text}}, Finish: reply.Finish, Usage: model.Usage{InputTokens: 10, OutputTokens: 5}}
		for _, call := range reply.Calls {
			answer.Parts = append(answer.Parts, model.Part{Call: &call})
		}
		yield(model.Chunk{Answer: answer}, nil)
	}
}

// Transcript renders a request's history as text, one line for each part, for a
// script to decide by or a test to search.
func Transcript(req *model.Request) string {
	var text strings.Builder
	for _, message := range req.Messages {
		for _, part := range message.Parts {
			switch {
			case part.Call != nil:
				fmt.Fprintf(&text, "call: %s(%s)\n", part.Call.Name, part.Call.Arguments)
			case part.Result != nil:
				fmt.Fprintf(&text, "result: %s\n", part.Result.Text)
			case part.Text != "":
				fmt.Fprintf(&text, "%s: %s\n", message.Role, part.Text)
			}
		}
	}
	return text.String()
}
