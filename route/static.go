package route

import (
	"context"

	"github.com/belay/belay/internal/placeholder"
)

// Static returns a route that always answers with result. It is a last resort
// for a tool that changes nothing: its answers are listed as degraded.
func Static(result string) Route { return static(result) }

type static string

func (s static) Info() Info {
	return Info{ID: "static " + placeholder.Digest(string(s)), Degraded: true}
}

func (s static) Call(context.Context, Call) (Result, error) { return Result{Text: string(s)}, nil }
