package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/server"
)

// servePrivately is the gateway that a client starts for its own process. Only that process learns the
// secret path under which it answers. It holds the other end of standard input, so however it dies, the
// gateway follows.
func (a *app) servePrivately(ctx context.Context, maxRequests int) error {
	signals, release := listenForSignals()
	defer release()
	listen := server.Config{Address: "127.0.0.1:0", Token: rand.Text(), Pass: rand.Text(), MaxRequests: maxRequests}
	h, err := a.openHost(ctx, listen, belay.Input{}, rand.Text())
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- h.server.Serve(h.gateway) }()
	go func() {
		_, _ = io.Copy(io.Discard, a.env.Stdin)
		ended <- nil
	}()
	a.out.printf("{\"url\":%q,\"program_key\":%q}\n", h.server.URL(), h.gateway.ProgramKey)
	h.listTools(ctx)

	select {
	case err = <-ended:
		if err != nil {
			err = fmt.Errorf("cannot go on serving: %w", err)
		}
	case <-signals:
	}
	return errors.Join(err, a.drain(signals, true, func() error {
		h.close(h.gateway.Shutdown)
		return nil
	}))
}
