package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route/mcp"
)

// serverOptions are the keys of a server that say how much of the protocol is used.
type serverOptions struct {
	NotRun          []errorCode `key:"not_run"`
	UseInstructions bool        `key:"use_instructions"`
	UseElicitation  bool        `key:"use_elicitation"`
	// Login has a key of its own, since other clients give "oauth" many forms.
	Login loginSpec `key:"oauth_login"`
}

type loginSpec struct {
	written
	ClientID     string      `key:"client_id"`
	ClientSecret string      `key:"client_secret" secret:"value"`
	Scopes       []string    `key:"scopes"`
	RedirectURL  loopbackURL `key:"redirect_url"`
	TokenFile    string      `key:"token_file"`
}

// errorCode is an HTTP status or a JSON-RPC error code.
type errorCode int

func (c *errorCode) parse(text string) error {
	n, err := parseInt(text, math.MinInt32)
	if *c = errorCode(n); err != nil || n >= 0 && (n < 400 || n > 599) {
		return errors.New("write an HTTP status from 400 to 599, or a JSON-RPC code such as -32603")
	}
	return nil
}

// loopbackURL is an address at which belay login can listen.
type loopbackURL string

func (l *loopbackURL) parse(text string) error {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" || address.Port() == "" || !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, address.Hostname()) {
		return errors.New("write an address on this machine, with a port, such as http://127.0.0.1:8976/callback")
	}
	*l = loopbackURL(text)
	return nil
}

// tokenFile returns where a server's login is kept, or "" if the user has no folder for it. The default
// is outside the project, so that it is not committed by accident.
func (b *builder) tokenFile(name string, spec *serverSpec, address string) string {
	if spec.Login.TokenFile != "" {
		return b.beside(spec.Login.TokenFile)
	}
	dir, err := os.UserConfigDir()
	if err != nil || address == "" {
		return ""
	}
	address, _, _ = strings.Cut(address, "?") // A credential there may be rotated.
	return filepath.Join(dir, "belay", "logins", fmt.Sprintf("%.64s-%s.json", url.PathEscape(name), placeholder.Digest(name, address)))
}

// Login is what it takes to log in to one MCP server.
type Login struct {
	mcp.Login
	Server    *mcp.Server
	TokenFile string
}

// Login returns the login of a server. The rest of the file may lack its variables. Close the result's server.
func (f *File) Login(name string) (*Login, error) {
	b := &builder{File: f, setup: &Setup{}, servers: map[string]*Server{}}
	var names []string
	for _, agent := range f.agents() {
		names = append(names, sortedKeys(agent.Servers)...)
		spec := agent.Servers[name]
		if spec == nil {
			continue
		}
		if err := f.problemsUnder(spec.path).in(f.name); err != nil {
			return nil, err
		}
		if spec.off() {
			return nil, invalidf("the MCP server %q is disabled; enable it first", name)
		}
		if b.addServer(name, spec); len(b.problems) > 0 {
			return nil, b.problems.in(f.name)
		}
		if spec.Command != "" {
			return nil, invalidf("the MCP server %q is a command, which takes its credentials from env; only one with a url has a login", name)
		}
		login := spec.Login
		return &Login{Server: b.servers[name].Server, TokenFile: b.tokenFile(name, spec, spec.address()),
			Login: mcp.Login{ClientID: login.ClientID, ClientSecret: login.ClientSecret, Scopes: login.Scopes, RedirectURL: string(login.RedirectURL)}}, nil
	}
	return nil, cmp.Or(f.problemsUnder("mcpServers").in(f.name),
		invalidf("there is no MCP server %q; %s", clip(name), adviseOnName(name, names, "add it under mcpServers")))
}
