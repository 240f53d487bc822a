package endpoint

import (
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// WritingWith returns the same model with another [wire.Format.Write], which adds a client's settings to the format's own.
func (e *Endpoint) WritingWith(write func(wire.Target, *model.Request) wire.Object) *Endpoint {
	changed, format := *e, *e.Format
	format.Write, changed.Format = write, &format
	return &changed
}
