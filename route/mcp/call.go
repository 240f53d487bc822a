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

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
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
	if len(call.Arguments) == 0 {
		call.Arguments = json.RawMessage("{}")
	}
	if !json.Valid(call.Arguments) {
		return route.Result{}, placeholder.Reject("the arguments are not valid JSON")
	}
	return newDialogue(r, call).run(ctx)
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

type toolResult struct {
	ResultType        string            `json:"resultType"`
	Content           []json.RawMessage `json:"content"`
	StructuredContent json.RawMessage   `json:"structuredContent"`
	IsError           bool              `json:"isError"`
}

func (d *dialogue) interpret(raw json.RawMessage) (route.Result, *failure.Error) {
	rules := d.call.Rules
	var reply toolResult
	if err := json.Unmarshal(raw, &reply); err != nil || !bytes.HasPrefix(raw, []byte("{")) {
		return route.Result{}, lost(errors.New("the server's answer is not the result of a tool"))
	}
	if reply.ResultType != "" && reply.ResultType != "complete" {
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
