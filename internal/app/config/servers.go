package config

import (
	"cmp"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/route/mcp"
)

// Server is an entry of mcpServers.
type Server struct {
	// Server is nil for an entry that is disabled.
	*mcp.Server
	Name string
	spec *serverSpec
	// routed names the tools that configured tools route to.
	routed []string
}

func (b *builder) addServer(name string, spec *serverSpec) {
	if first := b.servers[name]; first != nil {
		b.problems.add(spec.place, "a server of this name is on line %d; choose another name", first.spec.line)
		return
	}
	server := &Server{Name: name, spec: spec}
	if b.servers[name] = server; spec.off() {
		return
	}
	config := mcp.Config{
		Name: name, Command: spec.Command, Args: spec.Args, Env: spec.Env, Dir: b.beside(spec.Cwd),
		URL: spec.address(), Headers: spec.Headers, TokenFile: b.tokenFile(name, spec, spec.address()),
		TrustAnnotations: spec.TrustAnnotations, Limits: spec.limits(), NotRun: ints(spec.NotRun),
		NoInstructions: spec.has("use_instructions") && !spec.UseInstructions,
		NoElicitation:  spec.has("use_elicitation") && !spec.UseElicitation,
	}
	switch login := spec.Login; {
	case config.Command != "" && spec.has("oauth_login"):
		b.problems.add(spec.at("oauth_login"), "only a server with a url has a login; give a command its credentials in env")
	case login.ClientSecret != "" && login.ClientID == "":
		b.problems.add(login.at("client_secret"), `"client_id" is missing; add it`)
	}
	if config.Command != "" && spec.has("trust_annotations") && !spec.TrustAnnotations {
		b.problems.add(spec.at("trust_annotations"), "a command's annotations are always trusted; state effect: write for its tools instead")
	}
	switch transport := cmp.Or(spec.Type, spec.Transport, spec.TransportType); fold(transport) {
	case "", "stdio", "local", "http", "streamablehttp", "streamable", "remote":
	case "sse":
		config.SSE = true
	default:
		b.problems.add(spec.at("type"), "the transport %q is not supported; write stdio, http or sse", clip(transport))
	}
	var err error
	if server.Server, err = mcp.New(config); err != nil {
		b.problems.add(spec.place, "%v", err)
		// It is not disabled, so routes to it get no complaint of their own.
		server.Server = new(mcp.Server)
		return
	}
	b.setup.Servers = append(b.setup.Servers, server)
	b.setup.closers = append(b.setup.closers, server)
}

func (s *serverSpec) address() string { return cmp.Or(s.URL, s.ServerURL, s.HTTPURL) }

// names reports whether name is how the server, or its listing, names tool.
func (s *Server) names(tool *belay.Tool, name string) bool {
	return tool.Name == name || !validName.MatchString(name) && tool.Routes[0].Info().ID == s.Route(name).Info().ID
}

func (s *Server) among(names []string, tool *belay.Tool) bool {
	return slices.ContainsFunc(names, func(name string) bool { return s.names(tool, name) })
}

// includes reports whether the entry's own lists let a tool be offered.
func (s *Server) includes(tool *belay.Tool) bool {
	return (!s.spec.has("includeTools") || s.among(s.spec.IncludeTools, tool)) &&
		!s.among(s.spec.ExcludeTools, tool) && !s.among(s.spec.DisabledTools, tool)
}

// order gives the entry's setting of sequential to a tool that has none of its own.
func (s *Server) order(tool *belay.Tool) {
	if s.spec.has("sequential") && !tool.Sequential && !tool.Concurrent {
		tool.Sequential, tool.Concurrent = s.spec.Sequential, !s.spec.Sequential
	}
}

// effectOrigin says where the effect of one of the server's tools came from.
func (s *Server) effectOrigin(tool *belay.Tool) string {
	switch {
	case tool.Effect != belay.Write:
		return "the annotations of " + s.Name
	case s.spec.Command == "" && !s.spec.TrustAnnotations:
		return originDefault + "; the annotations of " + s.Name + " are not trusted"
	}
	return originDefault
}
