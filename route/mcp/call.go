package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/internal/content"
)

// Route returns the route to one tool, named either as the server names it or
// as [Server.Tools] does. The route has a Ping method, which also checks that
// the server offers the tool.
func (s *Server) Route(tool string) route.Route { return &toolRoute{server: s, tool: tool} }

type toolRoute struct {
	server *Server
	tool   string
}

func (r *toolRoute) Info() route.Info {
	s := r.server
	return route.Info{
		ID:      fmt.Sprintf("mcp:%s/%s@%s", s.config.Name, r.tool, s.fingerprint),
		Server:  "mcp:" + s.config.Name + "@" + s.fingerprint,
		Secrets: slices.Clone(s.secrets),
		Limits:  s.config.Limits,
	}
}

func (r *toolRoute) Ping(ctx context.Context) error {
	return r.server.use(ctx, func(c *session) *failure.Error {
		c.forgetTools()
		_, failed := r.name(ctx, c)
		return failed
	})
}

func (r *toolRoute) Call(ctx context.Context, call route.Call) (route.Result, error) {
	arguments := call.Arguments
	if len(arguments) == 0 {
		arguments = json.RawMessage("{}")
	}
	if !json.Valid(arguments) {
		return route.Result{}, placeholder.Reject("the arguments are not valid JSON")
	}
	var result json.RawMessage
	attempted := false
	err := r.server.use(ctx, func(c *session) *failure.Error {
		name, failed := r.name(ctx, c)
		if failed != nil {
			return failed
		}
		result, failed = c.call(ctx, name, arguments, call.Rules)
		attempted = failed == nil || !errors.Is(failed, errSessionOver)
		return failed
	})
	switch {
	case err == nil:
		return r.interpret(result, call.Rules)
	case attempted:
		return route.Result{}, err
	}
	return route.Result{}, allowFallback(failure.FromError(err))
}

// allowFallback gives the failure to reach a server a class that lets another route be tried.
func allowFallback(failed *failure.Error) *failure.Error {
	if !slices.Contains([]failure.Class{failure.Auth, failure.Quota, failure.RateLimited}, failed.Class) {
		failed.Class = failure.Transient
	}
	failed.Guessed = false
	return failed
}

// name returns the server's name for the tool.
func (r *toolRoute) name(ctx context.Context, c *session) (string, *failure.Error) {
	for range 2 {
		listed, failed := c.tools(ctx)
		if failed != nil {
			return "", failed
		}
		if name, ok := listed.names[r.tool]; ok {
			return name, nil
		}
		c.forgetTools() // not every server announces a new tool
	}
	return "", r.server.notRun(failure.Permanent, nil, "has no tool named %q; check the name against the tools that it lists", r.tool)
}

func (c *session) call(ctx context.Context, name string, arguments json.RawMessage, rules []failure.Rule) (json.RawMessage, *failure.Error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	x := &exchange{rules: rules}
	_, err := c.client.CallTool(x.attach(ctx), &sdk.CallToolParams{Meta: c.server.traceMeta(ctx), Name: name, Arguments: arguments})
	result, failed := x.outcome(ctx, err)
	if failed != nil && failed.Message == "" {
		failed.Message = c.server.say("failed: %v%s", failed, c.link.output())
		if ctx.Err() == nil {
			// The server may be gone. The next call finds out by listing its
			// tools, which is safe to fail, unlike a call.
			c.forgetTools()
		}
	}
	return result, failed
}

// traceMeta names the span in ctx. A server prefers _meta to a header, so it leaves
// out what the configured headers say.
func (s *Server) traceMeta(ctx context.Context) sdk.Meta {
	fields := tracecontext.Fields(ctx, func(field string) bool { return s.header.Values(field) != nil })
	if fields == nil {
		return nil
	}
	meta := sdk.Meta{}
	for field, value := range fields {
		meta[field] = value
	}
	return meta
}

type toolResult struct {
	ResultType        string            `json:"resultType"`
	RequestState      string            `json:"requestState"`
	Content           []json.RawMessage `json:"content"`
	StructuredContent json.RawMessage   `json:"structuredContent"`
	IsError           bool              `json:"isError"`
}

func (r *toolRoute) interpret(raw json.RawMessage, rules []failure.Rule) (route.Result, error) {
	var reply toolResult
	if err := json.Unmarshal(raw, &reply); err != nil || !bytes.HasPrefix(raw, []byte("{")) {
		return route.Result{}, lost(errors.New("the server's answer is not the result of a tool"))
	}
	switch reply.ResultType {
	case "", "complete":
	case "input_required":
		// Without state to carry over, the server expects to start afresh, and
		// so has done nothing yet.
		return route.Result{}, &failure.Error{Class: failure.Permanent, Rule: "mcp-input-required", NotRun: reply.RequestState == "",
			Message: r.server.say("needs more input to finish %s, which Belay cannot give in mid-call", r.tool)}
	default:
		return route.Result{}, lost(fmt.Errorf("the result is of the unknown type %q", reply.ResultType))
	}

	result := render(reply.Content)
	structured := string(reply.StructuredContent)
	if structured == "null" {
		structured = ""
	}
	result.Text = cmp.Or(result.Text, structured)
	if reply.IsError {
		if failed := failure.FromText(cmp.Or(result.Text, "the tool failed and gave no reason"), rules...); failed != nil {
			return route.Result{}, failed
		}
		return result, nil
	}
	failed := failure.Match(content.Response([]byte(result.Text)), rules...)
	if failed == nil && structured != "" {
		failed = failure.Match(content.Response(reply.StructuredContent), rules...)
	}
	if failed != nil {
		return route.Result{}, failed
	}
	return result, nil
}

// render turns content into text and media. A block that is neither, such as a
// link, stays JSON: the call has run, and its result must not be lost.
func render(content []json.RawMessage) route.Result {
	var result route.Result
	var texts []string
	for _, raw := range content {
		text, media := renderBlock(raw)
		if media != nil {
			result.Media = append(result.Media, *media)
		} else {
			texts = append(texts, text)
		}
	}
	result.Text = strings.Join(texts, "\n")
	return result
}

// block is a block of content, or the resource that one embeds.
type block struct {
	Text     *string `json:"text"`
	MIMEType string  `json:"mimeType"`
	Data     string  `json:"data"`
	Blob     string  `json:"blob"`
	Resource *block  `json:"resource"`
}

// binaryType matches the media types that are never text. Of any other, such as
// application/octet-stream or image/svg+xml, only the bytes can tell.
var binaryType = regexp.MustCompile(`(?i)^\s*((image|audio|video|font)/[^+;]+|` +
	`application/(x-)?(pdf|msword|zip|gzip|tar|wasm|protobuf|cbor|vnd\.(openxmlformats-|oasis\.|ms-)[^+;]+|[^;]+\+zip))\s*(;|$)`)

func renderBlock(raw json.RawMessage) (string, *model.Media) {
	b := new(block)
	if json.Unmarshal(raw, b) != nil {
		return string(raw), nil
	}
	if b = cmp.Or(b.Resource, b); b.Text != nil {
		return *b.Text, nil
	}
	data, err := base64.StdEncoding.DecodeString(cmp.Or(b.Data, b.Blob))
	if err != nil || len(data) == 0 {
		return string(raw), nil
	}
	// Text that travels as a blob must be masked, and read, as text.
	if b.Blob != "" && !binaryType.MatchString(b.MIMEType) && content.IsText(data) {
		return string(data), nil
	}
	return "", &model.Media{Type: cmp.Or(b.MIMEType, "application/octet-stream"), Data: data}
}
