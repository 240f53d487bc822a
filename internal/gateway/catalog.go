package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/lists"
)

const (
	// catalogAge is how long the list of tools is used before the toolsets are asked again.
	catalogAge = 10 * time.Second
	// catalogPatience is how long an answer waits for the first list. Without it, every
	// call is taken to run in the client, which is safe.
	catalogPatience = 3 * time.Second
)

// catalog holds the tools that the gateway can call itself. One that has been seen
// stays while its server is down, as a route that fails.
type catalog struct {
	ctx     context.Context
	servers *mcpServers

	mu    sync.Mutex
	tools []*belay.Tool
	// asked is when the latest listing began, and done is closed when it has ended.
	asked  time.Time
	done   chan struct{}
	listed bool
}

// tools returns the gateway's own tools. No silent server holds up a run for it: the
// list is renewed in the background.
func (g *Gateway) tools() []*belay.Tool {
	tools, done, patience := g.renewTools()
	if patience <= 0 {
		return tools
	}
	select {
	case <-done:
	case <-time.After(patience):
	}
	tools, _, _ = g.renewTools()
	return tools
}

// currentTools waits for the listing that is under way, if one is.
func (g *Gateway) currentTools(ctx context.Context) []*belay.Tool {
	_, done, _ := g.renewTools()
	select {
	case <-done:
	case <-ctx.Done():
	}
	return g.tools()
}

func (g *Gateway) renewTools() (tools []*belay.Tool, done <-chan struct{}, patience time.Duration) {
	c := g.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done == nil || isClosed(c.done) && time.Since(c.asked) > catalogAge {
		c.asked, c.done = time.Now(), make(chan struct{})
		go c.list(g)
	}
	if !c.listed {
		return g.Agent.Tools, c.done, time.Until(c.asked.Add(catalogPatience))
	}
	return c.tools, c.done, 0
}

func (c *catalog) list(g *Gateway) {
	tools, err := g.Runtime.Tools(c.ctx, g.Agent)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, old := range c.tools {
		if err != nil && named(tools, old.Name) == nil {
			tools = append(tools, old)
		}
	}
	c.tools, c.listed = tools, true
	close(c.done)
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func named(tools []*belay.Tool, name string) *belay.Tool {
	return lists.First(tools, func(t *belay.Tool) bool { return t.Name == name })
}
