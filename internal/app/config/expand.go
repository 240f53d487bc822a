package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxDefaults is how deep ${A:-${B:-…}} may go.
const maxDefaults = 8

var (
	// The env: prefix is how some MCP clients write a variable.
	reference  = regexp.MustCompile(`(?s)^(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(:-(.*))?$`)
	errTooLong = errors.New("too long")
)

// expansion is a value with its variables replaced.
type expansion struct {
	text string
	// spans are the parts of text that came from the environment.
	spans []span
}

type span struct{ start, end int }

// expand replaces ${NAME} and ${NAME:-default} in text, and $${ with ${. What a
// variable holds is not expanded again. If one is not set, the rest still are.
func expand(text string, getenv func(string) (string, bool)) (expansion, error) {
	if !strings.Contains(text, "${") {
		return expansion{text: text}, nil
	}
	e := expander{getenv: getenv}
	if err := e.write(text, 0); err != nil {
		return expansion{}, err
	}
	return expansion{e.out.String(), e.spans}, e.unset
}

type expander struct {
	getenv func(string) (string, bool)
	out    strings.Builder
	spans  []span
	unset  error
}

func (e *expander) write(text string, depth int) error {
	if depth > maxDefaults {
		return fmt.Errorf("defaults are nested deeper than the limit of %d", maxDefaults)
	}
	for e.out.Len() <= maxExpandedBytes {
		before, after, found := strings.Cut(text, "${")
		e.out.WriteString(before)
		if !found {
			return nil
		}
		if strings.HasSuffix(before, "$") {
			e.out.WriteByte('{')
			text = after
			continue
		}
		end := closingBrace(after)
		match := reference.FindStringSubmatch(after[:max(end, 0)])
		if match == nil {
			return errors.New("${ starts a variable, written ${NAME} or ${NAME:-default}; for the characters themselves, write $${")
		}
		text = after[end+1:]
		name, hasDefault := match[1], match[2] != ""
		switch value, set := e.getenv(name); {
		case value != "":
			e.spans = append(e.spans, span{e.out.Len(), e.out.Len() + len(value)})
			e.out.WriteString(value)
		case hasDefault:
			if err := e.write(match[3], depth+1); err != nil {
				return err
			}
		case !set && e.unset == nil:
			e.unset = fmt.Errorf("the variable %s is not set; export it, or give a default as in ${%[1]s:-value}", clip(name))
		}
	}
	return errTooLong
}

// closingBrace returns the index of the brace that closes one before text, or -1.
func closingBrace(text string) int {
	open := 1
	for i := range len(text) {
		switch text[i] {
		case '{':
			open++
		case '}':
			if open--; open == 0 {
				return i
			}
		}
	}
	return -1
}
