package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
)

// Config describes a server. Exactly one of Command and URL is set.
type Config struct {
	// Name stands for the server in route IDs and messages.
	Name string

	// Command is a program that speaks MCP on its standard input and output.
	// No shell reads it or Args. The two are apart as they are in mcpServers.
	Command string
	Args    []string
	// Env is added to the few variables that the program inherits.
	Env map[string]string
	// Dir is the program's working directory. The default is the current one.
	Dir string

	// URL is the endpoint of a server that speaks streamable HTTP.
	URL string
	// Headers go with every request to URL.
	Headers map[string]string
	// SSE selects the older HTTP+SSE transport for URL.
	SSE bool
	// TrustAnnotations lets the server at URL decide which of its tools may be
	// repeated. A Command is always trusted.
	TrustAnnotations bool
	// HTTPClient replaces the default client. Its transport must not retry.
	HTTPClient *http.Client
	// TokenFile is where [Server.Login] keeps the tokens for URL, and where they are renewed. Without
	// it, or if Headers has an Authorization, there is no OAuth.
	TokenFile string

	// NotRun lists further HTTP statuses, and JSON-RPC error codes, with which this server proves
	// that a call has had no effect.
	NotRun []int
	// NoInstructions leaves out what the server tells models about its tools.
	NoInstructions bool
	// NoElicitation keeps the server from asking people questions, for an agent that nobody attends.
	NoElicitation bool

	// Limits apply to each of the server's routes.
	Limits route.Limits
}

// Server is a client of one MCP server. It is a [belay.Toolset], and is safe
// for concurrent use.
type Server struct {
	config   Config
	endpoint *url.URL // nil for a command
	header   http.Header
	secrets  []string
	tokens   *tokens // nil without OAuth
	// fingerprint tells apart servers of one name.
	fingerprint string

	life     context.Context
	end      context.CancelFunc
	sessions sync.WaitGroup

	mu      sync.Mutex
	current *session
}

// New returns a client, which connects or starts the program on first use.
func New(config Config) (*Server, error) {
	config.Args, config.Env = slices.Clone(config.Args), maps.Clone(config.Env)
	config.NotRun = slices.Clone(config.NotRun)
	s := &Server{config: config}
	if err := s.configure(); err != nil {
		return nil, fmt.Errorf("MCP server %q: %w", config.Name, err)
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

func (s *Server) configure() (err error) {
	c := s.config
	if err := checkNotRun(c.NotRun); err != nil {
		return err
	}
	switch {
	case c.Name == "":
		return errors.New("give it a name")
	case (c.Command == "") == (c.URL == ""):
		return errors.New("give it either a command or a url")
	case c.Command != "" && c.SSE:
		return errors.New("the sse transport needs a url, not a command")
	case c.Command != "":
		s.secrets = secretsIn(nil, c.Env)
		s.fingerprint = placeholder.Digest(append([]string{c.Dir, c.Command}, c.Args...)...)
		return nil
	}
	if s.endpoint, err = parseURL(c.URL); err != nil {
		return err
	}
	s.header = http.Header{}
	if err := httpx.SetHeaders(s.header, c.Headers); err != nil {
		return err
	}
	s.secrets = secretsIn(s.endpoint, c.Headers)
	s.fingerprint = placeholder.Digest(identity(s.endpoint, s.header)...)
	if c.TokenFile != "" && s.header.Get("Authorization") == "" && s.endpoint.User == nil {
		s.tokens = &tokens{file: c.TokenFile, server: withoutCredentials(s.endpoint), client: httpx.Client(c.HTTPClient)}
	}
	return nil
}

// Ping checks that the server answers, by asking for its list of tools. Its
// error is that of [Server.Tools].
func (s *Server) Ping(ctx context.Context) error {
	return s.use(ctx, func(c *session) *failure.Error {
		c.forgetTools()
		_, failed := c.tools(ctx)
		return failed
	})
}

// Close ends the connection, and the program with every process in its group.
// Calls in flight fail with an unknown outcome, and later ones are not run.
func (s *Server) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.sessions.Wait()
	return nil
}

// use runs work on the shared session. A session found to be over before it
// accepted the work is replaced, once: that says nothing of the server's health.
func (s *Server) use(ctx context.Context, work func(*session) *failure.Error) error {
	var failed *failure.Error
	for range 2 {
		c, err := s.session(ctx)
		if err != nil {
			return err
		}
		if failed = work(c); failed == nil {
			return nil
		}
		if !errors.Is(failed, errSessionOver) {
			break
		}
		s.forget(c)
		c.retire()
	}
	return failed
}

// session returns the shared session. One caller's giving up does not stop a
// start that others, or its own next attempt, can use.
func (s *Server) session(ctx context.Context) (*session, *failure.Error) {
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return nil, s.notRun(failure.Transient, nil, "has been closed")
	}
	if s.current == nil && ctx.Err() == nil {
		c := newSession(s)
		s.current = c
		s.sessions.Go(c.run)
	}
	c := s.current
	s.mu.Unlock()

	if c != nil {
		select {
		case <-c.ready:
			if c.failed != nil {
				return nil, new(*c.failed)
			}
			return c, nil
		case <-ctx.Done():
		}
	}
	return nil, s.notRun(failure.Transient, ctx.Err(), "was not ready in time")
}

func (s *Server) forget(c *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == c {
		s.current = nil
	}
}

// notRun returns a failure met before any call was sent.
func (s *Server) notRun(class failure.Class, cause error, format string, args ...any) *failure.Error {
	return &failure.Error{Class: class, Rule: "mcp-unavailable", NotRun: true, Err: cause, Message: s.say(format, args...)}
}

// say words a message about the server. It hides secrets itself, since the
// runtime learns of them from routes, and a server that fails to start has none.
func (s *Server) say(format string, args ...any) string {
	return s.hide(fmt.Sprintf("MCP server %q ", s.config.Name) + fmt.Sprintf(format, args...))
}

func (s *Server) hide(text string) string {
	for _, secret := range slices.Concat(s.secrets, s.tokens.seen()) {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	return text
}
