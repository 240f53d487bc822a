package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// The callers, in the order of the columns of whoMay. A caller's token is its name, padded.
var callers = []access.Caller{
	{Name: "bot", Role: access.Agent}, {Name: "vic", Role: access.Viewer}, {Name: "ann", Role: access.Operator},
	{Name: "acme-bot", Role: access.Agent, Scope: "acme"}, {Name: "acme-vic", Role: access.Viewer, Scope: "acme"}, {Name: "acme-ann", Role: access.Operator, Scope: "acme"},
	{Name: "zenith-bot", Role: access.Agent, Scope: "zenith"}, {Name: "zenith-vic", Role: access.Viewer, Scope: "zenith"}, {Name: "zenith-ann", Role: access.Operator, Scope: "zenith"},
	{Name: "single"}, {Name: "nobody"},
}

// whoMay is written apart from the table of routes, so that a mistake must be made twice. Each request is about
// a run of the scope acme. The groups are tokens without a scope, of acme and of another scope, each for an agent,
// a viewer and an operator, and then the single token and none. Y is served, - forbidden, ? not found, ! unauthorized.
var whoMay = map[string]struct{ want, body string }{
	"GET /api/me":               {want: "YYY YYY YYY Y!"},
	"GET /api/server":           {want: "-YY -YY -YY Y!"},
	"GET /api/health":           {want: "-YY -YY -YY Y!"},
	"GET /api/stats":            {want: "-YY -YY -YY Y!"},
	"GET /api/inbox":            {want: "-YY -YY -YY Y!"},
	"GET /api/runs":             {want: "-YY -YY -YY Y!"},
	"GET /api/runs/{id}":        {want: "-YY -YY -?? Y!"},
	"GET /api/runs/{id}/events": {want: "-YY -YY -?? Y!"},
	"GET /api/runs/{id}/next":   {want: "-YY -YY -?? Y!"},
	"GET /metrics":              {want: "-YY --- --- Y!"},

	"POST /api/runs":                     {"--Y --Y --Y Y!", `{"prompt": "Hello."}`},
	"POST /api/release":                  {"--Y --Y --Y Y!", `{"tool": "charge", "values": {"invoice": "0"}}`},
	"POST /api/forget":                   {"--Y --Y --Y Y!", `{"session": "none"}`},
	"POST /api/runs/{id}/resolve":        {"--Y --Y --? Y!", `{"step": "1.0", "not_run": true}`},
	"POST /api/runs/{id}/approve":        {"--Y --Y --? Y!", `{"step": "1.0"}`},
	"POST /api/runs/{id}/deny":           {"--Y --Y --? Y!", `{"step": "1.0"}`},
	"POST /api/runs/{id}/answer":         {"--Y --Y --? Y!", `{"step": "1.0", "answer": "yes"}`},
	"POST /api/runs/{id}/retry":          {"--Y --Y --? Y!", `{}`},
	"POST /api/runs/{id}/cancel":         {"--Y --Y --? Y!", `{}`},
	"POST /api/runs/{id}/signal":         {"--Y --Y --? Y!", `{"name": "paid"}`},
	"POST /api/runs/{id}/signals/{name}": {"--Y --Y --? Y!", `{}`},
	"POST /api/runs/{id}/undo":           {"--Y --Y --? Y!", `{}`},
	"POST /api/runs/{id}/rewind":         {"--Y --Y --? Y!", `{"to": "1"}`},
}

// agentsMay has the gateway's routes, by the last fixed part of their paths, each with a body.
// An agent may use them all, so a route that decides on a call does not belong here.
var agentsMay = map[string]string{
	"claim": claimStep, "report": "{}", "start": "{}", "end": "{}", "undo": "{}", "ask-undo": "{}", "signal": `{"name": "paid"}`, "mcp": listTools,
	"completions": askModel, "responses": "{}", "messages": "{}",
	"v1": "{}", "v1beta": "{}", "v1beta1": "{}", "v1alpha": "{}", "models": "{}", "azure": "{}", "openai": "{}", "upload": "{}", "ws": "{}",
}

const (
	claimStep = `{"tool": "wire", "effect": "write", "arguments": {"invoice": "inv-17"}, "occurrence": 1, "process": "p", "policy": {"approve": true}}`
	listTools = `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`
	askModel  = `{"model": "m", "messages": [{"role": "user", "content": "Hello."}]}`
)

func tokenOf(name string) string { return name + "-0123456789abcdef" }

// site is all that belay serve serves, in memory. The scripted agent of its runs asks for a charge that needs
// approval. The API has another agent, and so leaves those runs as they are.
type site struct {
	*testing.T
	api     *API
	gate    *gateway.Gateway
	agent   *belay.Agent
	handler http.Handler
}

func newSite(t *testing.T) *site {
	t.Parallel()
	store := journal.NewMemory()
	runtime, err := belay.New(belay.Config{Store: store})
	if err != nil {
		t.Fatal(err)
	}
	charge := belay.NewTool("charge", "Charge.", belay.Write, func(context.Context, struct{ Note string }) (string, error) { return "rcpt", nil })
	charge.NeedsApproval = belay.Always
	s := &site{T: t, agent: &belay.Agent{Name: "billing", Tools: []*belay.Tool{charge},
		Models: []model.Model{belaytest.Turns(belaytest.Call("charge", `{"Note": "hush"}`), belaytest.Say("done"))}}}
	s.api = NewAPI(APIConfig{Runtime: runtime, Store: store, Agent: &belay.Agent{Name: "greeter", Models: []model.Model{belaytest.Turns(belaytest.Say("hi"))}}})
	t.Cleanup(s.api.Close)

	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/completions") {
			http.NotFound(w, r) // Unlike an answer in the wrong format, it is not tried again.
			return
		}
		fmt.Fprint(w, `{"choices": [{"message": {"role": "assistant", "content": "hi"}, "finish_reason": "stop"}]}`)
	}))
	t.Cleanup(provider.Close)
	azure, _ := url.Parse(provider.URL)
	s.gate, err = gateway.New(gateway.Config{Runtime: runtime, Agent: &belay.Agent{Name: "program"},
		OpenAIBaseURL: provider.URL, AnthropicBaseURL: provider.URL, GeminiBaseURL: provider.URL, AzureEndpoint: azure})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.gate.Shutdown)

	config := Config{Address: "127.0.0.1:1", Token: tokenOf("single"), Tokens: access.Tokens{}, Refuse: gateway.WriteError}
	for _, caller := range callers {
		if caller.Role != "" {
			config.Tokens.Add(tokenOf(caller.Name), caller)
		}
	}
	g, err := newGuard(config)
	if err != nil {
		t.Fatal(err)
	}
	s.handler = g.around(nil, s.api.Site(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), s.gate, gateway.WriteError))
	return s
}

// pause makes a run that waits for approval.
func (s *site) pause(in belay.Input) {
	in.Prompt = "Charge hush."
	if _, err := s.api.Runtime.Run(s.Context(), s.agent, in); !errors.As(err, new(*belay.PausedError)) {
		s.Fatal(err)
	}
}

// leaving is a client that leaves once a stream has sent what there is.
type leaving struct {
	*httptest.ResponseRecorder
	leave func()
}

func (l leaving) Flush() { l.leave() }

// as returns the status and the body of the reply to a caller's request.
func (s *site) as(name, request, body string, headers ...string) string {
	method, target, _ := strings.Cut(request, " ")
	ctx, leave := context.WithCancel(s.Context())
	defer leave()
	r, reply := httptest.NewRequestWithContext(ctx, method, "http://127.0.0.1:1"+target, strings.NewReader(body)), httptest.NewRecorder()
	r.Header = http.Header{"Authorization": {"Bearer " + tokenOf(name)}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	if strings.Contains(target, "/events") {
		s.handler.ServeHTTP(leaving{reply, leave}, r)
	} else {
		s.handler.ServeHTTP(reply, r)
	}
	return fmt.Sprint(reply.Code, " ", reply.Body)
}

func (s *site) head(runID string) journal.Head {
	head, _ := s.api.Store.Head(s.Context(), step.LogOf(runID))
	return head
}

// verdictOf returns a reply's letter, as in whoMay.
func verdictOf(reply string, runExists bool) rune {
	switch {
	case strings.HasPrefix(reply, "401"):
		return '!'
	case strings.HasPrefix(reply, "403"):
		return '-'
	case strings.HasPrefix(reply, "404") && runExists:
		return '?'
	case reply[0] == '5':
		return '5'
	}
	return 'Y'
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	s := newSite(t)
	for _, to := range s.api.routes() {
		if _, ok := whoMay[to.pattern]; !ok {
			t.Errorf("%s: say in whoMay who may use it", to.pattern)
		}
		if strings.Contains(to.pattern, "{id}") != (to.scoping == oneRun) {
			t.Errorf("%s: the scoping oneRun is for the routes about a run, and no others", to.pattern)
		}
	}
	runs := 0
	for pattern, row := range whoMay {
		for _, form := range []string{pattern, strings.Replace(pattern, "/runs/{id}", "/run", 1) + "?run_id={id}"}[:1+strings.Count(pattern, "{id}")] {
			for i, want := range strings.ReplaceAll(row.want, " ", "") {
				runs++
				id, caller := fmt.Sprint("acme-", runs), callers[i]
				if strings.Contains(form, "{id}") {
					s.pause(belay.Input{RunID: id, Scope: "acme"})
				}
				before := s.head(id)
				reply := s.as(caller.Name, strings.NewReplacer("{id}", id, "{name}", "paid").Replace(form), row.body)
				if verdictOf(reply, strings.Contains(form, "{id}")) != want {
					t.Errorf("%s as %s: got %s, want %c", form, caller.Name, reply, want)
				}
				if (want != 'Y' || caller.Role == access.Viewer) && s.head(id) != before {
					t.Errorf("%s as %s has changed the run", form, caller.Name)
				}
				if caller.Scope == "zenith" && strings.Contains(form, "/api/") && strings.Contains(reply, "hush") {
					t.Errorf("%s as %s shows another scope's text: %s", form, caller.Name, reply)
				}
			}
		}
	}
}

func TestEveryRouteOfTheGatewayWithEveryRole(t *testing.T) {
	s := newSite(t)
	s.pause(belay.Input{RunID: "loop", Scope: "acme"})
	wantParts(t, s.as("acme-bot", "POST /runs/taken/claim", claimStep), "belay_paused")
	for n, pattern := range s.gate.Patterns() {
		target := strings.TrimSuffix(strings.TrimPrefix(pattern, "POST "), "{$}")
		body, listed := agentsMay[path.Base(strings.TrimSuffix(target, "{rest...}"))]
		if !listed {
			t.Errorf("%s: say in agentsMay that an agent may use it, or serve it under /api", pattern)
		}
		send := func(name, id string, headers ...string) string {
			if !strings.Contains(target, "{run}") {
				headers = append(headers, "Belay-Run-Id: "+id)
			}
			return s.as(name, "POST "+strings.NewReplacer("{run}", id, "{rest...}", "other").Replace(target), body, headers...)
		}
		for i, want := range strings.ReplaceAll("Y-Y Y-Y Y-Y Y!", " ", "") {
			id := fmt.Sprint("new-", n, "-", i)
			if reply := send(callers[i].Name, id); verdictOf(reply, false) != want || want != 'Y' && s.head(id).Length > 0 {
				t.Errorf("%s as %s: got %s, want %c", pattern, callers[i].Name, reply, want)
			}
		}
		for _, trial := range [][2]string{{"bot", "taken"}, {"zenith-bot", "taken"}, {"zenith-ann", "taken"}, {"acme-bot", "loop"}} {
			name, id := trial[0], trial[1]
			before := s.head(id)
			reply := send(name, id, "Belay-Scope: acme", "Belay-Start: s")
			if wantParts(t, reply, "400", "another run id"); strings.Contains(reply, "inv-17") || strings.Contains(reply, "billing") || s.head(id) != before {
				t.Errorf("%s as %s has shown or changed the run %s: %s", pattern, name, id, reply)
			}
		}
	}
}

func TestARouteThatSaysNothingIsRefused(t *testing.T) {
	t.Parallel()
	for _, caller := range callers {
		if (endpoint{}).admit(caller) == nil || caller.Scope != "" && (endpoint{roles: everyone}).admit(caller) == nil {
			t.Errorf("%s is let in", caller.Name)
		}
	}
}

func TestAScopedTokenSeesNothingOfAnotherScope(t *testing.T) {
	s := newSite(t)
	s.pause(belay.Input{RunID: "acme-1", Scope: "acme", Session: "chat", Metadata: map[string]string{"order": "7"}})
	s.pause(belay.Input{RunID: "plain-1"})
	for _, list := range []string{"runs", "runs?scope=acme", "runs?metadata=order=7", "runs?search=hush", "runs?search=acme&scope=acme", "runs?session=chat",
		"inbox?search=hush", "runs?status=paused&agent=billing", "inbox", "inbox?scope=acme", "stats", "health"} {
		own, other := s.as("vic", "GET /api/"+list, ""), s.as("zenith-vic", "GET /api/"+list, "")
		for _, word := range []string{"acme", "plain-1", "hush", "billing", "charge", "belaytest"} {
			if strings.Contains(other, word) || !strings.HasPrefix(other, "200") || own == other {
				t.Errorf("%s: got %s", list, other)
				break
			}
		}
	}
	wantParts(t, s.as("acme-vic", "GET /api/runs?scope=zenith", ""), "acme-1")
	wantParts(t, s.as("acme-vic", "GET /api/stats", ""), `"runs":1,`)
	absent := s.as("zenith-vic", "GET /api/runs/absent", "")
	for _, id := range []string{"acme-1", "plain-1"} {
		if got := s.as("zenith-vic", "GET /api/runs/"+id, ""); strings.ReplaceAll(got, id, "absent") != absent {
			t.Errorf("got %s, unlike %s", got, absent)
		}
	}
}

func TestAScopedTokenTouchesNothingOfAnotherScope(t *testing.T) {
	s := newSite(t)
	s.pause(belay.Input{RunID: "acme-1", Scope: "acme", Session: "chat"})
	s.pause(belay.Input{RunID: "zenith-1", Scope: "zenith"})
	before := s.head("acme-1")
	for _, request := range [][2]string{
		{"/api/runs", `{"run_id": "acme-1"}`}, {"/api/runs", `{"run_id": "acme-1", "scope": "acme"}`},
		{"/api/runs", `{"prompt": "Hello.", "session": "chat", "scope": "acme"}`},
		{"/api/runs/zenith-1/rewind", `{"to": "1", "new_run_id": "acme-1"}`},
	} {
		wantParts(t, s.as("zenith-ann", "POST "+request[0], request[1]), "409", "belongs to another scope")
	}
	for _, what := range []string{`{"run_id": "acme-1"}`, `{"session": "chat"}`, `{"scope": "acme"}`} {
		if reply := s.as("zenith-ann", "POST /api/forget", what); !strings.HasPrefix(reply, "404") && !strings.Contains(reply, `"forgotten":[],"kept":[]`) {
			t.Errorf("%s: got %s", what, reply)
		}
	}
	if s.head("acme-1") != before {
		t.Error("the run has changed")
	}
	wantParts(t, s.as("zenith-ann", "POST /api/runs", `{"prompt": "Hello.", "scope": "acme"}`), `"scope":"zenith"`)
	wantParts(t, s.as("zenith-ann", "POST /api/runs/zenith-1/rewind", `{"to": "1", "new_run_id": "zenith-2"}`), `"scope":"zenith"`)
	s.as("zenith-bot", "POST /runs/g/claim", claimStep, "Belay-Scope: acme")
	wantParts(t, s.as("ann", "GET /api/runs/g", ""), `"scope":"zenith"`)
}

func TestAScopedTokenReleasesOnlyItsOwnValues(t *testing.T) {
	s := newSite(t)
	charge := s.agent.Tools[0]
	charge.NeedsApproval, charge.OnceBy = nil, []string{"Note"}
	if _, err := s.api.Runtime.Run(t.Context(), s.agent, belay.Input{Prompt: "Charge.", Scope: "acme"}); err != nil {
		t.Fatal(err)
	}
	const release = `{"tool": "charge", "values": {"Note": "hush"}, "scope": "acme"}`
	wantParts(t, s.as("zenith-ann", "POST /api/release", release), "404")
	wantParts(t, s.as("acme-ann", "POST /api/release", release), "200")
}

func TestARunThatWasBegunUnderNoNameIsAnyAgents(t *testing.T) {
	s := newSite(t)
	s.as("single", "POST /runs/old/claim", claimStep)
	wantParts(t, s.as("bot", "POST /runs/old/claim", claimStep), "belay_paused")
}

func TestAnAgentWaitsForADecisionThatIsJournaledUnderAName(t *testing.T) {
	s := newSite(t)
	wantParts(t, s.as("acme-bot", "POST /runs/r/claim", claimStep), "belay_paused")
	timeline, err := s.api.Runtime.Show(t.Context(), "r")
	if err != nil {
		t.Fatal(err)
	}
	decision := fmt.Sprintf(`{"step": %q}`, timeline.Pending[0].Step)
	wantParts(t, s.as("acme-bot", "POST /api/runs/r/approve", decision), "403", "has the role agent", "role operator")
	wantParts(t, s.as("acme-bot", "POST /runs/r/report", decision), "400")
	wantParts(t, s.as("acme-bot", "POST /runs/r/claim", strings.Replace(claimStep, "true", "false", 1)), "belay_paused")

	wantParts(t, s.as("acme-ann", "POST /api/runs/r/approve", decision), "200")
	wantParts(t, s.as("acme-bot", "POST /runs/r/claim", claimStep), `"action":"run"`)
	wantParts(t, s.as("acme-bot", "POST /runs/r/signal", `{"name": "paid"}`), "200")
	wantParts(t, s.as("acme-vic", "GET /api/runs/r", ""), `"source":"acme-ann (api 192.0.2.1)"`, `"source":"acme-bot (a client of the gateway)"`)
	wantParts(t, s.as("acme-vic", "GET /api/me", ""), `{"name":"acme-vic","role":"viewer","scope":"acme"}`)
	wantParts(t, s.as("single", "GET /api/me", ""), `{"role":"operator"}`)
}

func TestNoTokenIsLeftInARequest(t *testing.T) {
	t.Parallel()
	config := Config{Address: "127.0.0.1:1", Token: tokenOf("bot"), Tokens: access.Tokens{}, Withheld: access.Tokens{}}
	config.Tokens.Add(tokenOf("bot"), callers[0])
	config.Tokens.Add(tokenOf("ann"), callers[2])
	config.Withheld.Add(tokenOf("other"), callers[2])
	_, seen := through(t, config, "http://127.0.0.1:1/v1/models?alt=sse&key="+tokenOf("bot")+"&x=%20", "Belay-Token: "+tokenOf("bot"),
		"Authorization: Bearer "+tokenOf("ann"), "X-Api-Key: "+tokenOf("other"), "Ocp-Apim-Subscription-Key: "+tokenOf("bot"), "Api-Key: own")
	if got := fmt.Sprint(seen.Header, " ", seen.URL.RawQuery, " ", access.From(seen.Context())); got != "map[Api-Key:[own]] alt=sse&x=%20 {bot agent }" {
		t.Errorf("got %s", got)
	}
	if reply, _ := through(t, config, "http://127.0.0.1:1/v1/models", "Belay-Token: "+tokenOf("other")); reply.Code != http.StatusUnauthorized {
		t.Errorf("another server's token got %d", reply.Code)
	}
}

func TestASearchIsPagedWithinATokensScope(t *testing.T) {
	s := newSite(t)
	for _, id := range []string{"acme-1", "zenith-1", "acme-2"} {
		s.pause(belay.Input{RunID: id, Scope: strings.Split(id, "-")[0], Session: "chat-" + id})
	}
	wantParts(t, s.as("acme-vic", "GET /api/runs?search=CHARGE+hu&limit=1", ""), `"acme-2"`, `"agent":"billing"`, `"prompt":"Charge hush."`, `"next":"`)
	before := s.head("acme-2").Serial
	wantParts(t, s.as("acme-vic", fmt.Sprint("GET /api/runs?search=hush&limit=1&cursor=", before), ""), `{"runs":[{"run_id":"acme-1"`, `"session":"chat-acme-1"}]}`)
	wantParts(t, s.as("acme-vic", "GET /api/runs?search=zenith", ""), `{"runs":[]}`)
	wantParts(t, s.as("acme-vic", "GET /api/runs?session=chat-zenith-1", ""), `{"runs":[]}`)
	wantParts(t, s.as("vic", "GET /api/runs?session=chat-zenith-1", ""), `"zenith-1"`)
	wantParts(t, s.as("vic", "GET /api/runs?search="+strings.Repeat("x", 1025), ""), "400", "the limit is 1024")
}
