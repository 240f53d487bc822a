package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

const (
	maxPages    = 1000
	maxTools    = 10000
	maxName     = 64
	listTimeout = time.Minute

	// emptyCursor stands in for the cursor "", which is valid but which the SDK
	// would leave out. The tap removes it.
	emptyCursor = "belay-empty-cursor"
)

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// Tools returns the server's tools, as values that the caller may change. Its
// error is a [*failure.Error], which is permanent if the program cannot be
// started or exits at once.
func (s *Server) Tools(ctx context.Context) ([]*belay.Tool, error) {
	var listed *listing
	var instructions string
	err := s.use(ctx, func(c *session) (failed *failure.Error) {
		if instructions = c.about().Instructions; instructions != "" {
			instructions = fmt.Sprintf("The MCP server %q says this about its tools:\n%s", s.config.Name, instructions)
		}
		listed, failed = c.tools(ctx)
		return failed
	})
	if err != nil {
		return nil, err
	}
	tools := make([]*belay.Tool, len(listed.tools))
	for i, tool := range listed.tools {
		tools[i] = s.adapt(tool)
		tools[i].Instructions = instructions
	}
	return tools, nil
}

func (s *Server) adapt(listed listedTool) *belay.Tool {
	tool := &belay.Tool{
		Name:        listed.alias,
		Description: cmp.Or(listed.Description, listed.Title),
		Effect:      belay.Write,
		Routes:      []route.Route{s.Route(listed.Name)},
		Undeclared:  true,
	}
	if bytes.HasPrefix(listed.InputSchema, []byte("{")) {
		tool.Parameters = schema.Mend(bytes.Clone(listed.InputSchema))
	}
	if bytes.HasPrefix(listed.OutputSchema, []byte("{")) {
		tool.OutputSchema = bytes.Clone(listed.OutputSchema)
	}
	switch trusted := s.endpoint == nil || s.config.TrustAnnotations; {
	case !trusted:
		tool.ReadOnlyHint = listed.Annotations.ReadOnlyHint
	case listed.Annotations.ReadOnlyHint:
		tool.Effect = belay.Read
	case listed.Annotations.IdempotentHint:
		tool.Effect = belay.Idempotent
	}
	return tool
}

// listedTool is a tool as its server describes it. The SDK's type would round
// the numbers in the schema and sort its properties.
type listedTool struct {
	Name         string          `json:"name"`
	Title        string          `json:"title"`
	Description  string          `json:"description"`
	InputSchema  json.RawMessage `json:"inputSchema"`
	OutputSchema json.RawMessage `json:"outputSchema"`
	Annotations  struct {
		ReadOnlyHint   bool `json:"readOnlyHint"`
		IdempotentHint bool `json:"idempotentHint"`
	} `json:"annotations"`

	// alias is Name, changed if need be to one that model providers accept.
	alias string
}

// UnmarshalJSON ignores a field of the wrong type, so that one odd tool does not hide all
// of its server's. A tool whose hints can't be read counts as a write.
func (t *listedTool) UnmarshalJSON(data []byte) error {
	type fields listedTool
	err := json.Unmarshal(data, (*fields)(t))
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return nil
	}
	return err
}

type listing struct {
	// changes is the session's count when the listing began.
	changes int64
	tools   []listedTool
	// names gives the server's name for each name and alias.
	names map[string]string
	size  int
}

func (c *session) forgetTools() { c.changes.Add(1) }

func (c *session) tools(ctx context.Context) (*listing, *failure.Error) {
	var listed *listing
	select {
	case listed = <-c.listed:
		defer func() { c.listed <- listed }()
	case <-ctx.Done():
		return nil, c.unreached(unsent(ctx.Err()))
	}
	if listed == nil || listed.changes != c.changes.Load() {
		var failed *failure.Error
		if listed, failed = c.list(ctx); failed != nil {
			return nil, c.unreached(failed)
		}
		listed.nameTools()
	}
	return listed, nil
}

func (c *session) list(ctx context.Context) (*listing, *failure.Error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listed := &listing{changes: c.changes.Load(), names: map[string]string{}}
	cursor := ""
	// The empty cursor is valid, yet many servers mean the end by it, and answer
	// it with their first page or an error.
	seen := map[string]bool{emptyCursor: true}
	for range maxPages {
		next, failed := c.page(ctx, cursor)
		if failed != nil {
			refusal, refused := errors.AsType[*jsonrpc.Error](failed)
			if refused && cursor == "" && refusal.Code == jsonrpc.CodeMethodNotFound || // it has no tools
				cursor == emptyCursor && (refused || failed.Class == failure.InvalidRequest) {
				return listed, nil
			}
			return nil, failed
		}
		grew := listed.add(next.Tools)
		if len(listed.tools) > maxTools || listed.size > httpx.MaxBody {
			break
		}
		if next.NextCursor == nil {
			return listed, nil
		}
		if cursor = cmp.Or(*next.NextCursor, emptyCursor); seen[cursor] && !grew {
			return listed, nil
		}
		seen[cursor] = true
		listed.size += len(cursor)
	}
	return nil, &failure.Error{Class: failure.Permanent, Rule: "too-large", Message: fmt.Sprintf(
		"its list of tools passes the limit of %d tools, %d pages or %d MiB; have it offer fewer", maxTools, maxPages, httpx.MaxBody>>20)}
}

type page struct {
	Tools      []listedTool `json:"tools"`
	NextCursor *string      `json:"nextCursor"`
}

func (c *session) page(ctx context.Context, cursor string) (*page, *failure.Error) {
	x := new(exchange)
	_, err := c.client.ListTools(x.attach(ctx), &sdk.ListToolsParams{Cursor: cursor})
	result, failed := x.outcome(ctx, err)
	if failed != nil {
		return nil, failed
	}
	next := new(page)
	if err := json.Unmarshal(result, next); err != nil {
		return nil, lost(err)
	}
	return next, nil
}

// add reports whether any of tools was new.
func (l *listing) add(tools []listedTool) (grew bool) {
	for _, tool := range tools {
		if _, known := l.names[tool.Name]; tool.Name != "" && !known {
			l.names[tool.Name] = tool.Name
			l.tools = append(l.tools, tool)
			l.size += len(tool.Name) + len(tool.Title) + len(tool.Description) + len(tool.InputSchema) + len(tool.OutputSchema)
			grew = true
		}
	}
	return grew
}

// nameTools gives each tool an alias that does not depend on their order.
func (l *listing) nameTools() {
	uses := map[string]int{}
	for i, tool := range l.tools {
		l.tools[i].alias = unfitForName.ReplaceAllString(tool.Name, "_")
		uses[l.tools[i].alias]++
	}
	for i := range l.tools {
		tool := &l.tools[i]
		if len(tool.alias) > maxName || tool.alias != tool.Name && uses[tool.alias] > 1 {
			suffix := "_" + placeholder.Digest(tool.Name)
			tool.alias = tool.alias[:min(len(tool.alias), maxName-len(suffix))] + suffix
		}
		l.names[tool.alias] = cmp.Or(l.names[tool.alias], tool.Name)
	}
}
