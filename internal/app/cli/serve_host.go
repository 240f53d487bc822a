package cli

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/app/server"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/internal/mask"
)

// azureVariables hold the endpoint of an Azure resource, for OpenAI's SDKs and for LiteLLM.
var azureVariables = []string{"AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"}

// host is what serve and exec have in common: a gateway on a guarded port.
type host struct {
	*project
	engine  *engine
	server  *server.Server
	gateway *gateway.Gateway
	tokens  access.Tokens
	// stopListing abandons what listTools began, and waits for it.
	stopListing func()
}

// openHost readies a gateway, which does not serve yet. The program's run and its key are as in
// [gateway.Config].
func (a *app) openHost(ctx context.Context, listen server.Config, program belay.Input, programKey string) (_ *host, err error) {
	h, err := a.newHost(listen.Token, listen.Pass, programKey, a.getenv("OPENAI_API_KEY"), a.getenv("ANTHROPIC_API_KEY"),
		a.getenv("GEMINI_API_KEY"), a.getenv("AZURE_OPENAI_API_KEY"))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			h.close(func() {})
		}
	}()
	// A gateway that has a program of its own opens the store for that program, and has no use for roles.
	caller := access.Unnamed
	if h.tokens, err = h.file.Tokens(); programKey != "" {
		listen.Withheld, caller = h.tokens, a.programsCaller(h.file)
	} else if listen.Tokens = h.tokens; err != nil {
		return nil, err
	}
	listen.Refuse, listen.Log = gateway.WriteError, serverLog{a}
	if h.server, err = server.Listen(listen); err != nil {
		return nil, err
	}
	settings := gateway.Config{Agent: h.Agent(), Declared: h.Declared, OnDiverge: h.OnDiverge, Extras: h.Extras, Upstreams: h.Upstreams,
		Fallbacks: h.Fallbacks, ClientLimits: h.ClientLimits, ClientPrices: h.ClientPrices, Program: program.RunID, Scope: program.Scope, Metadata: program.Metadata,
		Caller: caller, ProgramKey: programKey, Private: programKey != ""}
	if program.RunID != "" {
		settings.ProgramURL = h.server.URL()
	}
	// A value that is no URL is left to the program, which may have no use for it.
	if azure, _ := a.upstream(h.server, azureVariables...); azure != "" {
		settings.AzureEndpoint, _ = url.Parse(azure)
	}
	if settings.OpenAIBaseURL, err = a.upstream(h.server, "OPENAI_BASE_URL", "OPENAI_API_BASE"); err != nil {
		return nil, err
	}
	if settings.AnthropicBaseURL, err = a.upstream(h.server, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"); err != nil {
		return nil, err
	}
	if settings.GeminiBaseURL, err = a.upstream(h.server, "GOOGLE_GEMINI_BASE_URL"); err != nil {
		return nil, err
	}
	if h.engine, err = a.openForWork(ctx, h.project, true); err != nil {
		return nil, err
	}
	settings.Runtime, h.Names = h.engine.Runtime, h.engine.store
	for _, remark := range h.Unenforced {
		a.note(remark)
	}
	h.OnDeclared = a.note
	var said sync.Map
	h.OnInvalid = func(err error) {
		if _, again := said.LoadOrStore(err.Error(), true); !again {
			a.note("no MCP tool is offered until this is mended: " + err.Error())
		}
	}
	if h.gateway, err = gateway.New(settings); err != nil {
		return nil, err
	}
	return h, nil
}

// gatewayFile is [app.load] for a gateway, which needs no file.
func (a *app) gatewayFile() (*config.File, error) {
	if _, found := config.Find(); found || a.file != "" {
		return a.load()
	}
	dir, err := os.Getwd()
	return config.Blank(dir), err
}

// newHost returns a host that has its configuration, and has opened nothing yet. It masks the credentials.
func (a *app) newHost(credentials ...string) (*host, error) {
	file, err := a.gatewayFile()
	if err != nil {
		return nil, err
	}
	p := &project{settings: file.Runtime(), file: file}
	for _, credential := range credentials {
		if credential = strings.TrimSpace(credential); !mask.IsDummy(credential) && credential != placeholderKey {
			p.settings.Secrets = append(p.settings.Secrets, credential)
		}
	}
	a.secrets.Add(p.settings.Secrets...)
	if p.where, err = a.locate(file); err != nil {
		return nil, err
	}
	p.Setup, err = file.BuildGateway()
	return &host{project: p, stopListing: func() {}}, err
}

// upstream returns the provider's URL from the first of the variables that is set.
func (a *app) upstream(own *server.Server, variables ...string) (string, error) {
	for _, name := range variables {
		value := strings.TrimSpace(a.getenv(name))
		if value == "" {
			continue
		}
		u, err := url.Parse(value)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return "", usagef("%s is not an http or https URL; mend it, or unset it", name)
		}
		if self, _ := url.Parse(own.URL()); u.Port() == self.Port() && (server.IsLoopback(u.Hostname()) || u.Host == self.Host) {
			a.note(name + " points at this server, so it is not taken for the provider")
			continue
		}
		return value, nil
	}
	return "", nil
}

// listTools asks the MCP servers for their tools in the background, so that they
// are ready for the first client, and the remarks on them are made early.
func (h *host) listTools(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var listing sync.WaitGroup
	listing.Go(func() { _, _ = h.engine.Tools(ctx, h.Agent()) })
	h.stopListing = func() { cancel(); listing.Wait() }
}

// close lets drain end the work, and then frees all that was opened.
func (h *host) close(drain func()) {
	h.stopListing()
	if h.server != nil {
		h.server.Shutdown(drain)
	}
	h.Close()
	if h.engine != nil {
		h.engine.close()
	}
}

const stopping = "Stopping. Any write in flight is finishing first; another signal stops at once."

// drain waits for finish, until a second signal. The first may have come already.
func (a *app) drain(signals <-chan os.Signal, signalled bool, finish func() error) error {
	done := inBackground(finish)
	for {
		select {
		case err := <-done:
			return err
		case received := <-signals:
			if !signalled {
				signalled = true
				a.sayInPassing(stopping)
			} else if received == os.Interrupt || received == syscall.SIGTERM {
				a.sayInPassing("Stopped at once. If a write was in flight, its outcome is unknown.")
				return exitCode(exitInterrupted)
			}
		}
	}
}

// sayInPassing does not let a stream that nobody reads hold up the exit.
func (a *app) sayInPassing(line string) { within(lastWords, func() { a.err.printf("%s\n", line) }) }

// catchSignals leaves alone a signal that was ignored at the start, as under nohup.
// It also makes writing to a closed pipe fail, and not end the process.
func catchSignals(wanted ...os.Signal) (signals chan os.Signal, release func()) {
	caught := make(chan os.Signal, 8)
	for _, s := range wanted {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return caught, func() { signal.Stop(caught) }
}

// getenv returns the first of the variables that is not empty.
func (a *app) getenv(names ...string) (value string) {
	for _, name := range names {
		next, _ := a.env.LookupEnv(name)
		value = cmp.Or(value, next)
	}
	return value
}

// note makes a remark, which may stand among a program's own output.
func (a *app) note(text string) {
	a.err.printf("%s %s\n", a.err.paint(yellow, "belay:"), oneLine(a.secrets.Known(text)))
}

type serverLog struct{ *app }

func (l serverLog) Write(p []byte) (int, error) {
	l.err.printf("%s", harmless(l.secrets.All(string(p))))
	return len(p), nil
}
