package cli

import "context"

// alert starts the alerts that the project asks for.
func (a *app) alert(context.Context, *project, *engine) (stop func(), err error) {
	return func() {}, nil
}
