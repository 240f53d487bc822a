package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/route"
)

// This file works out the policy of a call that runs in the client. The configuration goes first,
// then what the function's wrapper says, and a call of which neither says anything is a write.

// wrapped returns the claim with which a tool last came, or nil if it is not known to be wrapped.
func (r *HostedRun) wrapped(called string) *event.Claim {
	return View(r, func(run *state.Run) *event.Claim { return run.Gateway.Wrapped[called] })
}

// clientTool returns the policy for a call that runs in the client. It has no routes yet.
func (r *HostedRun) clientTool(call state.Step) *belaytype.Tool {
	claim := cmp.Or(call.Claim, r.wrapped(call.Tool), &event.Claim{Name: call.Tool, Effect: belaytype.Write})
	tool := belaytype.Tool{Name: claim.Name}
	if call.Steering && call.Claim == nil {
		tool.Effect = belaytype.Read
	}
	if call.Waits() {
		return &belaytype.Tool{Name: claim.Name, Effect: belaytype.Read, KeepTokens: true}
	}
	if declared := cmp.Or(r.host.Declared[call.Tool], r.host.Declared[claim.Name]); declared != nil {
		tool = *declared
	} else if own := r.OwnTool(call.Tool); own != nil && own.Name == call.Tool {
		tool = *own
	}
	applyClaim(&tool, claim)
	if call.Claim != nil && call.Claim.Policy.Approve {
		tool.NeedsApproval = always
	}
	if call.Edited && call.Claim != nil {
		tool.Guardrails = append(slices.Clip(tool.Guardrails), r.sameShape(call))
	}
	// Code reads the result of a standalone step, and must get on a replay what it got at first.
	tool.KeepTokens = tool.KeepTokens || call.Standalone()
	return &tool
}

func always(context.Context, json.RawMessage) bool { return true }

// sameShape holds a function's edited arguments to the names and the JSON types of those that it came
// with, since Belay has no schema of them. A null stands for any type.
func (r *HostedRun) sameShape(call state.Step) belaytype.Guardrail {
	return func(context.Context, string) error {
		edited := turn.NewCall(call, nil, r.x.Unseal).Values
		original := turn.NewCall(state.Step{Arguments: *call.Original}, nil, r.x.Unseal).Values
		names := slices.Sorted(maps.Keys(original))
		if !slices.Equal(slices.Sorted(maps.Keys(edited)), names) {
			return fmt.Errorf("they must have exactly the names %q", names)
		}
		for _, name := range names {
			if was, is := original[name], edited[name]; was != nil && is != nil && reflect.TypeOf(was) != reflect.TypeOf(is) {
				return fmt.Errorf("%q must keep its JSON type", name)
			}
		}
		return nil
	}
}

// applyClaim fills in what a tool leaves open from the claim of its function.
func applyClaim(tool *belaytype.Tool, claim *event.Claim) {
	p, retry := &claim.Policy, &tool.Retry
	tool.Effect = cmp.Or(tool.Effect, claim.Effect)
	retry.Attempts, retry.Base = cmp.Or(retry.Attempts, p.Attempts), cmp.Or(retry.Base, p.Base.Duration())
	retry.Cap, retry.MaxWait = cmp.Or(retry.Cap, p.Cap.Duration()), cmp.Or(retry.MaxWait, p.MaxWait.Duration())
	tool.Timeout, tool.KeyTTL = cmp.Or(tool.Timeout, p.Timeout.Duration()), cmp.Or(tool.KeyTTL, p.KeyTTL.Duration())
	tool.SettleAfter = cmp.Or(tool.SettleAfter, p.SettleAfter.Duration())
	tool.OnRepeat, tool.Corrections = cmp.Or(tool.OnRepeat, p.OnRepeat), cmp.Or(tool.Corrections, p.Corrections)
	tool.OnExhausted, tool.OnPermanent = cmp.Or(tool.OnExhausted, p.OnExhausted), cmp.Or(tool.OnPermanent, p.OnPermanent)
	if p.Approve || tool.NeedsApproval != nil {
		tool.ApprovalExpires = cmp.Or(tool.ApprovalExpires, p.ApprovalExpires.Duration())
	}
	if len(tool.OnceBy) == 0 {
		tool.OnceBy = p.OnceBy
	}
}

// undoHelper stands for a function's undo among its helpers.
const undoHelper = "(undo)"

// routeToClient gives a tool the client's functions for its routes, and for its check and its undo if the
// configuration has none. The claim is nil for a plain tool.
func routeToClient(tool *belaytype.Tool, claim *event.Claim, client *step.Client) {
	claim = cmp.Or(claim, new(event.Claim))
	if wait := claim.Policy.Wait; wait != nil {
		tool.Routes = []route.Route{route.Wait{Kind: wait.Kind, Name: wait.Name, Duration: wait.Duration.Duration(), Timeout: wait.Timeout.Duration()}}
		return
	}
	tool.Routes = []route.Route{client.Route(claim.Name)}
	for _, name := range claim.Policy.Fallbacks {
		tool.Routes = append(tool.Routes, client.Helper(claim.Name, name))
	}
	if tool.Check == nil && claim.Policy.Check {
		tool.Check = client.Helper(claim.Name, "(check)")
	}
	switch undo := claim.Policy.Undo; {
	case undo == nil || tool.Undo != nil:
	case undo.None:
		tool.Undo = new(belaytype.Undo)
	default:
		if tool.Undo = (&belaytype.Undo{Route: client.Helper(claim.Name, undoHelper), Effect: undo.Effect}); undo.Check {
			tool.Undo.Check = client.Helper(claim.Name, "(undo's check)")
		}
	}
}

// validateClaim holds a wrapper's policy to the rules for any tool's.
func validateClaim(claim *event.Claim) error {
	tool := belaytype.Tool{Name: claim.Name}
	if applyClaim(&tool, claim); claim.Policy.Approve {
		tool.NeedsApproval = always
	}
	return validateInClient(tool, claim)
}

// ValidateDeclared is [belaytype.Tool.Validate] for a tool that runs in the client, and so has no routes.
func ValidateDeclared(tool belaytype.Tool) error { return validateInClient(tool, nil) }

func validateInClient(tool belaytype.Tool, claim *event.Claim) error {
	// Clients and MCP servers have their own rules for names.
	tool.Name = cmp.Or(notInName.ReplaceAllString(tool.Name[:min(len(tool.Name), 64)], "_"), "tool")
	tool.Effect = cmp.Or(tool.Effect, belaytype.Write)
	routeToClient(&tool, claim, &step.Client{Keyed: true})
	return tool.Validate()
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
