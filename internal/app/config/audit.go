package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
)

// Finding is a write that can make a run wait for a person.
type Finding struct {
	Agent string `json:"agent"`
	Tool  string `json:"tool"`
	// PausesIf holds [ReplyLost] or [AttemptsSpent], and [Undone], as far as they apply.
	PausesIf  []string   `json:"pauses_if"`
	Proposals []Proposal `json:"proposals"`
}

// What makes a write pause its run.
const (
	ReplyLost     = "reply_lost"
	AttemptsSpent = "attempts_spent"
	Undone        = "undone"
)

// Proposal is a guess from names and paths, which somebody who knows the service must confirm.
type Proposal struct {
	// Kind is "key", "effect", "check" or "undo".
	Kind string `json:"kind"`
	// If is what must be true of the service.
	If string `json:"if"`
	// YAML is to be merged into the file.
	YAML string `json:"yaml"`
}

// Audit looks through an agent's tools for the writes that can pause a run, and for what would spare that.
func (s *Setup) Audit(agent *belay.Agent, tools []*belay.Tool) (findings []Finding) {
	actions := s.built.actions(agent, tools)
	for _, w := range actions.offered {
		tool := w.tool()
		if !tool.Effect.Writes() {
			continue
		}
		f := Finding{Agent: agent.Name, Tool: tool.Name, Proposals: []Proposal{}}
		propose := func(p *Proposal) {
			if p != nil {
				p.YAML = s.entryYAML(agent, tool.Name, p.YAML)
				f.Proposals = append(f.Proposals, *p)
			}
		}
		if tool.Check == nil && tool.Effect == belay.Keyed {
			f.PausesIf = append(f.PausesIf, AttemptsSpent)
		} else if tool.Check == nil {
			f.PausesIf = append(f.PausesIf, ReplyLost)
			propose(w.proposeEffect())
		}
		if tool.Check == nil && !tool.ReadOnlyHint {
			propose(actions.best(w, proposeCheck))
		}
		if tool.Undo == nil && !tool.ReadOnlyHint {
			f.PausesIf = append(f.PausesIf, Undone)
			propose(actions.best(w, proposeUndo))
		}
		if len(f.PausesIf) > 0 {
			findings = append(findings, f)
		}
	}
	return findings
}

// entryYAML puts lines of "key: value" where a tool's entry stands.
func (s *Setup) entryYAML(agent *belay.Agent, tool, lines string) string {
	path := []string{"tools", tool}
	if agent != s.Agent() {
		path = append([]string{"agents", agent.Name}, path...)
	}
	var out strings.Builder
	for depth, key := range path {
		fmt.Fprintf(&out, "%s%s:\n", strings.Repeat("  ", depth), scalarYAML(key))
	}
	for line := range strings.SplitSeq(lines, "\n") {
		fmt.Fprintf(&out, "%s%s\n", strings.Repeat("  ", len(path)), line)
	}
	return out.String()
}

// likeKey matches the arguments with which services commonly drop repeats.
var likeKey = regexp.MustCompile(`(?i)idempoten|dedup|^(x-)?(client[-_]?)?request[-_]?(id|token)$|^client[-_]?token$`)

// proposeEffect finds the effect that would let a write with a lost reply be sent again.
func (w *action) proposeEffect() *Proposal {
	tool := w.tool()
	keyArgs := slices.DeleteFunc(sortedKeys(w.signature().Properties), func(name string) bool { return !likeKey.MatchString(name) || w.policyNames(name) })
	unguarded := len(tool.OnceBy) == 0
	keyed := *tool
	keyed.Effect = belay.Keyed
	switch {
	case tool.ReadOnlyHint && unguarded && tool.Undo == nil:
		return &Proposal{"effect", "it changes nothing, as its server claims", "effect: read"}
	case len(keyArgs) > 0 && w.stated == nil:
		return &Proposal{"key", "the service drops repeats of one " + keyArgs[0], "effect: keyed\nkey_arg: " + scalarYAML(keyArgs[0])}
	case len(keyArgs) > 0 && len(tool.Routes) == 1 && w.route != "" && !strings.Contains(w.route, "key_header:"):
		return &Proposal{"key", "the service drops repeats of one " + keyArgs[0], "effect: keyed\nroutes: [{" + w.route + ", key_arg: " + scalarYAML(keyArgs[0]) + "}]"}
	case (w.method == "PUT" || w.method == "DELETE") && len(tool.Routes) == 1 && unguarded:
		return &Proposal{"effect", "a second " + w.method + " changes nothing more, as HTTP intends", "effect: idempotent"}
	case keyed.Validate() != nil, w.operation != nil: // Its document shows no key.
		return nil
	case w.method == "":
		return &Proposal{"key", "the tool drops repeats of the key that its route gives it; otherwise this would repeat the write", "effect: keyed"}
	}
	return &Proposal{"key", "the service's manual says that it drops repeats of one " + cmp.Or(w.keyHeader, "Idempotency-Key") + " header; otherwise this would repeat the write", "effect: keyed"}
}

// policyNames reports whether the tool's entry has a use for an argument, which must then stay the model's.
func (w *action) policyNames(argument string) bool {
	return w.entry != nil && (slices.Contains(w.entry.OnceBy, argument) || len(w.entry.Guardrails)+len(w.entry.Approve.When) > 0 &&
		strings.Contains(flowYAML(w.written), plainJSON(argument)))
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
	otherValue  = regexp.MustCompile(`(?i)^(true|false|null|yes|no|on|off|y|n)$`)
)

func scalarYAML(text string) string {
	if plainScalar.MatchString(text) && !otherValue.MatchString(text) {
		return text
	}
	return plainJSON(strings.ReplaceAll(text, "${", "$${"))
}

// flowYAML writes a part of the file on one line, with its variables as they stand there.
func flowYAML(n *node) string {
	switch n.kind {
	case null:
		return "null"
	case scalar:
		if !n.quoted && (jsonNumber.MatchString(n.text) || n.text == "true" || n.text == "false") {
			return n.text
		}
		return plainJSON(n.text) // In quotes it stays valid when a secret in it is masked.
	}
	parts := make([]string, len(n.children))
	for i, e := range n.children {
		if parts[i] = flowYAML(e.value); n.kind == mapping {
			parts[i] = scalarYAML(e.key) + ": " + parts[i]
		}
	}
	if n.kind == list {
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
