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
	return line(text, slackText/len("&amp;")-50) + need(a)
}

// need says what a step waits for, and what the decisions mean where an undo changes that.
func need(a alert) string {
	switch {
	case a.HasRun:
		return ": it has run, but the flow did not replay it"
	case a.Kind == event.ForAnswer:
		return ": it asks a question"
	case a.Kind == event.ForProgram:
		return ": the write still stands, and the run's program undoes it when it is started again. --done says that you have undone it, and deny leaves the write"
	case a.Undoes != "" && a.Kind == event.Unknown:
		return ": the undo may or may not have run. --done says that the write is undone, and --not-run sends the undo again"
	case a.Undoes != "":
		return ": the write still stands. --done says that you have undone it, --not-run sends the undo, and deny leaves the write"
	case a.Kind == event.Unknown && a.Undoing:
		return ": it may or may not have run, and nothing is undone until that is known. It is not sent again"
	case a.Kind == event.Unknown && a.Tool == "":
		return ": the provider may have run its own tools"
	case a.Kind == event.Unknown:
		return ": it may or may not have run"
	case a.Kind == event.Approval:
		return ": it needs approval"
	case a.Kind == event.Escalated:
		return ": it has no route left"
	case a.Undoing:
		return ": its writes are being taken back"
	}
	return ""
}
