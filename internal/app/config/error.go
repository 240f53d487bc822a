package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/lists"
)

// ErrInvalid is matched by every error that the configuration is to blame for.
var ErrInvalid = errors.New("invalid configuration")

// maxProblems is how many problems one error lists.
const maxProblems = 10

// place is where something is written in the file.
type place struct {
	line int
	// path is its keys from the top, such as "tools.charge.routes[0]".
	path string
}

func (p place) child(key string, line int) place {
	if p.path != "" {
		key = p.path + "." + key
	}
	return place{line, key}
}

func (p place) errorf(format string, args ...any) *problem {
	return &problem{p, fmt.Sprintf(format, args...)}
}

// problem is one mistake.
type problem struct {
	place
	message string
}

func (p *problem) in(file string) string {
	if p.line > 0 {
		file = fmt.Sprintf("%s:%d", file, p.line)
	}
	parts := slices.DeleteFunc([]string{file, p.path, p.message}, func(part string) bool { return part == "" })
	return strings.Join(parts, ": ")
}

// problems collects mistakes, so that one run reports several.
type problems []*problem

func (ps *problems) add(at place, format string, args ...any) {
	*ps = append(*ps, at.errorf(format, args...))
}

// addAny adds p unless it is nil.
func (ps *problems) addAny(p *problem) {
	if p != nil {
		*ps = append(*ps, p)
	}
}

// in returns an error with a line for each problem, or nil if there is none.
func (ps problems) in(file string) error {
	if len(ps) == 0 {
		return nil
	}
	slices.SortStableFunc(ps, func(a, b *problem) int { return a.line - b.line })
	// An anchor's mistake is met again at each alias.
	ps = slices.CompactFunc(ps, func(a, b *problem) bool { return a.line == b.line && a.message == b.message })
	lines := lists.Map(ps[:min(len(ps), maxProblems)], func(p *problem) string { return p.in(file) })
	if len(ps) > maxProblems {
		lines = append(lines, "and more")
	}
	return invalidError(strings.Join(lines, "\n"))
}

type invalidError string

func (e invalidError) Error() string      { return string(e) }
func (invalidError) Is(target error) bool { return target == ErrInvalid }

func invalidf(format string, args ...any) error {
	return invalidError(fmt.Sprintf(format, args...))
}
