package notify

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/engine/event"
)

const (
	// slackSample keeps a message short, and within Slack's 50 blocks.
	slackSample = 5
	// slackText is the most characters that Slack takes in a block.
	slackText = 3000
)

// slackMessage has only Belay's own words where Slack reads markup. All that comes from
// a user, a model or a tool is plain_text, which has no mentions, links or formatting.
type slackMessage struct {
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	UnfurlLinks bool         `json:"unfurl_links"`
}

type slackBlock struct {
	Type string         `json:"type"`
	Text map[string]any `json:"text,omitempty"`
}

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// section adds a block, unless Slack would refuse the whole message for its length.
func (m *slackMessage) section(text string, object map[string]any) {
	if object["text"] = text; utf8.RuneCountInString(text) <= slackText {
		m.Blocks = append(m.Blocks, slackBlock{"section", object})
	}
}

func (m *slackMessage) plain(text string) {
	m.section(slackEscapes.Replace(text), map[string]any{"type": "plain_text", "emoji": false})
}

func (m *slackMessage) markup(text string) {
	m.section(text, map[string]any{"type": "mrkdwn", "verbatim": true})
}

func slackMessageOf(event Event, g group) *slackMessage {
	m := &slackMessage{Text: headline(event, g)}
	m.markup("*" + m.Text + "*")
	shown := g.Alerts[:min(len(g.Alerts), slackSample)]
	for _, a := range shown {
		m.Blocks = append(m.Blocks, slackBlock{Type: "divider"})
		m.plain(subject(a))
		if a.Reason != "" {
			m.plain(a.Reason)
		}
		for _, command := range a.Commands {
			m.plain(command)
		}
		if a.URL != "" {
			m.markup("<" + slackEscapes.Replace(a.URL) + "|Open the run>")
		}
	}
	if more := g.Count - len(shown); more > 0 {
		m.markup(fmt.Sprintf("_and %d more_", more))
	}
	return m
}

// subject names what an alert is about.
func subject(a alert) string {
	switch {
	case a.Route != "":
		return "Route " + a.Route
	case a.RunID == "":
		return "Tool " + a.Tool
	}
	text := fmt.Sprintf("Run %s of %s", a.RunID, a.Agent)
	if a.Status != "" {
		text += fmt.Sprintf(" (%s)", a.Status)
	}
	if a.Step != "" {
		text += ", step " + a.Step
	}
	if a.Tool != "" {
		text += " (" + a.Tool + ")"
	}
	var need string
	switch {
	case a.HasRun:
		need = ": it has run, but the flow did not replay it"
	case a.Kind == event.Unknown && a.Tool == "":
		need = ": the provider may have run its own tools"
	case a.Kind == event.Unknown:
		need = ": it may or may not have run"
	case a.Kind == event.Approval:
		need = ": it needs approval"
	case a.Kind == event.Escalated:
		need = ": it has no route left"
	}
	return line(text, slackText/len("&amp;")-50) + need
}
