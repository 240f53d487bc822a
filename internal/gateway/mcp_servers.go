package gateway

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	upstream "github.com/belay/belay/route/mcp"
)

// glance is how long a handshake waits for a server once [catalogPatience] has passed.
const glance = 100 * time.Millisecond

// mcpServers are the agent's own MCP servers, whose resources, prompts and instructions pass through.
type mcpServers struct {
	all []*upstream.Server
	// firstAsked is the time of the first handshake.
	firstAsked func() time.Time
	// known holds the latest [upstream.About] of each server.
	known sync.Map
}

func serversOf(agent *belay.Agent) *mcpServers {
	s := &mcpServers{firstAsked: sync.OnceValue(time.Now)}
	for _, toolset := range agent.Toolsets {
		switch toolset := toolset.(type) {
		case *upstream.Server:
			s.all = append(s.all, toolset)
		case interface{ Servers() []*upstream.Server }:
			s.all = append(s.all, toolset.Servers()...)
		}
	}
	return s
}

// abouts asks all servers at once. For one that does not answer, it gives what that one said last.
func (s *mcpServers) abouts(ctx context.Context) []upstream.About {
	abouts := make([]upstream.About, len(s.all))
	var asking sync.WaitGroup
	for i, server := range s.all {
		asking.Go(func() {
			if about, err := server.About(ctx); err == nil {
				s.known.Store(server, about)
			}
			if about, ok := s.known.Load(server); ok {
				abouts[i] = about.(upstream.About)
			} else if ctx.Err() != nil { // It is still starting, and a client asks only once what is offered.
				abouts[i] = upstream.About{Resources: true, Prompts: true, Completions: true, Logging: true}
			}
		})
	}
	asking.Wait()
	return abouts
}

// introduce returns what the gateway says of itself in a handshake. No silent server holds that up for long.
//
//nolint:staticcheck // Logs are deprecated, and servers still send them.
func (g *Gateway) introduce(ctx context.Context) (*mcp.ServerCapabilities, string) {
	s := g.catalog.servers
	ctx, cancel := context.WithTimeout(ctx, max(glance, time.Until(s.firstAsked().Add(catalogPatience))))
	defer cancel()
	offers := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}
	var instructions []string
	for i, about := range s.abouts(ctx) {
		if about.Resources {
			offers.Resources = &mcp.ResourceCapabilities{}
		}
		if about.Prompts {
			offers.Prompts = &mcp.PromptCapabilities{}
		}
		if about.Completions {
			offers.Completions = &mcp.CompletionCapabilities{}
		}
		if about.Logging {
			offers.Logging = &mcp.LoggingCapabilities{}
		}
		switch {
		case about.Instructions == "":
		case len(s.all) == 1:
			instructions = append(instructions, about.Instructions)
		default:
			instructions = append(instructions, "For the tools of "+s.all[i].Name()+":\n"+about.Instructions)
		}
	}
	return offers, g.masker.Known(strings.Join(instructions, "\n\n"))
}

// offering returns the servers that offer something. It waits for any that are starting.
func (s *mcpServers) offering(ctx context.Context, offers func(upstream.About) bool) []*upstream.Server {
	abouts := s.abouts(ctx)
	return slices.DeleteFunc(slices.Clone(s.all), func(server *upstream.Server) bool { return !offers(abouts[slices.Index(s.all, server)]) })
}
