package turn

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A model sometimes writes a call into its text, in the notation that it was trained on, and its
// server passes that on as an answer. This file tells such a call from an answer that only shows one.

// notation is a way to mark a call. Its pattern captures the tool's name. Whoever has put its
// sign into the instructions or the prompt is talking about that notation, or asking for it.
// A notation without a sign goes by the marker that it has matched.
type notation struct {
	sign    string
	pattern *regexp.Regexp
}

const (
	toolName = `(?:functions[.:]|default_api[.:])?([\w-]+)`
	// anyMarker opens a call. Each family of models has its own spelling, made of the same few words.
	anyMarker = `(?i:<[^<>\s]{0,24}(?:(?:tool|function)_?(?:call|use|code|request)|mcp_tool|start_action)[^<>\s]{0,12}|<tools>\s*\{|\btoolscall|` +
		`\[tool_(?:call|request)s?|\bfunctools\[)`
)

var notations = []notation{
	{"invoke name", regexp.MustCompile(`<[^<>\n]{0,20}invoke\s+name\s*=\s*["']` + toolName)},
	{"<function", regexp.MustCompile(`<function(?:=|\s+name\s*=\s*)["']?` + toolName)},
	{"<tool", regexp.MustCompile(`<tool\s+name\s*=\s*["']` + toolName)},
	{"<tool", regexp.MustCompile(`"name"\s*:\s*"` + toolName + `"\s*\}\s*</tool_call>`)},
	{"", regexp.MustCompile(anyMarker + `[\s>\]\[:]{1,12}(?:call:)?` + toolName)},
	{"", regexp.MustCompile(anyMarker + `(?s:.{0,200}?)\b(?:name|tool|tool_name|function_name)["']?\s*[:=>]\s*["']?` + toolName)},
	{"tool call]", regexp.MustCompile(`(?i:\[(?:tool call|calling tool)):?\s*` + toolName + `\]?\s*(?:[({]|\nArguments)`)},
	{"tool_call_begin", regexp.MustCompile(`<[|｜]tool[_▁](?:call[_▁]begin|sep)[|｜]>\s*` + toolName)},
	{"to=", regexp.MustCompile(`(?:to=functions\.|<\|channel\|>\w+ to=)` + toolName)},
	{"[ARGS]", regexp.MustCompile(`([\w-]+)\[ARGS\]\s*\{`)},
	{"call:", regexp.MustCompile(`\bcall:` + toolName + `\{`)},
	{"python_tag", regexp.MustCompile(`<\|python_tag\|>\s*(?:\{[^{}]*?"name"\s*:\s*")?` + toolName)},
	{"Action Input", regexp.MustCompile(`(?m)^Action:\s*` + toolName + `\s*\nAction Input:`)},
}

var (
	marker    = regexp.MustCompile(anyMarker)
	code      = regexp.MustCompile("(?s)```.*?(?:```|$)|`[^`\n]*`")
	lastFence = regexp.MustCompile("(?s)^(.*)```[\\w-]*\\s*(.*?)\\s*```$")
	// firstJSON and firstExpression find where a call with no marker may begin, after some words.
	firstJSON       = regexp.MustCompile(`(?m)(?:^|[:.!])[ \t]*([\[{])`)
	firstExpression = regexp.MustCompile(`(?m)^(<[\w-]+[ >]|[\w.-]+\()`)
	sentenceEnd     = regexp.MustCompile(`(?s)^.*[^g][.!?](?:\s|$)`) // The g is that of "e.g.".
	// announces and illustrates are how the words around a call say whether it is meant to run.
	announces = regexp.MustCompile(`(?i)\b(I['’]ll|I will|I['’]m going to|I am going to|I need to|I(['’]d| would) like to|let me|let['’]s|calling)\b`)
	agrees    = regexp.MustCompile(`(?i)\bnow\b|^(sure|ok|okay|certainly|of course)\W*$`)

	illustrates = regexp.MustCompile(`(?i)\b(examples?|e\.g|would|could|might|you (can|may|should)|how|like|format|payload|syntax|` +
		`sent|used|called|made|wrote|shows?|log|entry)\b`)
)

// writtenCall returns the name of an offered tool whose call stands in an answer as text, or "".
func (a Answer) writtenCall(rules Rules) string {
	text := strings.TrimSpace(a.Text)
	if len(a.Tools) == 0 || !strings.ContainsAny(text, "<[{(=") && !strings.Contains(text, "Action Input") {
		return ""
	}
	if name := a.markedCall(code.ReplaceAllString(text, "")); name != "" {
		return name
	}
	if fenced := lastFence.FindStringSubmatch(text); fenced != nil {
		lead := strings.TrimSpace(fenced[1])
		if lead != "" && (!announces.MatchString(lead) && !agrees.MatchString(lead) || illustrates.MatchString(lead)) {
			return ""
		}
		return cmp.Or(a.markedCall(fenced[2]), a.bareCall(fenced[2], rules))
	}
	if name := a.bareCall(text, rules); name != "" {
		return name
	}
	for _, start := range []*regexp.Regexp{firstJSON, firstExpression} {
		at := start.FindStringSubmatchIndex(text)
		if at == nil {
			continue
		}
		// An expression, such as charge(invoice=17), may well be a report, so it must be announced.
		lead := text[:at[2]]
		meant := announces.MatchString(lastSentence(lead)) || announces.MatchString(lastSentence(strings.TrimRight(lead, ".!\n ")))
		if strings.Contains(lead, "```") || !meant && (start == firstExpression || illustrates.MatchString(lead)) {
			continue
		}
		if name := a.bareCall(text[at[2]:], rules); name != "" {
			return name
		}
	}
	return ""
}

// markedCall returns the offered tool that follows the marker of a call, unless its sentence only shows that call.
func (a Answer) markedCall(text string) string {
	for _, n := range notations {
		for _, at := range n.pattern.FindAllStringSubmatchIndex(text, -1) {
			name := text[at[2]:at[3]]
			if !slices.Contains(a.Tools, name) {
				continue
			}
			if a.asksFor(cmp.Or(n.sign, marker.FindString(text[at[0]:at[1]]))) {
				break
			}
			if lead := lastSentence(text[:at[0]]); !illustrates.MatchString(lead) || announces.MatchString(lead) {
				return name
			}
		}
	}
	return ""
}

// lastSentence returns the sentence that a text has begun and not ended.
func lastSentence(text string) string {
	const longest = 200
	return sentenceEnd.ReplaceAllString(text[max(0, len(text)-longest):], "")
}

func (a Answer) asksFor(sign string) bool {
	return slices.ContainsFunc(a.Asked, func(text string) bool { return strings.Contains(text, sign) })
}
