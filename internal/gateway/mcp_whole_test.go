package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	upstream "github.com/belay/belay/route/mcp"
)

var revisions = []string{"2025-11-25", "2026-07-28"}

// behindGateway adds a real MCP server to the rig's agent.
func (r *rig) behindGateway(t *testing.T, name string, server *mcp.Server, stateless bool) {
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
	client, err := upstream.New(upstream.Config{Name: name, URL: site.URL, TrustAnnotations: true, Headers: map[string]string{"X-Api-Key": "key-of-" + name}})
	r.ok(err)
	t.Cleanup(func() { client.Close(); site.Close() })
	r.config.Agent.Toolsets = append(r.config.Agent.Toolsets, client)
}

func (r *rig) mcpSession(t *testing.T, revision string, options *mcp.ClientOptions) *mcp.ClientSession {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "rig"}, options).Connect(r.Context(),
		&mcp.StreamableClientTransport{Endpoint: r.url + "/mcp"}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	r.ok(err)
	t.Cleanup(func() { session.Close() })
	return session
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// billing has the tool charge, which gives a result with something of every kind.
func billing(charges *atomic.Int32, fail error) (*mcp.Server, *mcp.CallToolResult) {
	result := mcp.CallToolResult{StructuredContent: obj{"receipt": "rcpt-1"}, Content: []mcp.Content{
		&mcp.ImageContent{MIMEType: "image/png", Data: []byte("png")},
		&mcp.TextContent{Text: "Charged."},
		&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "pay://terms", MIMEType: "text/plain", Text: "Net thirty."}},
		&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "pay://slip", MIMEType: "application/pdf", Blob: []byte("%PDF-")}},
		&mcp.ResourceLink{URI: "pay://ledger", Name: "ledger"},
	}}
	server := mcp.NewServer(&mcp.Implementation{Name: "pay"}, nil)
	server.AddTool(&mcp.Tool{Name: "charge", InputSchema: obj{"type": "object"}, OutputSchema: obj{"type": "object", "required": []string{"receipt"}}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			charges.Add(1)
			return new(result), fail
		})
	return server, &result
}

func TestAllOfAResultReachesTheClientAlsoWhenItIsReplayed(t *testing.T) {
	t.Parallel()
	var charges atomic.Int32
	server, want := billing(&charges, nil)
	r := newRig(t, formats[0], false)
	r.behindGateway(t, "pay", server, false)
	r.start(charge, done)
	for i, revision := range revisions {
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		session := r.mcpSession(t, revision, nil)
		list, err := session.ListTools(r.Context(), nil)
		r.ok(err)
		got, err := session.CallTool(r.Context(), &mcp.CallToolParams{Name: "charge", Arguments: invoice})
		r.ok(err)
		r.equal("schema, content, data", []string{asJSON(list.Tools[0].OutputSchema), asJSON(got.Content), asJSON(got.StructuredContent)},
			[]string{`{"required":["receipt"],"type":"object"}`, asJSON(want.Content), `{"receipt":"rcpt-1"}`})
		if i == 1 {
			a.reports("Charged.").gets("done")
		}
		r.start()
	}
	r.counts(r.provider.last(), map[string]int{"rcpt-1": 1, "Net thirty.": 1, "pay://ledger": 1})
	r.equal("charges", int(charges.Load()), 1)
}

func TestAPersonsResultIsGivenAsDataOnlyIfItFitsTheSchema(t *testing.T) {
	t.Parallel()
	for byHand, want := range map[string]string{`{"receipt":"r-2"}`: `false {"receipt":"r-2"}`, "paid": "true null"} {
		server, _ := billing(new(atomic.Int32), errors.New("oops"))
		r := newRig(t, formats[0], false)
		r.behindGateway(t, "pay", server, true)
		r.start(charge, done)
		r.agent(prompt, "charge").gets("<charge>")
		r.counts(r.mcp(r.Context(), "charge", invoice), map[string]int{"may or may not": 1})
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", byHand))
		got, err := r.mcpSession(t, revisions[0], nil).CallTool(r.Context(), &mcp.CallToolParams{Name: "charge", Arguments: invoice})
		r.ok(err)
		r.equal("isError, data", fmt.Sprint(got.IsError, " ", asJSON(got.StructuredContent)), want)
	}
}

//nolint:staticcheck // Logs are deprecated, and servers still send them.
func TestProgressAndLogsReachTheClient(t *testing.T) {
	t.Parallel()
	for i, revision := range revisions {
		server := mcp.NewServer(&mcp.Implementation{Name: "pay"}, nil)
		server.AddTool(&mcp.Tool{Name: "scan", InputSchema: obj{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "info", Data: "too low"})
				_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: "bad key-of-pay"})
				_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1, Total: 2})
				return &mcp.CallToolResult{}, nil
			})
		r := newRig(t, formats[0], false)
		r.behindGateway(t, "pay", server, i == 1)
		r.start()
		heard := make(chan string, 3)
		session := r.mcpSession(t, revision, &mcp.ClientOptions{
			LoggingMessageHandler: func(_ context.Context, req *mcp.LoggingMessageRequest) { heard <- fmt.Sprint(req.Params.Data) },
			ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
				heard <- fmt.Sprint(req.Params.ProgressToken, " ", req.Params.Progress, req.Params.Total)
			},
		})
		meta := mcp.Meta{"progressToken": "mine", mcp.MetaKeyLogLevel: "error"}
		for range len(r.gateways) * (1 - i) { // Each gateway keeps its own level, and they take turns.
			r.ok(session.SetLoggingLevel(r.Context(), &mcp.SetLoggingLevelParams{Level: "error"}))
		}
		_, err := session.CallTool(r.Context(), &mcp.CallToolParams{Name: "scan", Meta: meta})
		r.ok(err)
		r.equal("the notices in "+revision, []string{<-heard, <-heard}, []string{"bad [secret]", "mine 1 2"})
	}
}

func library(name string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: name}, &mcp.ServerOptions{Instructions: "Be " + name + ".", PageSize: 1,
		CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{name + " " + req.Params.Ref.Name}}}, nil
		}})
	read := func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: name + " key-of-" + name}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: "one", URI: "doc://" + name + "/1"}, read)
	server.AddResource(&mcp.Resource{Name: "two", URI: "doc://" + name + "/2"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "any", URITemplate: name + "://{id}"}, read)
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: name}, nil
	})
	return server
}

func TestResourcesPromptsAndInstructionsOfSeveralServersPassThrough(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.behindGateway(t, "old", library("old"), false)
	r.behindGateway(t, "new", library("new"), true)
	r.start()
	for _, revision := range revisions {
		session, ctx := r.mcpSession(t, revision, nil), r.Context()
		r.counts(asJSON(session.InitializeResult()), map[string]int{"Be old.": 1, "Be new.": 1, `"resources"`: 1, `"prompts"`: 1})
		resources, err := session.ListResources(ctx, nil)
		r.ok(err)
		r.equal("resources", len(resources.Resources), 4)
		for uri, want := range map[string]string{"doc://new/2": "new [secret]", "old://7": "old [secret]", "new://7": "new [secret]"} {
			read, err := session.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})
			r.ok(err)
			r.equal(uri, read.Contents[0].Text, want)
		}
		_, err = session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "doc://none"})
		r.counts(fmt.Sprint(err), map[string]int{"not found": 1})
		greeting, err := session.GetPrompt(ctx, &mcp.GetPromptParams{Name: "new_greet"})
		r.ok(err)
		completed, err := session.Complete(ctx, &mcp.CompleteParams{Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "new_greet"}, Argument: mcp.CompleteParamsArgument{Name: "a"}})
		r.ok(err)
		r.equal("prompt, completion", append(completed.Completion.Values, greeting.Description), []string{"new greet", "new"})
	}
}

func TestAServersQuestionPausesTheClientsRun(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "pay"}, nil)
	ask := func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if len(req.Params.InputResponses) == 0 {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"a": &mcp.ElicitParams{Message: "Sure?", RequestedSchema: obj{"type": "object"}}}}, nil
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "rcpt-1"}}}, nil
	}
	server.AddTool(&mcp.Tool{Name: "charge", InputSchema: obj{"type": "object"}}, ask)
	server.AddTool(&mcp.Tool{Name: "look", InputSchema: obj{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, ask)
	r := newRig(t, formats[0], false)
	r.behindGateway(t, "pay", server, true)
	r.start(charge, done)
	r.counts(r.mcp(r.Context(), "look", obj{}), map[string]int{"cannot give in mid-call": 1}) // No model has asked for it, so no run can pause.
	a := r.agent(prompt, "charge")
	a.gets("<charge>")
	a.reports(r.mcp(r.Context(), "charge", invoice)).isRefused("Sure?")
	r.ok(r.runtime.Answer(r.Context(), "r1", "1.0", "{}"))
	a.gets("done")
	r.counts(r.provider.last(), map[string]int{"rcpt-1": 1})
}
