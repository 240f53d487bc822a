package cli

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/app/demo"
	"github.com/belay/belay/internal/app/inspector"
	"github.com/belay/belay/internal/app/server"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/sqlite"
)

// demoSite is the port on which the demo leaves the inspector open.
type demoSite struct {
	*server.Server
	token string
}

// listenForDemo comes before the play, so that a bad address is refused at once.
func (a *app) listenForDemo(address string) (*demoSite, error) {
	token, _ := a.token("")
	s, err := server.Listen(server.Config{
		Address: address, Token: token, Anonymous: inspector.ServeAnonymous, Refuse: gateway.WriteError, Log: serverLog{a},
	})
	return &demoSite{s, token}, err
}

// serveDemo plays the encore, and serves the stage's runs until ctx ends.
func (a *app) serveDemo(ctx context.Context, at *demoSite, stage *demo.Stage, report *demo.Report) error {
	where := config.Store{Open: func(ctx context.Context) (journal.Store, error) { return sqlite.Open(ctx, stage.Journal()) }}
	e, err := openEngine(ctx, where, belay.Config{}, true)
	if err != nil {
		return err
	}
	defer e.close()
	metrics := a.metricsHandler(e)
	encore, err := stage.Encore(ctx, e.Runtime)
	if err != nil {
		return err
	}
	defer e.Observe(func(event belay.Event) {
		if m := event.Mark; m != nil && slices.Contains([]belay.MarkKind{belay.MarkSucceeded, belay.MarkFailed, belay.MarkPaused}, m.Kind) {
			a.err.printf("run %q %s\n%s\n", event.RunID, m.Kind, describeLedger(encore))
		}
	})()
	api := server.NewAPI(server.APIConfig{Runtime: e.Runtime, Store: e.store, Agent: encore.Agent, Log: a.note})
	defer at.Shutdown(api.Close)
	failed := inBackground(func() error { return at.Serve(api.Site(metrics, http.NotFoundHandler(), gateway.WriteError)) })

	if a.json {
		_ = a.out.printJSON(struct {
			*demo.Report
			URL string `json:"url"`
		}{report, at.URL()})
	} else {
		a.out.printf(`
The inspector is open on %s

It shows these runs and two more. The last, %s, was killed inside a
charge and has no check, so it waits in the inbox for your decision.
%s

Ctrl-C stops the inspector and deletes the runs.
`, a.out.paint(bold, at.URL()), encore.RunID, describeLedger(encore))
	}
	a.noteExposure(at.Server, at.token)
	select {
	case err := <-failed:
		return fmt.Errorf("cannot go on serving: %w", err)
	case <-ctx.Done():
		return nil
	}
}

func describeLedger(encore *demo.Encore) string {
	ids := lists.Map(encore.Ledger(), func(charge demo.Charge) string { return charge.ID })
	return fmt.Sprintf("The payment service's ledger has %s for invoice %s: %s.", plural(len(ids), "charge"), encore.Bill.Invoice, strings.Join(ids, ", "))
}
