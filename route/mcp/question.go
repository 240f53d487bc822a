package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

const elicitMethod = "elicitation/create"

// elicitation is a server's question: a form to fill in, or a page to visit.
type elicitation struct {
	Message string          `json:"message"`
	Schema  json.RawMessage `json:"requestedSchema,omitempty"`
	URL     string          `json:"url,omitempty"`
}

// id is the same only for the same question, so that a yes to $5 is never given for $500.
func (e elicitation) id() string {
	form, _ := schema.Parse(string(e.Schema))
	return schema.Digest(e.Message, e.URL, form)
}

func (e elicitation) question(at bookmark) *route.Question {
	at.Question = e.id()
	q := &route.Question{Text: cmp.Or(e.Message, "The server needs more input."), Schema: e.Schema, State: at.String()}
	switch {
	case e.URL != "":
		q.Text, q.Schema = q.Text+"\nIf you trust this address, open it, and answer once you are done there: "+e.URL, nil
	case !bytes.HasPrefix(e.Schema, []byte("{")):
		q.Schema = json.RawMessage(`{"type":"object"}`)
	}
	return q
}

// round is a result of the type input_required, with the responses to it so far.
type round struct {
	State    string `json:"requestState,omitempty"`
	Requests map[string]struct {
		Method string      `json:"method"`
		Params elicitation `json:"params"`
	} `json:"inputRequests,omitempty"`
	Responses map[string]json.RawMessage `json:"responses,omitempty"`
}

// bookmark is the state of a [route.Question], and says how the call goes on. Without a round,
// it is sent again from its start.
type bookmark struct {
	// Question is the id of what was asked. It is empty for a question of Belay's own.
	Question string `json:"question,omitempty"`
	// Round holds the request that was put to the person, under Key.
	Round *round `json:"round,omitempty"`
	Key   string `json:"key,omitempty"`
	// Alone is set if the server's questions do not say which call they belong to.
	Alone bool `json:"alone,omitempty"`
}

func (b bookmark) String() string {
	text, _ := json.Marshal(b)
	return string(text)
}

func bookmarkOf(answer route.Answer) (at bookmark) {
	_ = json.Unmarshal([]byte(answer.Question.State), &at) // Without one, the answer fits no question.
	return at
}

// accepted returns an answer as the result of an elicitation.
func accepted(answer route.Answer) json.RawMessage {
	text := strings.TrimSpace(answer.Text)
	if len(answer.Question.Schema) == 0 || !json.Valid([]byte(text)) {
		return json.RawMessage(`{"action":"accept"}`)
	}
	return json.RawMessage(`{"action":"accept","content":` + text + `}`)
}

// answers holds, by the id of their question, the answers that the server has not been given since
// the call last began. Each is given once: a server that asks again wants another.
type answers map[string][]json.RawMessage

func answersOf(given []route.Answer) answers {
	a := answers{}
	for _, answer := range given {
		id := bookmarkOf(answer).Question
		a[id] = append(a[id], accepted(answer))
	}
	return a
}

func (a answers) take(e elicitation) json.RawMessage {
	id := e.id()
	if len(a[id]) == 0 {
		return nil
	}
	answer := a[id][0]
	a[id] = a[id][1:]
	return answer
}

func (r *round) respond(key string, response json.RawMessage) {
	if r.Responses == nil {
		r.Responses = map[string]json.RawMessage{}
	}
	r.Responses[key] = response
}

// fill responds to the round's requests from unused, and returns the question for the first that it cannot.
func (r *round) fill(unused answers) *route.Question {
	for _, key := range slices.Sorted(maps.Keys(r.Requests)) {
		if r.Responses[key] != nil {
			continue
		}
		asked := r.Requests[key].Params
		answer := unused.take(asked)
		if answer == nil {
			return asked.question(bookmark{Round: r, Key: key})
		}
		r.respond(key, answer)
	}
	return nil
}

// onlyAsks reports whether all that the round needs is a person's answers, or nothing.
func (r *round) onlyAsks() bool {
	for _, request := range r.Requests {
		if request.Method != elicitMethod {
			return false
		}
	}
	return true
}

// interruption is a question that a server has sent in the middle of a call, as it does before the
// revision 2026-07-28. The server waits for the answer, which a paused run cannot give.
type interruption struct {
	elicitation
	// refusal is the error that the server got. No other question gets the same.
	refusal string
	// ambiguous is set if several calls were in flight, and any of them may have asked.
	ambiguous   bool
	onOwnStream bool
}

const (
	resendWarning = "The server asked this in the middle of a write, and the call had to be given up. An answer sends the call again " +
		"from its start, so whatever the server did before it asked is done twice. If that must not happen, deny the call.\nThe question is: "
	restartQuestion = "The server no longer accepts the state of this write, which it had paused for an answer. Should the call be sent " +
		"again from its start, with the same answers? Whatever the server did before it asked is then done twice. If that must not happen, deny the call."
	restartForm = `{"type":"object","properties":{"send_again":{"type":"boolean","const":true}},"required":["send_again"]}`
)
