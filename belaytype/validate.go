package belaytype

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

const nameRule = "1 to 64 letters, digits, underscores and hyphens"

// namePattern is what every provider accepts as a tool's name.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Validate reports the first thing that would keep the agent, or one that it can
// reach, from running. The error matches belay.ErrUsage.
func (a *Agent) Validate() error {
	if a == nil {
		return refuse.Usagef("the agent is nil")
	}
	if a.Flow != nil {
		return ValidateLimits(a)
	}
	for _, agent := range Reachable(a) {
		if err := agent.validate(); err != nil {
			return refuse.Usagef("agent %q: %w", agent.Name, err)
		}
		if err := agent.validateCostWithin(a.Limits); err != nil {
			return err
		}
	}
	return nil
}

func (a *Agent) validate() error {
	switch {
	case a.Flow != nil:
		return errors.New("it is a workflow, which cannot be a tool or take a handoff")
	case len(a.Models) == 0:
		return errors.New("it has no model; add one to its models")
	case slices.Contains(a.Models, nil), slices.Contains(a.ReflectModels, nil), slices.Contains(a.Tools, nil),
		slices.Contains(a.Toolsets, nil), slices.Contains(a.Handoffs, nil):
		return errors.New("one of its models, tools, toolsets or handoffs is nil")
	case !slices.Contains([]Reflect{"", ReflectInline, ReflectOff, ReflectStep}, a.Reflect):
		return fmt.Errorf("reflect is %q; use inline, step or off", a.Reflect)
	}
	if err := a.validateLimits(); err != nil {
		return err
	}
	if len(a.Output) > 0 {
		if _, err := schema.Compile(a.Output); err != nil {
			return fmt.Errorf("its output is not a valid JSON Schema: %w", err)
		}
	}
	names := map[string]bool{}
	tools := slices.Clip(a.Tools)
	for _, next := range a.Handoffs {
		tools = append(tools, &Tool{Name: "transfer_to_" + next.Name, Routes: []route.Route{next.Route()}})
	}
	for _, tool := range tools {
		if names[tool.Name] {
			return fmt.Errorf("two tools are named %q; rename one", tool.Name)
		}
		names[tool.Name] = true
		if err := tool.Validate(); err != nil {
			return err
		}
	}
	return nil
}

func (a *Agent) validateLimits() error {
	l := a.Limits
	switch {
	case !namePattern.MatchString(a.Name):
		return errors.New("its name must be " + nameRule)
	case min(l.Turns, l.Crashes, l.Tries, l.Tokens) < 0 || l.Time < 0 || min(l.Corrections, l.TotalCorrections) < None:
		return errors.New("a limit is negative")
	case !slices.Contains([]OnFailure{"", FailureKeep, FailureUndo}, a.OnFailure):
		return fmt.Errorf("on_failure is %q; use keep or undo", a.OnFailure)
	}
	return cmp.Or(l.validateCost(), a.Retry.validate())
}

func (r Retry) validate() error {
	if r.Attempts < 0 || min(r.Base, r.Cap) < 0 || r.MaxWait < None {
		return errors.New("a retry setting is negative")
	}
	return nil
}

// Validate reports the first thing that would keep the tool from being called
// safely. The error matches belay.ErrUsage.
func (t *Tool) Validate() error {
	if !namePattern.MatchString(t.Name) {
		return refuse.Usagef("tool %q: its name must be %s", t.Name, nameRule)
	}
	if err := cmp.Or(t.validateParameters(), t.validateRoutes(), t.validatePolicy()); err != nil {
		return refuse.Usagef("tool %q: %w", t.Name, err)
	}
	return nil
}

func (t *Tool) validateParameters() error {
	// belay.NewTool returns no error. If it can derive no schema, it leaves the reason here.
	var reason string
	if json.Unmarshal(t.Parameters, &reason) == nil && reason != "" {
		return errors.New(reason)
	}
	compiled, err := schema.Compile(schema.OrAnyObject(t.Parameters))
	switch {
	case err != nil:
		return fmt.Errorf("its parameters are not a valid JSON Schema: %w", err)
	case !compiled.AllowsObject():
		return errors.New(`its parameters must have the type "object"; make the value a property of one`)
	}
	return nil
}

func (t *Tool) validateRoutes() error {
	if len(t.Routes) == 0 || slices.Contains(t.Routes, nil) {
		return errors.New("it has no route, or one that is nil")
	}
	for _, r := range t.Routes {
		if wait, ok := r.(route.Wait); ok {
			return t.validateWait(wait)
		}
		switch info := r.Info(); {
		case t.Effect == Keyed && !info.CarriesKey && !info.Degraded:
			return fmt.Errorf("it is keyed, but %s cannot carry a key; set key_arg on the route, or make the effect write", info.ID)
		case t.Effect.Writes() && info.Degraded:
			return errors.New("a static answer would report a write that never ran; remove that route, or make the effect read")
		}
	}
	return nil
}

func (t *Tool) validateWait(wait route.Wait) error {
	switch {
	case len(t.Routes) > 1 || t.Effect != Read:
		return errors.New("a wait must be its only route, and its effect must be read")
	case !slices.Contains([]route.WaitKind{route.Sleep, route.Signal, route.Ask}, wait.Kind):
		return fmt.Errorf("the kind of its wait is %q; use sleep, signal or ask", wait.Kind)
	case min(wait.Duration, wait.Timeout) < 0:
		return errors.New("the length and the timeout of its wait cannot be negative")
	case wait.Kind == route.Signal:
		return refuse.BadID("signal's name", wait.Name)
	}
	return nil
}

func (t *Tool) validateUndo() error {
	undo := UndoTool(t)
	switch {
	case t.Undo == nil:
		return nil
	case t.Effect == Read || len(InnerAgents(t)) == len(t.Routes):
		return errors.New("undo is for a call that changes something itself; an agent's own tools have theirs")
	case undo == nil:
		return nil
	case undo.Effect == Read:
		return errors.New("its undo changes something; make that effect write, keyed or idempotent")
	case !isWitness(undo.Routes[0]):
		return errors.New("its undo must reach the service; a static answer, a wait or an agent cannot be one")
	}
	if err := cmp.Or(undo.validateRoutes(), undo.validatePolicy()); err != nil {
		return fmt.Errorf("its undo: %w", err)
	}
	return nil
}

func (t *Tool) validatePolicy() error {
	delegates := len(InnerAgents(t)) == len(t.Routes)
	switch {
	case t.Effect == "" && !delegates:
		return errors.New("its effect must be stated: read, idempotent, keyed or write")
	case !slices.Contains([]Effect{"", Read, Idempotent, Keyed, Write}, t.Effect):
		return fmt.Errorf("its effect is %q; use read, idempotent, keyed or write", t.Effect)
	case !slices.Contains([]Repeat{"", RepeatSkip, RepeatRun, RepeatAsk, RepeatNever}, t.OnRepeat):
		return fmt.Errorf("on_repeat is %q; use skip, run, ask or never", t.OnRepeat)
	case !slices.Contains([]Exhausted{"", ExhaustedTell, ExhaustedEscalate}, t.OnExhausted):
		return fmt.Errorf("on_exhausted is %q; use tell or escalate", t.OnExhausted)
	case !slices.Contains([]Exhausted{"", ExhaustedTell, ExhaustedEscalate}, t.OnPermanent):
		return fmt.Errorf("on_permanent is %q; use tell or escalate", t.OnPermanent)
	case t.ApprovalExpires < 0:
		return errors.New("the time after which an approval expires cannot be negative")
	case len(t.OnceBy) > 0 && (!t.Effect.Writes() || len(InnerAgents(t)) > 0):
		return errors.New("once_by is for a write that is not an agent; make the effect write or keyed")
	case t.Check != nil && !isWitness(t.Check):
		return errors.New("its check must ask the service; a static answer or an agent proves nothing")
	case slices.ContainsFunc(t.ErrorWhen, isBroken):
		return errors.New("each rule of error_when needs a condition, and a class of package failure")
	case t.FoundWhen != nil && t.Check == nil:
		return errors.New("found_when needs a check")
	case min(t.Timeout, t.KeyTTL) < 0 || t.SettleAfter < None || t.Corrections < None:
		return errors.New("timeout, key_ttl, settle_after and corrections cannot be negative")
	}
	return cmp.Or(t.Retry.validate(), t.validateUndo())
}

func isBroken(rule failure.Rule) bool {
	_, err := failure.ParseClass(string(rule.Class))
	return err != nil || rule.When == nil
}

func isWitness(check route.Route) bool {
	_, isAgent := check.(agentRoute)
	_, isWait := check.(route.Wait)
	return !isAgent && !isWait && !check.Info().Degraded
}
