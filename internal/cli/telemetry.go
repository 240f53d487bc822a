package cli

import (
	"context"

	"github.com/belay/belay"
)

// instrument adds traces and logs to a runtime's settings.
func (a *app) instrument(context.Context, *belay.Config) (stop func(), err error) {
	return func() {}, nil
}
