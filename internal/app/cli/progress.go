package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
)

// progress shows a run as it goes: the model's text on stdout, and the rest on
// stderr.
type progress struct {
	out, err *screen
	// json is set if stdout is kept for the result.
	json, live, quiet bool
	noticed           map[string]bool

	mu sync.Mutex
	// step is the one whose text is on stdout, and text is all of that.
	step string
	text strings.Builder
	// midLine is set if stdout's last line has no end yet.
	midLine bool
	// lastError is the last attempt's message, which its step's end often repeats.
	lastError string
	// The columns widen to the longest id and name so far, within limits.
	idWidth, nameWidth int
}

func (a *app) newProgress(options runOptions) *progress {
	return &progress{
		out: a.out, err: a.err, json: a.json, quiet: options.quiet,
		live: !a.json && (options.stream || a.out.terminal), noticed: map[string]bool{},
		idWidth: 4, nameWidth: 16,
	}
}

func (p *progress) show(e belay.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e.Kind {
	case belay.EventText:
		if p.live {
			p.stream(e)
		}
	case belay.EventReset:
		if p.text.Len() > 0 {
			p.endLine()
			p.text.Reset()
			// Even --quiet says this, or the text would pass for part of the answer.
			p.err.printf("%s\n", p.err.paint(yellow, "The text above is withdrawn."))
		}
	case belay.EventStepStarted:
		switch {
		case e.Step.Kind == belay.KindUndo: // It may turn out to need a person, and send nothing.
			p.line(e.Step, plain, "starting", e.Step.Arguments, "")
		case e.Step.Tool != "":
			p.line(e.Step, plain, "calling", e.Step.Arguments, "")
		default:
			p.line(e.Step, dim, "asking", "", "")
		}
	case belay.EventAttempt:
		p.line(e.Step, colourOf(e.Attempt.Class), verdict(e.Attempt), join(" ", e.Attempt.Route, sequel(e.Attempt)), e.Attempt.Message)
		p.lastError = e.Attempt.Message
	case belay.EventStepEnded:
		if e.Step.ID == p.step {
			p.endLine()
		}
		switch c := colourOf(e.Step.Status); {
		case c == green && e.Step.Kind == belay.KindModel:
		case c == green, e.Step.Status == belay.StepDegraded:
			p.line(e.Step, c, string(e.Step.Status), e.Step.Text, "")
		case e.Step.Text == p.lastError:
			p.line(e.Step, c, string(e.Step.Status), "", "")
		default:
			p.line(e.Step, c, string(e.Step.Status), "", e.Step.Text)
		}
	case belay.EventNotice:
		if !p.quiet {
			p.noticed[e.Text] = true
			p.makeWay()
			p.err.printf("%s\n", p.err.paint(yellow, oneLine(e.Text)))
		}
	case belay.EventResult:
		p.endLine()
	}
}

func (p *progress) stream(e belay.Event) {
	if e.Step != nil && e.Step.ID != p.step {
		p.endLine()
		p.text.Reset()
		p.step = e.Step.ID
	}
	p.text.WriteString(e.Text)
	p.write(e.Text)
}

func (p *progress) write(text string) {
	if p.out.terminal {
		// A CRLF can be split between two pieces.
		text = harmless(strings.TrimSuffix(text, "\r"))
	}
	if text != "" {
		p.out.printf("%s", text)
		p.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (p *progress) endLine() {
	if p.midLine {
		p.write("\n")
	}
}

// makeWay ends the model's line if stderr is about to write on it.
func (p *progress) makeWay() {
	if p.out.terminal && p.err.terminal {
		p.endLine()
	}
}

// line says what a step is doing, and under that what went wrong, if anything.
func (p *progress) line(step *belay.Step, c colour, word, detail, why string) {
	if p.quiet {
		return
	}
	p.makeWay()
	id, name, word := pad(oneLine(step.ID), p.idWidth), pad(nameOf(step), p.nameWidth), oneLine(word)
	p.idWidth, p.nameWidth = min(widthOf(id), 12), min(widthOf(name), 24)
	detail = shorten(detail, max(p.err.columns-widthOf(id+name+word)-4, 20))
	line := fmt.Sprintf("%s %s %s  %s", p.err.paint(dim, id), name, p.err.paint(c, word), p.err.paint(dim, detail))
	p.err.printf("%s\n", strings.TrimRight(line, " "))
	p.err.paragraph(pad("", widthOf(id)+3), dim, why, briefLines)
}

// answer prints the final answer, unless it has just been streamed.
func (p *progress) answer(output string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	streamed := p.live && strings.TrimSpace(p.text.String()) == strings.TrimSpace(output)
	if !p.json && !streamed {
		p.write(output)
		p.endLine()
	}
}

// announce prints a message on a line of its own, after any ^C.
func (p *progress) announce(what, next string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err.terminal {
		p.err.printf("\n")
		p.midLine = p.midLine && !p.out.terminal
	}
	p.err.printf("%s\n%s\n", p.err.paint(yellow, what), next)
}

func nameOf(step *belay.Step) string {
	if step.Kind == belay.KindUndo {
		return shorten("undo "+step.Tool, 64)
	}
	return shorten(cmp.Or(step.Tool, string(step.Kind)), 64)
}

// verdict says in a word or two how an attempt ended.
func verdict(a *belay.Attempt) string {
	switch {
	case a.Class == "":
		return "in flight"
	case a.Check && a.Class == failure.OK && a.Message != "":
		return "check"
	case a.Check:
		return "check " + oneLine(string(a.Class))
	}
	return oneLine(string(a.Class))
}

// sequel says what followed an attempt.
func sequel(a *belay.Attempt) string {
	words := map[string]string{"next_route": "next route", "shrink": "shrink the history", "repair": "repair the request", "correct": "correct the model", "tell": "tell the model"}
	decision := cmp.Or(words[string(a.Decision)], string(a.Decision))
	if a.WaitMS > 0 {
		decision = join(" ", decision, "in "+millis(a.WaitMS))
	}
	if decision == "" {
		return ""
	}
	return "→ " + oneLine(decision)
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
