package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/app/inspector"
	"github.com/belay/belay/internal/app/server"
	"github.com/belay/belay/internal/gateway"
)

// defaultListen has the port that spells BELAY on a telephone.
const defaultListen = "127.0.0.1:23529"

// heapFloor is the size of a block that a server holds and never touches. Go collects garbage whenever
// the heap has doubled, which with a few MiB in use would be after every few dozen requests.
const heapFloor = 16 << 20

type serveOptions struct {
	workerOptions
	private bool
}

func (a *app) serveCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the gateway, the run API and the inspector; continue due runs",
		Long: `Serve the gateway, for agents in any language, and an API that starts and settles
runs of the configured agent. Runs of that agent that are due, or whose process
died, are continued. The inspector, a web page that shows and settles runs, is
at /, and Prometheus metrics are at /metrics.

An address that is not on loopback needs a token: one from BELAY_TOKEN or
--token-file, which may do everything, or those under tokens in belay.yaml, which
have roles. A signal lets writes in flight finish; a second stops at once.`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if min(o.MaxRequests, o.concurrency) < 1 {
				return usagef("--max-requests and --concurrency must be at least 1")
			}
			if !o.private {
				return a.serve(cmd.Context(), o)
			}
			for _, name := range []string{"listen", "token-file", "allow-host", "concurrency"} {
				if cmd.Flags().Changed(name) {
					return usagef("--%s has no meaning with --private; leave one of them out", name)
				}
			}
			return a.servePrivately(cmd.Context(), o.MaxRequests)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Address, "listen", defaultListen, "listen on `ADDR`; port 0 picks a free one")
	flags.StringVar(&o.tokenFile, "token-file", "", "require the token in `FILE`, not the one in BELAY_TOKEN")
	flags.StringSliceVar(&o.AllowHosts, "allow-host", nil, "also answer to the host `NAME`; may be repeated")
	flags.IntVar(&o.MaxRequests, "max-requests", server.DefaultMaxRequests, "serve at most `N` requests at once")
	flags.IntVar(&o.concurrency, "concurrency", server.DefaultConcurrency, "work on at most `N` runs of the configured agent at once")
	flags.BoolVar(&o.private, "private", false, "serve only the gateway, for the parent process, until standard input is closed")
	return cmd
}

func (a *app) serve(ctx context.Context, o serveOptions) (err error) {
	defer runtime.KeepAlive(make([]byte, heapFloor))
	signals, release := listenForSignals()
	defer release()
	if o.Token, err = a.token(o.tokenFile); err != nil {
		return err
	}
	o.Anonymous = inspector.ServeAnonymous
	h, err := a.openHost(ctx, o.Config, belay.Input{}, "")
	if err != nil {
		return err
	}
	metrics := a.metricsHandler(h.engine)
	// The runner keeps a run's slot while it reports, so it must not wait for stderr.
	reports := newLogQueue(a.err, slog.New(slog.NewTextHandler(a.err, nil)))
	defer reports.close()
	api := server.NewAPI(server.APIConfig{
		Runtime: h.engine.Runtime, Store: h.engine.store, Agent: h.Agent(), State: h.State, Concurrency: o.concurrency,
		PlanGatewayUndo: h.gateway.PlanUndo, Secrets: &a.secrets, Log: func(line string) { fmt.Fprintln(reports, oneLine(line)) },
	})
	failed := inBackground(func() error { return h.server.Serve(api.Site(metrics, h.gateway, gateway.WriteError)) })
	go h.gateway.Tend(func(err error) { fmt.Fprintln(reports, oneLine(a.secrets.All(err.Error()))) })
	a.announce(h, o.Token)
	h.listTools(ctx)

	select {
	case err = <-failed:
		err = fmt.Errorf("cannot go on serving: %w", err)
	case <-signals:
		a.sayInPassing(stopping)
	}
	return errors.Join(err, a.drain(signals, true, func() error {
		h.close(func() {
			var draining sync.WaitGroup
			draining.Go(api.Close)
			h.gateway.Shutdown()
			draining.Wait()
		})
		return nil
	}))
}

// token returns what clients must send, or nothing. It is never a flag's value,
// which any user of the machine can read.
func (a *app) token(file string) (string, error) {
	if file == "" {
		return strings.TrimSpace(a.getenv(tokenVariable)), nil
	}
	f, err := os.Open(file)
	var data []byte
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(withoutBOM(f), 2*access.MaxToken))
	}
	if err != nil {
		// The name is left out, in case it is the token itself.
		return "", usagef("cannot read the file that --token-file names: %v", errors.Unwrap(err))
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		return "", usagef("%s is empty; put a token in it, as from openssl rand -hex 32", file)
	}
	return token, nil
}

// announce prints the URLs to use.
func (a *app) announce(h *host, token string) {
	url := h.server.URL()
	if a.json {
		_ = a.out.printJSON(map[string]string{"url": url})
	} else {
		a.out.printf("Belay is serving on %s\n\n", a.out.paint(bold, url))
		for _, row := range [][2]string{
			{"OPENAI_BASE_URL", "/runs/RUN_ID/v1"}, {"ANTHROPIC_BASE_URL", "/runs/RUN_ID"}, {"GOOGLE_GEMINI_BASE_URL", "/runs/RUN_ID"},
			{"AZURE_OPENAI_ENDPOINT", "/runs/RUN_ID"}, {"BELAY_URL", "/runs/RUN_ID"},
			{"MCP", "/runs/RUN_ID/mcp"}, {"run API", "/api/runs"}, {"metrics", "/metrics"}, {"inspector", "/"},
		} {
			a.out.printf("  %s  %s%s\n", a.out.paint(dim, pad(row[0], 22)), url, row[1])
		}
		a.out.printf("\nPut an id of the job for RUN_ID. The store is %s.\n", oneLine(h.where.Address))
	}
	where := "in the header Belay-Token or as their API key"
	if len(h.Agent().Models) == 0 {
		a.note("no models are configured, so each client's own model and key go to its provider")
		where = "in the header Belay-Token, beside their own API key"
	}
	switch _, named := h.tokens.Find(token); {
	case len(h.tokens) > 0 && token != "" && !named:
		a.note("the token from BELAY_TOKEN or --token-file may do everything, under no name; remove it once every client has a named token")
		fallthrough
	case len(h.tokens) > 0:
		a.note("clients must send their token, " + where + "; the inspector asks for it")
	case token != "":
		a.note("clients must send the token, " + where + "; the inspector asks for it")
	}
	a.noteExposure(h.server, token)
}

func (a *app) noteExposure(s *server.Server, token string) {
	if s.Exposed() {
		a.note("other machines can connect, over plain HTTP; unless the network is trusted, put a TLS proxy in front")
		if token != "" && len(token) < access.MinToken {
			a.note("the token is short enough to guess; make one with openssl rand -hex 32")
		}
	}
}
