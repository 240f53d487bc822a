package notify

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/shell"
	"github.com/belay/belay/journal"
)

// What a message may hold.
const (
	maxSample = 10
	maxReason = 500
	maxName   = 200
)

// alert is one thing that a person should know of. Its JSON is a contract with receivers.
type alert struct {
	ID       string         `json:"id"`
	At       time.Time      `json:"at"`
	RunID    string         `json:"run_id,omitempty"`
	Agent    string         `json:"agent,omitempty"`
	Scope    string         `json:"scope,omitempty"`
	Undoing  bool           `json:"undoing,omitempty"`
	Status   event.Status   `json:"status,omitempty"`
	Step     string         `json:"step,omitempty"`
	Tool     string         `json:"tool,omitempty"`
	Route    string         `json:"route,omitempty"`
	Kind     event.HoldKind `json:"kind,omitempty"`
	HasRun   bool           `json:"has_run,omitempty"`
	Undoes   string         `json:"undoes,omitempty"`
	Until    time.Time      `json:"until,omitzero"`
	Reason   string         `json:"reason"`
	Attempts int            `json:"attempts,omitempty"`
	Failures int            `json:"failures,omitempty"`
	Commands []string       `json:"commands,omitempty"`
	URL      string         `json:"url,omitempty"`
}

// group counts alerts, and keeps the first few.
type group struct {
	Count  int     `json:"count"`
	Alerts []alert `json:"alerts"`
}

func (g *group) add(a alert) {
	if g.Count++; len(g.Alerts) < maxSample {
		g.Alerts = append(g.Alerts, a)
	}
}

// message is a group that is on its way.
type message struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
	group
	// Receipts are stored once the message is delivered.
	Receipts receipts `json:"receipts,omitempty"`
}

// digest returns an id for values that JSON can hold.
func digest(values ...any) string {
	sum := sha256.Sum256(schema.JSON(values))
	return hex.EncodeToString(sum[:16])
}

// writer turns messages into the bodies of requests.
type writer struct {
	store     journal.Store
	masker    *mask.Masker
	inspector string
	flags     func(command string) []string
}

// tidy masks an alert's text, and makes each piece one short line.
func (w writer) tidy(a alert) alert {
	a.Reason = line(w.masker.All(a.Reason), maxReason)
	for _, name := range []*string{&a.Agent, &a.Scope, &a.Tool, &a.Route} {
		*name = line(w.masker.Known(*name), maxName)
	}
	return a
}

func line(text string, limit int) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool { return r == ' ' || mask.Steers(r) })
	return strings.ReplaceAll(mask.Cut(strings.Join(words, " "), limit), "\n", " ")
}

func (w writer) body(ctx context.Context, format Format, event Event, m *message) []byte {
	g := group{m.Count, slices.Clone(m.Alerts)}
	for i, a := range g.Alerts {
		if a.RunID != "" {
			g.Alerts[i] = w.advise(ctx, a)
		}
	}
	if format == Slack {
		return schema.JSON(slackMessageOf(event, g))
	}
	return schema.JSON(struct {
		Type      Event     `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      group     `json:"data"`
	}{event, m.At, g})
}

// advise adds what a person can do about a run.
func (w writer) advise(ctx context.Context, a alert) alert {
	if w.inspector != "" {
		a.URL = w.inspector + "/#/runs/" + strings.ReplaceAll(url.QueryEscape(a.RunID), "+", "%20")
	}
	operands := []string{a.RunID, a.Step}
	offer := func(name string, flags ...string) {
		if w.flags != nil {
			flags = append(flags, w.flags(name)...)
		}
		a.Commands = append(a.Commands, w.masker.Known(shell.Belay(name, operands, flags...)))
	}
	switch a.Kind {
	case event.Approval:
		offer("approve")
		offer("deny")
	case event.ForAnswer:
		operands = append(operands, "ANSWER")
		offer("answer")
		operands = operands[:2]
		offer("deny")
	case event.Unknown, event.Escalated:
		offer("resolve", "--done", "RESULT")
		if !a.HasRun {
			offer("resolve", shell.NotRun(a.Attempts)...)
		}
		if a.Kind == event.Escalated {
			offer("deny")
		}
	case event.ForProgram:
		offer("resolve", "--done", "RESULT")
		offer("deny")
	default:
		operands = operands[:1]
		offer("show")
		// A run that can no longer be read is still worth its alert.
		if run := state.New(a.RunID); step.Read(ctx, w.store, run, nil) == nil {
			a.Tool, a.Scope = line(run.Step(a.Step).Tool, maxName), w.masker.Known(run.Start.Scope)
			if run.Start.Door == event.Agent && !a.Undoing {
				offer("resume")
			}
		}
	}
	return a
}

// headline sums up a group in Belay's own words.
func headline(event Event, g group) string {
	forms := map[Event][2]string{
		RunPaused:     {"a paused run needs a decision", "paused runs need %d decisions"},
		RunFailed:     {"a run failed", "runs failed %d times"},
		BreakerOpened: {"a breaker opened", "%d breakers opened"},
		ToolFailing:   {"a tool is failing", "%d tools are failing"},
	}[event]
	if event == RunPaused && slices.ContainsFunc(g.Alerts, func(a alert) bool { return a.Status != "" }) {
		forms = [2]string{"a run that has ended needs a decision", "runs need %d decisions"}
	}
	if g.Count == 1 && len(g.Alerts) == 1 {
		switch a := g.Alerts[0]; {
		case a.Undoing && event == RunFailed:
			forms[0] = "a run failed, and is being undone"
		case belaytype.Status(a.Status) == belaytype.StatusRunning:
			forms[0] = "a run that has gone silent needs a decision"
		case a.Undoing && a.Status == "":
			forms[0] = "the undoing of a run needs a decision"
		}
	}
	if g.Count == 1 {
		return "Belay: " + forms[0]
	}
	return "Belay: " + fmt.Sprintf(forms[1], g.Count)
}
