package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/belay/belay/internal/mask"
)

// screen is an output stream. It prints what it is given, so text from outside
// must first go through [harmless] or [oneLine].
type screen struct {
	terminal, colour bool
	// columns is how long a line may be before what is least needed is cut.
	columns int

	mu  sync.Mutex
	w   io.Writer
	err error
}

func newScreen(w io.Writer, env Env) *screen {
	s := &screen{w: w, terminal: isTerminal(w), columns: 200}
	if s.terminal {
		noColour, _ := env.LookupEnv("NO_COLOR")
		kind, _ := env.LookupEnv("TERM")
		s.colour = noColour == "" && kind != "dumb"
		if columns, _, err := term.GetSize(int(w.(*os.File).Fd())); err == nil && columns > 0 {
			s.columns = max(columns-1, 60)
		}
	}
	return s
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Write never fails: a reader that has gone must not stop a run.
func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		_, s.err = s.w.Write(p)
	}
	return len(p), nil
}

// failure returns the error of the write that failed, if one did.
func (s *screen) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *screen) printf(format string, args ...any) { fmt.Fprintf(s, format, args...) }

// printJSON prints v on one line, or indented for a terminal.
func (s *screen) printJSON(v any) error {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if s.terminal {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(v); err != nil {
		return err
	}
	s.printf("%s", harmless(out.String()))
	return nil
}

type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	dim    colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

func (s *screen) paint(c colour, text string) string {
	if !s.colour || c == plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// colourOf returns the colour of a status, an outcome or a class.
func colourOf[T ~string](word T) colour {
	switch word {
	case "succeeded", "ok", "approved", "resolved", "answered", "signalled":
		return green
	case "failed", "crashed", "cancelled", "denied", "auth", "quota", "permanent", "refused":
		return red
	case "running", "open", "resumed", "retried":
		return plain
	}
	return yellow
}

// unseen holds the characters that take no room, with which two texts that differ
// would look the same. The joiners, which scripts and emoji need, are not among them.
var unseen = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0xad, Hi: 0xad, Stride: 1}, {Lo: 0x200b, Hi: 0x200b, Stride: 1}, {Lo: 0x2060, Hi: 0x206f, Stride: 1},
		{Lo: 0xfeff, Hi: 0xfeff, Stride: 1}, {Lo: 0xfff9, Hi: 0xfffb, Stride: 1}},
	R32:         []unicode.Range32{{Lo: 0xe0000, Hi: 0xe007f, Stride: 1}},
	LatinOffset: 1,
}

// harmless spells out, as JSON would, each character that could steer a terminal,
// reorder the text around it or hide in it. It keeps line feeds and tabs.
func harmless(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if r == '\n' || r == '\t' || !mask.Steers(r) && !unicode.Is(unseen, r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// oneLine is [harmless] for text that must not start a line of its own.
func oneLine(text string) string { return harmless(strings.Join(strings.Fields(text), " ")) }

// shorten is [oneLine] in at most the given columns.
func shorten(text string, columns int) string {
	const mostRead = 16 << 10
	return terminalFont.Truncate(oneLine(text[:min(len(text), mostRead)]), columns, "…")
}

// terminalFont measures text in columns. It ignores the locale, so that output is the same everywhere.
var terminalFont = &runewidth.Condition{StrictEmojiNeutral: true}

func widthOf(text string) int { return terminalFont.StringWidth(text) }

func pad(text string, columns int) string { return terminalFont.FillRight(text, columns) }

// briefLines is how much of an error is shown in passing.
const briefLines = 3

// paragraph prints text after a lead, broken between words into at most the
// given lines, or with 0 as many as it takes. It makes the text harmless.
func (s *screen) paragraph(lead string, c colour, text string, lines int) {
	room := max(s.columns-widthOf(lead), 20)
	words := strings.Fields(text)
	for n := 1; len(words) > 0; n++ {
		fit := 1
		for used := widthOf(harmless(words[0])); fit < len(words); fit++ {
			if used += 1 + widthOf(harmless(words[fit])); used > room && n != lines {
				break
			}
		}
		line := strings.Join(words[:fit], " ")
		if lines > 0 {
			line = shorten(line, room*(lines-n+1))
		}
		s.printf("%s%s\n", lead, s.paint(c, harmless(line)))
		lead, words = pad("", widthOf(lead)), words[fit:]
	}
}

// table prints rows under a header. A column named STATUS is coloured.
func (s *screen) table(header []string, rows [][]string) {
	rows = append([][]string{header}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i := range row {
			row[i] = oneLine(row[i])
			widths[i] = max(widths[i], widthOf(row[i]))
		}
	}
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			c := plain
			if n == 0 {
				c = dim
			} else if header[i] == "STATUS" {
				c = colourOf(cell)
			}
			line.WriteString(s.paint(c, cell) + pad("", widths[i]-widthOf(cell)+2))
		}
		s.printf("%s\n", strings.TrimRight(line.String(), " "))
	}
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

// span writes a duration with no more digits than a person reads.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Round(time.Millisecond).Milliseconds())
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
