package turn

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A model sometimes writes a call into its text, in the notation that it was trained on, and its
// server passes that on as an answer. This file tells such a call from an answer that only shows one.

// notation is a way to write a call. Its pattern captures the tool's name. Whoever has put its
// sign into the instructions or the prompt is talking about that notation, or asking for it.
type notation struct {
	sign    string
	pattern *regexp.Regexp
}

const toolName = `(?:functions[.:]|default_api[.:])?([\w-]+)`

var notations = []notation{
	{"invoke name", regexp.MustCompile(`<[^<>\n]{0,20}invoke\s+name\s*=\s*["']` + toolName)},
	{"<function", regexp.MustCompile(`<function(?:_call)?(?:=|\s+name\s*=\s*)["']?` + toolName)},
	{"<tool", regexp.MustCompile(`<tool(?:_call|_use)?\s+name\s*=\s*["']` + toolName)},
	{"<tool", regexp.MustCompile(`<\|?(?:\w+:)?(?:tool|function)_?(?:call|use|code)s?\|?>\s*(?:<(?:tool_|function_)?name>|call:|\[?\s*\{[^{}]*?["'](?:name|tool)["']\s*:\s*["'])?\s*` + toolName)},
	{"<tool", regexp.MustCompile(`"name"\s*:\s*"` + toolName + `"\s*\}\s*</tool_call>`)},
	{"TOOL_CALL", regexp.MustCompile(`\[TOOL_CALLS?\]\s*(?:\[?\s*\{\s*"name"\s*:\s*")?` + toolName)},
	{"tool_call_begin", regexp.MustCompile(`<[|｜]tool[_▁](?:call[_▁]begin|sep)[|｜]>\s*` + toolName)},
	{"to=functions", regexp.MustCompile(`to=functions\.([\w-]+)`)},
	{"python_tag", regexp.MustCompile(`<\|python_tag\|>\s*(?:\{[^{}]*?"name"\s*:\s*")?` + toolName)},
	{"Action Input", regexp.MustCompile(`(?m)^Action:\s*` + toolName + `\s*\nAction Input:`)},
}

var (
	// wholeCalls are notations that ordinary text could match, so they count only as the whole answer.
	wholeCalls = regexp.MustCompile(`(?s)^(?:<([\w-]+)>\s*<\w+>.*>|(?:\[|print\()?` + toolName + `\((?:\{.*|\w+=.*)?\)\]?)$`)
	code       = regexp.MustCompile("(?s)```.*?(?:```|$)|`[^`\n]*`")
	lastFence  = regexp.MustCompile("(?s)^(.*)```[\\w-]*\\s*(.*?)\\s*```$")
	lastJSON   = regexp.MustCompile(`(?m)(?:^|[:.])[ \t]*([\[{])`)
	// announces and illustrates are how the text before a call says whether it is meant to run.
	announces   = regexp.MustCompile(`(?i)\b(I['’]ll|I will|I['’]m going to|I am going to|I need to|let me|let['’]s|calling|now)\b`)
	illustrates = regexp.MustCompile(`(?i)\b(examples?|e\.g|would|could|you (can|may|should)|how|like|format|payload|syntax|sent|used|called|made)\b`)
)

// writtenCall returns the name of an offered tool whose call stands in an answer as text, or "".
func (a Answer) writtenCall() string {
	text := strings.TrimSpace(a.Text)
	if len(a.Tools) == 0 || !strings.ContainsAny(text, "<[{(=") && !strings.Contains(text, "Action Input") {
		return ""
	}
	if name := a.markedCall(code.ReplaceAllString(text, "")); name != "" {
		return name
	}
	if fenced := lastFence.FindStringSubmatch(text); fenced != nil {
		if lead := strings.TrimSpace(fenced[1]); lead != "" && (!announces.MatchString(lead) || illustrates.MatchString(lead)) {
			return ""
		}
		return cmp.Or(a.markedCall(fenced[2]), a.wholeCall(fenced[2]))
	}
	if name := a.wholeCall(text); name != "" {
		return name
	}
	if at := lastJSON.FindStringSubmatchIndex(text); at != nil && !illustrates.MatchString(text[:at[2]]) {
		return a.wholeCall(text[at[2]:])
	}
	return ""
}

func (a Answer) markedCall(text string) string {
	for _, n := range notations {
		for _, found := range n.pattern.FindAllStringSubmatch(text, -1) {
			if slices.Contains(a.Tools, found[1]) && !a.asksFor(n.sign) {
				return found[1]
			}
		}
	}
	return ""
}

// wholeCall returns the offered tool of which the text is a call and nothing else.
func (a Answer) wholeCall(text string) string {
	name, sign := "", ""
	if found := wholeCalls.FindStringSubmatch(text); found != nil {
		if name, sign = found[1], "<"+found[1]; name == "" {
			name, sign = found[2], found[2]+"("
		}
	} else if gjson.Valid(text) || gjson.Valid("["+strings.ReplaceAll(text, "\n", ",")+"]") { // Several calls come one to a line.
		name, sign = jsonCall(gjson.Parse(text))
	}
	if !slices.Contains(a.Tools, name) || a.asksFor(sign) {
		return ""
	}
	return name
}

// jsonCall returns the tool that a value calls, and the key of its arguments, quoted.
func jsonCall(value gjson.Result) (name, key string) {
	for _, path := range []string{"0", "tool_calls", "tool_call", "function_call", "functionCall", "function", "tool_uses"} {
		if inner := value.Get(path); inner.Type == gjson.JSON {
			value = inner
			if value.IsArray() {
				value = value.Get("0")
			}
		}
	}
	if value.Get("description").Exists() { // It describes a tool.
		return "", ""
	}
	for _, field := range []string{"name", "tool", "tool_name", "function", "action", "recipient_name"} {
		name = cmp.Or(name, strings.TrimPrefix(value.Get(field).Str, "functions."))
	}
	for _, field := range []string{"arguments", "parameters", "args", "params", "input", "tool_input", "action_input"} {
		if value.Get(field).Exists() {
			return name, `"` + field + `"`
		}
	}
	return "", ""
}

func (a Answer) asksFor(sign string) bool {
	return slices.ContainsFunc(a.Asked, func(text string) bool { return strings.Contains(text, sign) })
}
