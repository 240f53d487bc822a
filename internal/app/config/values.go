package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/elapsed"
	"github.com/belay/belay/internal/schema"
)

// For each of these types zero means that the key was left out, as it does in
// the library. Where zero can be written, it is held as [belay.None].
type (
	positive int
	count    int
	duration time.Duration
	wait     time.Duration
	// rate is in calls a second.
	rate float64
)

func parseInt(text string, least int64) (int, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, 32)
	if err != nil || n < least {
		return 0, fmt.Errorf("write a whole number from %d to %d, or leave the key out", least, math.MaxInt32)
	}
	return int(n), nil
}

func (p *positive) parse(text string) error {
	n, err := parseInt(text, 1)
	*p = positive(n)
	return err
}

func (c *count) parse(text string) error {
	n, err := parseInt(text, 0)
	if *c = count(n); n == 0 {
		*c = belay.None
	}
	return err
}

func (d *duration) parse(text string) error {
	parsed, err := elapsed.Parse(text)
	if err == nil && parsed == 0 {
		return errors.New("write a duration above zero, such as 30s, or leave the key out")
	}
	*d = duration(parsed)
	return err
}

func (w *wait) parse(text string) error {
	parsed, err := elapsed.Parse(text)
	if *w = wait(parsed); parsed == 0 {
		*w = belay.None
	}
	return err
}

func (r *rate) parse(text string) error {
	amount, unit, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "/")
	n, err := strconv.ParseFloat(amount, 64)
	seconds, ok := map[string]float64{"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}[unit]
	if err != nil || !ok || !(n > 0) || math.IsInf(n, 0) {
		return errors.New("write a number of calls above zero, such as 5/s or 600/m")
	}
	*r = rate(n / seconds)
	return nil
}

type pattern struct{ *regexp.Regexp }

func (p *pattern) parse(text string) (err error) {
	const most = 4 << 10
	if text == "" || len(text) > most {
		return fmt.Errorf("write a regular expression of 1 to %d bytes", most)
	}
	if p.Regexp, err = regexp.Compile(text); err != nil {
		return fmt.Errorf("write it in Go's RE2 syntax (%w)", err)
	}
	return nil
}

type variableName string

var variable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("write true or false")
}

// parseChoice checks text against choices, if there are any.
func parseChoice(text string, choices []string) (string, error) {
	switch {
	case len(choices) == 0, slices.Contains(choices, text):
		return text, nil
	case strings.EqualFold(text, "false") && slices.Contains(choices, "off"):
		// Tools that follow YAML 1.1 read off as a boolean, and write it back so.
		return "off", nil
	}
	if near, ok := nearest(text, choices); ok {
		return "", fmt.Errorf("did you mean %q?", near)
	}
	return "", fmt.Errorf("write %s", oneOf(choices))
}

// rawJSON is a value of any shape. It is empty if its key was left out.
type rawJSON = json.RawMessage

var (
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	bareDot    = regexp.MustCompile(`^(-?)(\.\d+)$`)
)

// appendJSON writes n as JSON, with keys in their order and numbers digit for
// digit. What JSON would not take for a number, such as 007, is text.
func (d *decoder) appendJSON(out []byte, n *node, at place) []byte {
	switch n.kind {
	case null:
		return append(out, "null"...)
	case scalar:
		text, _ := d.expanded(n, at, "")
		if !n.quoted {
			if number := bareDot.ReplaceAllString(text, "${1}0$2"); jsonNumber.MatchString(number) {
				return append(out, number...)
			}
			if lower := strings.ToLower(text); lower == "true" || lower == "false" {
				return append(out, lower...)
			}
		}
		return append(out, plainJSON(text)...)
	}
	brackets := map[kind]string{list: "[]", mapping: "{}"}[n.kind]
	out = append(out, brackets[0])
	for i, e := range n.children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == mapping {
			out = append(append(out, plainJSON(e.key)...), ':')
		}
		out = d.appendJSON(out, e.value, place{e.line, at.path})
	}
	return append(out, brackets[1])
}

// plainJSON encodes v without the escapes that only HTML needs.
func plainJSON(v any) string { return string(schema.JSON(v)) }
