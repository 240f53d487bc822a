package mask

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Cut shortens text to at most limit bytes by marking its middle as cut, since
// a cause stands at the start of some errors and at the end of others. Mask
// first: half a secret is not recognised. The limit must be at least 40.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	mark := fmt.Sprintf(" [… cut from %d bytes …] ", len(text))
	keep := (limit - len(mark)) / 2
	head, tail := keep, len(text)-keep
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + mark + text[tail:]
}

// Steers reports whether r could steer a terminal or reorder the text around it.
func Steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// OneLine replaces what could break a line, steer a terminal or reorder the text.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case Steers(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
