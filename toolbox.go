package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Tools returns the agent's own tools and those of its toolsets, which it asks
// now. If a toolset fails, the error comes with the tools that there are. A
// toolset's tool is left out if it is invalid or its name is taken.
func (rt *Runtime) Tools(ctx context.Context, agent *Agent) ([]*Tool, error) {
	tools, unlisted, invalid := rt.gather(ctx, agent)
	return tools, errors.Join(unlisted, invalid)
}

func (rt *Runtime) gather(ctx context.Context, agent *Agent) (tools []*Tool, unlisted, invalid error) {
	listed, errs := make([][]*Tool, len(agent.Toolsets)), make([]error, len(agent.Toolsets))
	var wg sync.WaitGroup
	for i, toolset := range agent.Toolsets {
		wg.Go(func() { listed[i], errs[i] = toolset.Tools(ctx) })
	}
	wg.Wait()

	tools = slices.Clone(agent.Tools)
	for _, tool := range slices.Concat(listed...) {
		if slices.ContainsFunc(tools, func(t *Tool) bool { return t.Name == tool.Name }) {
			continue
		}
		if err := tool.Validate(); err != nil {
			invalid = errors.Join(invalid, err)
			continue
		}
		rt.learnToolSecrets(tool)
		tools = append(tools, tool)
	}
	return tools, errors.Join(errs...), invalid
}

// toolbox is an agent as one run offers it to the model, with secrets masked.
type toolbox struct {
	agent        *Agent
	instructions string
	offered      []model.Tool
	byName       map[string]*Tool
	// unlisted is why some tools may be missing, as of listedAt.
	unlisted error
	listedAt time.Time
}

// stock fills the toolbox. It asks again after a toolset has failed: once the
// breaker's cooldown has passed, or now if that is urgent.
func (l *loop) stock(ctx context.Context, urgent bool) error {
	box := l.tools
	if box.byName != nil && (box.unlisted == nil || !urgent && time.Since(box.listedAt) < l.cooldown) {
		return nil
	}
	tools, unlisted, invalid := l.gather(ctx, box.agent)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	box.unlisted, box.listedAt = unlisted, time.Now()
	if box.byName == nil {
		box.byName = map[string]*Tool{}
		box.instructions = l.masker.Known(box.agent.Instructions + box.agent.outputInstructions())
	}
	// A tool that was offered stays, even if its server is the one that is down now.
	var names []string
	for _, offered := range box.offered {
		names = append(names, offered.Name)
	}
	for _, tool := range slices.Concat(tools, box.agent.handoffTools()) {
		if box.byName[tool.Name] == nil {
			names = append(names, tool.Name)
		}
		box.byName[tool.Name] = tool
	}
	box.offered = make([]model.Tool, len(names))
	for i, name := range names {
		box.offered[i] = l.describe(box.byName[name])
	}

	if unlisted != nil && len(box.byName) == 0 && !isPassing(unlisted) && len(step.View(l.log, pendingOf)) == 0 {
		return &step.Failure{Reason: l.blame("the agent has no tools: " + l.x.ErrorText(unlisted.Error()))}
	}
	if err := errors.Join(unlisted, invalid); err != nil {
		return l.warn(fmt.Sprintf("going on without some tools: %v", err))
	}
	return nil
}

func isPassing(err error) bool {
	class := failure.FromError(err).Class
	return class == failure.Transient || class == failure.RateLimited
}

func (l *loop) describe(tool *Tool) model.Tool {
	described := model.Tool{Name: tool.Name, Description: l.masker.Known(tool.Description), Parameters: tool.parameters()}
	if masked := l.masker.Known(string(described.Parameters)); masked != string(described.Parameters) {
		described.Parameters = json.RawMessage(masked)
		if !json.Valid(described.Parameters) {
			described.Parameters = new(Tool).parameters()
		}
	}
	return described
}

// schema returns the parameters of a tool that is valid.
func (t *Tool) schema() *schema.Schema {
	compiled, _ := schema.Compile(t.parameters())
	return compiled
}

func (l *loop) rules() transcript.Rules {
	box := l.tools
	limits := box.agent.Limits.withDefaults()
	return transcript.Rules{
		Reflect:          box.agent.Reflect != ReflectOff,
		Turns:            limits.Turns,
		TotalCorrections: limits.TotalCorrections,
		Corrections:      step.View(l.log, (*state.Run).Corrections),
		RunCorrections:   l.limits.TotalCorrections,
		Tool: func(name string) transcript.ToolRules {
			tool := box.byName[name]
			if tool == nil {
				return transcript.ToolRules{Corrections: limits.Corrections}
			}
			return transcript.ToolRules{Corrections: orNone(tool.Corrections, limits.Corrections),
				Offered: true, Poll: tool.Poll, Required: tool.Required, Outline: func() string { return tool.schema().Outline() }}
		},
	}
}
