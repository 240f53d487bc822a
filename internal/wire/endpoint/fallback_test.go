package endpoint_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/model"
)

// peer is a scripted provider that checks each history that it is sent.
type peer struct {
	provider
	server *server
	client model.Model
	// marks are the opaque words of its answers so far, in order.
	marks []string
}

var opaqueWord = regexp.MustCompile(`opaque[\w <>]+`)

func newPeer(t *testing.T, p provider) *peer {
	s := serve(t, respond(http.StatusOK, p.reply(t, ".sse")))
	return &peer{provider: p, server: s, client: p.at(t, s)}
}

// turn sends the history, and adds the answer and its results as a run does. It
// returns what the server got.
func (p *peer) turn(t *testing.T, req *model.Request) string {
	t.Helper()
	before, _ := json.Marshal(req)
	_, answer, err := ask(t, p.client, req)
	if err != nil {
		t.Fatal(err)
	}
	if after, _ := json.Marshal(req); string(after) != string(before) {
		t.Error("the request was changed")
	}
	body := p.server.only(t).body
	v := &validator{t: t, model: p.model}
	p.check(v, body)
	v.settled()
	if got := opaqueWord.FindAllString(body.Raw, -1); !slices.Equal(got, p.marks) {
		t.Errorf("%s was sent the opaque data %q, and made %q", p.name, got, p.marks)
	}
	p.marks = append(p.marks, opaqueWord.FindAllString(p.reply(t, ".json"), -1)...)
	req.Messages = append(req.Messages, answered(p.client.Info().ID, answer.Parts)...)
	return body.Raw
}

var picture = model.Media{Type: "image/png", Data: []byte("pixels")}

// answered returns an answer and a result for each of its two calls.
func answered(origin string, parts []model.Part) []model.Message {
	results := []*model.Result{{Text: "receipt-1", Media: []model.Media{picture}}, {IsError: true}}
	var replies []model.Part
	for _, part := range parts {
		if call := part.Call; call != nil {
			result := results[len(replies)]
			call.ID = cmp.Or(call.ID, fmt.Sprint("call_", len(replies)))
			result.CallID, result.Name = call.ID, call.Name
			replies = append(replies, model.Part{Result: result})
		}
	}
	return []model.Message{{Role: model.Assistant, Origin: origin, Parts: parts}, {Role: model.ToolResults, Parts: replies}}
}

// awkward is what else a run can hold, all of which some provider rejects as it
// stands.
func awkward() []model.Message {
	say := func(role model.Role, text string) model.Message {
		return model.Message{Role: role, Origin: "another", Parts: []model.Part{{Text: text}}}
	}
	return slices.Concat(
		[]model.Message{
			say(model.User, "A note after results."), say(model.Assistant, " \n"), say(model.User, ""),
			{Role: model.User, Parts: []model.Part{{Media: &picture}}}, {Role: model.Assistant},
			say(model.Assistant, "A diagnosis."),
		},
		answered("another", []model.Part{
			{Call: &model.Call{ID: strings.Repeat("long", 30), Name: "multi tool.use", Arguments: "{}"}},
			{Call: &model.Call{ID: "a|b", Arguments: "{}"}},
		}),
		[]model.Message{say(model.Assistant, "A paused answer.")},
	)
}

func TestFallbackBetweenAnyTwoProviders(t *testing.T) {
	t.Parallel()
	mistral, compatibleGemini := chat, chat
	mistral.name, mistral.model = "mistral", "mistral-large"
	compatibleGemini.name, compatibleGemini.model = "gemini-compatible", "gemini-3-pro"
	all := append([]provider{mistral, compatibleGemini}, providers...)
	for _, a := range all {
		for _, b := range all {
			t.Run(a.name+" to "+b.name, func(t *testing.T) {
				t.Parallel()
				first, second, req := newPeer(t, a), newPeer(t, b), prompt()
				first.turn(t, req)
				first.turn(t, req) // Its ids repeat.
				sent := second.turn(t, req)
				for _, fact := range []string{"Charging €5 now.", "9007199254740993", "receipt-1", "cGl4ZWxz"} {
					if n := strings.Count(sent, fact); n != 2 {
						t.Errorf("%q arrived %d times, want 2", fact, n)
					}
				}
				for _, p := range []*peer{second, first} {
					req.Messages = append(req.Messages, awkward()...)
					sent = p.turn(t, req)
				}
				for _, fact := range []string{"A note after results.", "A diagnosis.", "A paused answer."} {
					if n := strings.Count(sent, fact); n != 2 {
						t.Errorf("%q arrived %d times, want 2", fact, n)
					}
				}
			})
		}
	}
}
