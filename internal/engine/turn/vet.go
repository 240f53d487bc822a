package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
)

// maxDepth is how deeply agents may call agents.
const maxDepth = 8

// ErrMasked rejects a call that would send the mask of a value as if it were that value.
var ErrMasked = errors.New("the arguments hold " + mask.Placeholder + ", which stands for a value that was masked as a secret, so the call was not sent; " +
	"do without that value, or have the operator set keep_tokens on the tool that returned it")

// Call is a tool step on its way to the executor.
type Call struct {
	state.Step
	// Definition is the tool that is called, or nil if none of that name was offered.
	Definition *belaytype.Tool
	// Input holds the arguments as they were written, secrets included, and Values the same
	// parsed. If they cannot be had, Unreadable says why.
	Input      string
	Values     map[string]any
	Unreadable error
}

// NewCall restores and parses the arguments of a model's call. It repairs nothing, except
// that it reads no text at all as {}, which is how providers send a call without arguments.
func NewCall(step state.Step, tool *belaytype.Tool, unseal func(mask.Sealed) (string, error)) *Call {
	c := &Call{Step: step, Definition: tool}
	text, err := unseal(step.Arguments)
	if err != nil {
		c.Unreadable = fmt.Errorf("the call can no longer be sent as it was written: %w", err)
		return c
	}
	if c.Input = text; strings.TrimSpace(text) == "" {
		c.Input = "{}"
	}
	value, err := schema.Parse(c.Input)
	if c.Values, _ = value.(map[string]any); err != nil {
		c.Unreadable = fmt.Errorf("the arguments are not valid JSON: %w", err)
	} else if c.Values == nil {
		c.Unreadable = errors.New("the arguments must be a JSON object")
	}
	return c
}

// Offer is what vetting must know about the request that a call came from.
type Offer struct {
	// Tools names the tools that were offered. Incomplete is set if a server that may offer
	// more could not be asked.
	Tools      []string
	Incomplete bool
	// Truncated is set if the answer was cut off at the model's output limit.
	Truncated bool
	// Masked is set if the model has been shown text in which a value was masked.
	Masked bool
}

// VetForm rejects a call that nobody could run, and returns nil for any other. Like every
// rejection in this package, the result has yet to be masked.
func (c *Call) VetForm(offer Offer) *event.Result {
	switch {
	case offer.Truncated:
		return Correction("the answer was cut off at the output limit, so none of its calls was run; send less at once")
	case c.Definition == nil && offer.Incomplete:
		return Failure(fmt.Sprintf("the tool %s is not available now: a server that may offer it is down", c.Tool))
	case c.Definition == nil:
		result := Correction(event.NoSuchTool+"%q; the tools are: %s", c.Tool, strings.Join(offer.Tools, ", "))
		result.Invented = true
		return result
	case c.Unreadable != nil:
		return Correction("%v", c.Unreadable)
	case offer.Masked && mask.HasPlaceholder(c.Input):
		return Correction("%v", ErrMasked)
	}
	return nil
}

// Vet is [Call.VetForm] followed by the tool's own checks: its schema, its once_by arguments
// and its guardrails. It returns an error only if ctx ends during a guardrail.
func (c *Call) Vet(ctx context.Context, offer Offer) (*event.Result, error) {
	if rejection := c.VetForm(offer); rejection != nil {
		return rejection, nil
	}
	tool := c.Definition
	if strings.Count(c.ID, "/") >= maxDepth && len(belaytype.InnerAgents(tool)) > 0 {
		return Correction("agents are already nested %d deep, which is the limit; do the work yourself", maxDepth), nil
	}
	if err := schemaOf(tool).Validate(c.Values); err != nil {
		return Correction("the arguments do not satisfy the tool's schema: %v", err), nil
	}
	if err := c.CheckOnceBy(); err != nil {
		return Correction("%v", err), nil
	}
	return Guard(ctx, tool.Guardrails, c.Input)
}

// CheckOnceBy rejects a call that lacks one of its tool's once_by arguments.
func (c *Call) CheckOnceBy() error {
	for _, name := range c.Definition.OnceBy {
		if c.Values[name] == nil {
			return fmt.Errorf("the argument %q is required: it tells this write from others", name)
		}
	}
	return nil
}

// NeedsApproval reports whether the call must wait for a person. A predicate that panics has
// not let the call pass.
func (c *Call) NeedsApproval(ctx context.Context) (needed bool) {
	defer func() { needed = recover() != nil || needed }()
	return c.Definition.NeedsApproval != nil && !c.Approved && c.Definition.NeedsApproval(ctx, json.RawMessage(c.Input))
}

// VetPrompt returns why a prompt must not go to the model, or "" if it may.
func VetPrompt(ctx context.Context, agent *belaytype.Agent, prompt string) (string, error) {
	rejection, err := Guard(ctx, agent.InputGuardrails, prompt)
	if rejection == nil {
		return "", err
	}
	return "a guardrail rejected the prompt: " + rejection.Text, nil
}

// Guard returns the rejection by the first guardrail that fails, or nil. A guardrail that
// panics has not passed the text, and counts as a tripwire.
func Guard(ctx context.Context, guardrails []belaytype.Guardrail, text string) (rejection *event.Result, err error) {
	defer func() {
		if value := recover(); value != nil {
			rejection, err = fatal(fmt.Sprint("a guardrail panicked: ", value)), nil
		}
	}()
	for _, guardrail := range guardrails {
		switch err := guardrail(ctx, text); {
		case err == nil:
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, event.ErrStop):
			return fatal(err.Error()), nil
		default:
			return Correction("%v", err), nil
		}
	}
	return nil, nil
}

// Correction rejects a call or an answer as the model's own mistake.
func Correction(format string, args ...any) *event.Result {
	return &event.Result{Outcome: event.Correction, Sealed: mask.Sealed{Text: fmt.Sprintf(format, args...)}}
}

// Failure rejects a call for a reason that is not the model's fault.
func Failure(reason string) *event.Result {
	return &event.Result{Outcome: event.Failed, Sealed: mask.Sealed{Text: reason}}
}

func fatal(reason string) *event.Result {
	result := Failure(reason)
	result.Fatal = true
	return result
}

// schemaOf compiles the parameters of a tool that has been validated.
func schemaOf(tool *belaytype.Tool) *schema.Schema {
	compiled, _ := schema.Compile(schema.OrAnyObject(tool.Parameters))
	return compiled
}
