package wire

import (
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// ClientTool is a tool as its client knows it. A model of another format knows every tool as a
// function with a plain name.
type ClientTool struct {
	Namespace, Name string
	// FreeText is set for one of OpenAI's custom tools, whose input is any text.
	FreeText bool
}

// freeTextField is the one argument of the function that stands for a tool with [ClientTool.FreeText].
const freeTextField = "input"

var plainName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)

// alias returns a name for the tool that every provider accepts.
func (t ClientTool) alias() string {
	name := t.Name
	if t.Namespace != "" && t.Namespace != "functions" { // That is the namespace of tools that have none.
		name = t.Namespace + "__" + name
	}
	if plainName.MatchString(name) {
		return name
	}
	plain := notInName.ReplaceAllString(name, "_")
	if plain == "" || plain[0] <= '9' {
		plain = "_" + plain
	}
	return plain[:min(len(plain), 55)] + "_" + schema.Digest(name)[:8]
}

// Offer adds a tool. Strict is whether the client has asked its provider to enforce the schema.
func (p *Portable) Offer(tool ClientTool, description string, parameters gjson.Result, strict bool) {
	name := tool.alias()
	if earlier, taken := p.offered[name]; taken {
		if earlier != tool {
			p.Refuse("two tools that would both be named %q", name)
		}
		return
	}
	if strict {
		p.LeaveOut("strict")
	}
	offered := model.Tool{Name: name, Description: description}
	if parameters.IsObject() {
		offered.Parameters = Raw(parameters.Raw)
	}
	p.offered[name], p.Tools = tool, append(p.Tools, offered)
}

// OfferFreeText adds one of OpenAI's custom tools. No other format can enforce its grammar, so the model is shown that.
func (p *Portable) OfferFreeText(tool ClientTool, description, syntax, grammar string) {
	input := "The tool's whole input, as plain text."
	if grammar != "" {
		input += " It must follow this " + syntax + " grammar:\n" + grammar
	}
	tool.FreeText = true
	p.Offer(tool, description, gjson.Parse(Encode(Object{"type": "object", "required": []string{freeTextField},
		"properties": Object{freeTextField: Object{"type": "string", "description": input}}})), false)
}

// Choose records a tool choice, once the tools have been offered. Its mode is one of OpenAI's words. If it
// names tools, the model is offered no others.
func (p *Portable) Choose(mode string, names ...string) {
	switch mode {
	case "", "auto":
	case "none":
		p.NoCalls = true
	case "required", "any":
		p.Forced = true
	default:
		p.Refuse("the tool choice %.60q", mode)
	}
	if len(names) == 0 {
		return
	}
	allowed := map[string]bool{}
	for _, name := range names {
		allowed[name] = true
	}
	if p.Tools = slices.DeleteFunc(p.Tools, func(tool model.Tool) bool { return !allowed[p.offered[tool.Name].Name] }); len(p.Tools) == 0 {
		p.Refuse("a tool choice that names no tool on offer")
	}
}

// OnlyChoice returns the tool that the model must call, or "" if it has a choice.
func (p *Portable) OnlyChoice() string {
	if p.Forced && len(p.Tools) == 1 {
		return p.Tools[0].Name
	}
	return ""
}
