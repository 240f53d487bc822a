package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay/internal/httpx"
	upstream "github.com/belay/belay/route/mcp"
)

// This file passes on the requests for resources, prompts and completions. They change nothing, so
// they are neither journaled nor retried.

const maxListPages = 1000

// list is one of the lists that a server has besides that of its tools.
type list struct {
	method, member string
	offered        func(upstream.About) bool
}

func hasResources(about upstream.About) bool { return about.Resources }

var (
	resourceList = list{"resources/list", "resources", hasResources}
	templateList = list{"resources/templates/list", "resourceTemplates", hasResources}
	promptList   = list{"prompts/list", "prompts", func(about upstream.About) bool { return about.Prompts }}

	// What a server allows of caching may not hold for a list that is made of several.
	uncacheable = mcp.Cacheable{CacheScope: "private"}
)

// listed is an item of a list, with the server that has it.
type listed struct {
	gjson.Result
	server *upstream.Server
}

// fromServers answers a request from the servers behind the gateway. The result is nil if it is no such request.
func (g *Gateway) fromServers(ctx context.Context, req mcp.Request) (mcp.Result, error) {
	switch req := req.(type) {
	case *mcp.ListResourcesRequest:
		return g.relayList(ctx, resourceList, &mcp.ListResourcesResult{Cacheable: uncacheable})
	case *mcp.ListResourceTemplatesRequest:
		return g.relayList(ctx, templateList, &mcp.ListResourceTemplatesResult{Cacheable: uncacheable})
	case *mcp.ListPromptsRequest:
		return g.relayList(ctx, promptList, &mcp.ListPromptsResult{Cacheable: uncacheable})
	case *mcp.ReadResourceRequest:
		return g.readResource(ctx, req.Params.URI)
	case *mcp.GetPromptRequest:
		servers, name := g.ownerOfPrompt(ctx, req.Params.Name)
		return g.relayTo(ctx, servers, "prompts/get", &mcp.GetPromptParams{Name: name, Arguments: req.Params.Arguments}, new(mcp.GetPromptResult))
	case *mcp.CompleteRequest:
		return g.complete(ctx, req.Params)
	}
	return nil, nil
}

func (g *Gateway) relayList(ctx context.Context, l list, into mcp.Result) (mcp.Result, error) {
	items, err := gather(ctx, g.catalog.servers.offering(ctx, l.offered), l)
	if err != nil {
		return nil, g.rpcError(err)
	}
	raws := make([]string, len(items))
	for i, item := range items {
		raws[i] = item.Raw
	}
	if l.method == promptList.method {
		for i, name := range promptNames(items) {
			raws[i], _ = sjson.Set(raws[i], "name", name)
		}
	}
	return into, g.decodeMasked(`{"`+l.member+`":[`+strings.Join(raws, ",")+`]}`, into)
}

// gather returns a list of all these servers. It leaves out those that fail, unless all do.
func gather(ctx context.Context, servers []*upstream.Server, l list) ([]listed, error) {
	items, errs := make([][]listed, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { items[i], errs[i] = l.of(ctx, server) })
	}
	if asking.Wait(); len(errs) > 0 && !slices.Contains(errs, nil) {
		return nil, errs[0]
	}
	return slices.Concat(items...), nil
}

func (l list) of(ctx context.Context, server *upstream.Server) (items []listed, err error) {
	var params json.RawMessage
	size, seen := 0, map[string]bool{"": true}
	for range maxListPages {
		page, err := server.Request(ctx, l.method, params)
		if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && refusal.Code == jsonrpc.CodeMethodNotFound {
			return items, nil // Many servers have resources and no templates.
		} else if err != nil {
			return nil, err
		}
		if size += len(page); size > httpx.MaxBody {
			break
		}
		for _, item := range gjson.GetBytes(page, l.member).Array() {
			items = append(items, listed{item, server})
		}
		cursor := gjson.GetBytes(page, "nextCursor").Str
		if seen[cursor] {
			return items, nil
		}
		seen[cursor] = true
		params, _ = json.Marshal(map[string]string{"cursor": cursor})
	}
	return nil, fmt.Errorf("the answer of MCP server %q to %s passes the limit of %d pages or %d MiB", server.Name(), l.method, maxListPages, httpx.MaxBody>>20)
}

// promptNames puts its server's name before that of a prompt, if an earlier server has one of the same name.
func promptNames(prompts []listed) []string {
	names, taken := make([]string, len(prompts)), map[string]bool{}
	for i, prompt := range prompts {
		if names[i] = prompt.Get("name").Str; taken[names[i]] {
			names[i] = prompt.server.Name() + "_" + names[i]
		}
		taken[names[i]] = true
	}
	return names
}

// ownerOfPrompt returns the server that has a prompt, if one does, and its own name for it.
func (g *Gateway) ownerOfPrompt(ctx context.Context, name string) ([]*upstream.Server, string) {
	servers := g.catalog.servers.offering(ctx, promptList.offered)
	if len(servers) == 1 {
		return servers, name
	}
	prompts, _ := gather(ctx, servers, promptList)
	if i := slices.Index(promptNames(prompts), name); i >= 0 {
		return []*upstream.Server{prompts[i].server}, prompts[i].Get("name").Str
	}
	return nil, name
}

// ownersOfResource returns the server that lists a resource, or else those with a template that may fit. Failing
// that it returns all, since the link in a tool's result need not be in any list.
func (g *Gateway) ownersOfResource(ctx context.Context, uri string) (owners []*upstream.Server) {
	servers := g.catalog.servers.offering(ctx, hasResources)
	if len(servers) == 1 {
		return servers
	}
	resources, _ := gather(ctx, servers, resourceList)
	if i := slices.IndexFunc(resources, func(r listed) bool { return r.Get("uri").Str == uri }); i >= 0 {
		return []*upstream.Server{resources[i].server}
	}
	templates, _ := gather(ctx, servers, templateList)
	for _, template := range templates {
		if prefix, _, _ := strings.Cut(template.Get("uriTemplate").Str, "{"); strings.HasPrefix(uri, prefix) {
			owners = append(owners, template.server)
		}
	}
	if owners == nil {
		return servers
	}
	return slices.Compact(owners)
}

func (g *Gateway) readResource(ctx context.Context, uri string) (mcp.Result, error) {
	servers := g.ownersOfResource(ctx, uri)
	if len(servers) == 0 {
		return nil, mcp.ResourceNotFoundError(uri)
	}
	read := &mcp.ReadResourceResult{Cacheable: uncacheable}
	if _, err := g.relayTo(ctx, servers, "resources/read", &mcp.ReadResourceParams{URI: uri}, read); err != nil {
		return nil, err
	}
	for _, contents := range read.Contents {
		if contents != nil && len(contents.Blob) > 0 && utf8.Valid(contents.Blob) {
			contents.Blob = []byte(g.masker.Known(string(contents.Blob)))
		}
	}
	return read, nil
}

func (g *Gateway) complete(ctx context.Context, asked *mcp.CompleteParams) (mcp.Result, error) {
	if asked.Ref == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "the request has no ref"}
	}
	var servers []*upstream.Server
	params := &mcp.CompleteParams{Argument: asked.Argument, Context: asked.Context, Ref: new(*asked.Ref)}
	if asked.Ref.Type == "ref/prompt" {
		servers, params.Ref.Name = g.ownerOfPrompt(ctx, asked.Ref.Name)
	} else {
		servers = g.ownersOfResource(ctx, asked.Ref.URI)
	}
	completing := g.catalog.servers.offering(ctx, func(about upstream.About) bool { return about.Completions })
	result := &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{}}}
	if servers = slices.DeleteFunc(servers, func(s *upstream.Server) bool { return !slices.Contains(completing, s) }); len(servers) == 0 {
		return result, nil
	}
	return g.relayTo(ctx, servers, "completion/complete", params, result)
}

// relayTo returns the result of the first server that gives one.
func (g *Gateway) relayTo(ctx context.Context, servers []*upstream.Server, method string, params any, into mcp.Result) (mcp.Result, error) {
	encoded, _ := json.Marshal(params)
	var first error
	for _, server := range servers {
		result, err := server.Request(ctx, method, encoded)
		if err == nil {
			err = g.decodeMasked(string(result), into)
			delete(into.GetMeta(), mcp.MetaKeyServerInfo)
			return into, err
		}
		first = cmp.Or(first, err)
	}
	if first == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "no MCP server behind the gateway offers that, or it is down"}
	}
	return nil, g.rpcError(first)
}

func (g *Gateway) decodeMasked(result string, into mcp.Result) error {
	if err := json.Unmarshal([]byte(g.masker.Known(result)), into); err != nil {
		return g.rpcError(fmt.Errorf("the server's result cannot be passed on: %w", err))
	}
	return nil
}

// rpcError keeps the code of a server's own error.
func (g *Gateway) rpcError(err error) error {
	passed := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: g.masker.All(err.Error())}
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok {
		passed.Code = refusal.Code
	}
	return passed
}
