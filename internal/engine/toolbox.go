package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Tools implements the method of belay.Runtime that has this name.
func (eng *Engine) Tools(ctx context.Context, agent *belaytype.Agent) ([]*belaytype.Tool, error) {
	tools, unlisted, invalid := eng.gather(ctx, agent)
	return tools, errors.Join(unlisted, invalid)
}

func (eng *Engine) gather(ctx context.Context, agent *belaytype.Agent) (tools []*belaytype.Tool, unlisted, invalid error) {
	toolsets := agent.Toolsets
	if len(toolsets) > 0 && eng.recorded != nil {
		toolsets = []belaytype.Toolset{eng.recorded}
	}
	listed, errs := make([][]*belaytype.Tool, len(toolsets)), make([]error, len(toolsets))
	var wg sync.WaitGroup
	for i, toolset := range toolsets {
		wg.Go(func() { listed[i], errs[i] = toolset.Tools(ctx) })
	}
	wg.Wait()

	tools = slices.Clone(agent.Tools)
	for _, tool := range slices.Concat(listed...) {
		if slices.ContainsFunc(tools, func(t *belaytype.Tool) bool { return t.Name == tool.Name }) {
			continue
		}
		if err := tool.Validate(); err != nil {
			invalid = errors.Join(invalid, err)
			continue
		}
		eng.learnToolSecrets(tool)
		tools = append(tools, tool)
	}
	return tools, errors.Join(errs...), invalid
}

// toolbox is an agent as one run offers it to the model, with secrets masked.
type toolbox struct {
	agent        *belaytype.Agent
	instructions string
	offered      []model.Tool
	byName       map[string]*belaytype.Tool
	// names are those of the tools, sorted.
	names []string
	// masked is set if a secret was masked in the instructions or in the description of a tool.
	masked bool
	// unlisted is why some tools may be missing, as of listedAt.
	unlisted error
	listedAt time.Time
}

// listTools fills the toolbox. It asks again after a toolset has failed: once the
// breaker's cooldown has passed, or now if that is urgent.
func (l *loop) listTools(ctx context.Context, urgent bool) error {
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
		box.byName = map[string]*belaytype.Tool{}
	}
	// A tool that was offered stays, even if its server is the one that is down now.
	names := lists.Map(box.offered, func(offered model.Tool) string { return offered.Name })
	for _, tool := range slices.Concat(tools, lists.Map(box.agent.Handoffs, handoffTool)) {
		if box.byName[tool.Name] == nil {
			names = append(names, tool.Name)
		}
		box.byName[tool.Name] = tool
	}
	instructions := l.masker.Seal(box.instructionsFor(names), "")
	box.instructions, box.masked = instructions.Text, box.masked || instructions.Hides()
	box.names, box.offered = slices.Sorted(slices.Values(names)), make([]model.Tool, len(names))
	for i, name := range names {
		box.offered[i] = l.offerOf(box.byName[name])
		box.masked = box.masked || box.offered[i].Description != box.byName[name].Description
	}

	if unlisted != nil && len(box.byName) == 0 && !isTemporary(unlisted) && len(step.View(l.log, pendingOf)) == 0 {
		return &step.Failure{Reason: l.blame("the agent has no tools: " + l.x.ErrorText(unlisted.Error()))}
	}
	if err := errors.Join(unlisted, invalid); err != nil {
		return l.warn(fmt.Sprintf("going on without some tools: %v", err))
	}
	return nil
}

// missing returns the tools that must be called and could not be listed, or nil.
func (box *toolbox) missing() *turn.MissingTools {
	missing, _ := errors.AsType[*turn.MissingTools](box.unlisted)
	return missing
}

// instructionsFor returns the agent's instructions, with those of the named tools.
func (box *toolbox) instructionsFor(names []string) string {
	texts := []string{box.agent.Instructions}
	for _, name := range names {
		if text := box.byName[name].Instructions; text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	if texts[0] == "" {
		texts = texts[1:]
	}
	return strings.Join(texts, "\n\n") + outputInstructions(box.agent)
}

func isTemporary(err error) bool {
	class := failure.FromError(err).Class
	return class == failure.Transient || class == failure.RateLimited
}

func (l *loop) offerOf(tool *belaytype.Tool) model.Tool {
	described := model.Tool{Name: tool.Name, Description: l.masker.Known(tool.Description), Parameters: schema.OrAnyObject(tool.Parameters)}
	if masked := l.masker.Known(string(described.Parameters)); masked != string(described.Parameters) {
		described.Parameters = json.RawMessage(masked)
		if !json.Valid(described.Parameters) {
			described.Parameters = schema.OrAnyObject(nil)
		}
	}
	return described
}
