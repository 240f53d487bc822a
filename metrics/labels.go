package metrics

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/internal/mask"
)

const (
	maxValues     = 500
	maxValueBytes = 256
	// otherValue stands for those beyond the limit, and unknownTool for the names that
	// a model made up, so that they use none of it.
	otherValue  = "(other)"
	unknownTool = "(unknown)"
)

// labelValues bounds a label's values. The first that come keep their place.
type labelValues struct {
	mu   sync.Mutex
	seen map[string]string
}

// of returns the value for a name.
func (l *labelValues) of(name string) string {
	if name == "" {
		return ""
	}
	name = mask.OneLine(strings.ToValidUTF8(name[:min(len(name), maxValueBytes)], "?"))
	l.mu.Lock()
	defer l.mu.Unlock()
	if value, ok := l.seen[name]; ok {
		return value
	}
	if len(l.seen) == maxValues {
		return otherValue
	}
	if l.seen == nil {
		l.seen = map[string]string{}
	}
	name = strings.Clone(name) // It may be a small part of a large request.
	l.seen[name] = name
	return name
}

// all returns the values that have a place.
func (l *labelValues) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.seen))
}
