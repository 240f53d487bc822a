package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route/openapi"
)

// action is something that a service does: one of the agent's tools, or an operation that it is not offered.
type action struct {
	name string
	// words are those of its name, in small letters.
	words []string
	// service is the same for the actions that can know of each other's work.
	service string
	// method and path are those of an HTTP request, and are empty for any other. Each variable of the path is {}.
	method, path string
	variables    []string
	keyHeader    string
	operation    *openapi.Operation
	// route is the YAML of the way to it, less its braces. It is empty if that can't be written with other arguments.
	route string
	// tool returns nil for an operation that can't be called.
	tool func() *belay.Tool

	// entry and written are its entry under tools, and stated the first route there. Each may be nil.
	entry           *toolSpec
	written, stated *node
}

type actions struct {
	// offered are the agent's tools, and all those that could be a check or an undo.
	offered, all []*action
}

func (b *builder) actions(agent *belay.Agent, tools []*belay.Tool) (found actions) {
	spec, written := &b.spec.agentSpec, &node{children: b.keys}
	if inner := b.spec.Agents[agent.Name]; inner != nil {
		spec, written = inner, written.below("agents", agent.Name)
	}
	byOperation := map[*openapi.Operation]*action{}
	for _, name := range sortedKeys(b.apis) {
		for _, o := range b.apis[name].Operations() {
			byOperation[o] = b.apis[name].action(o)
			found.all = append(found.all, byOperation[o])
		}
	}
	for _, tool := range tools {
		a, first := new(action), new(routeSpec)
		entry := b.entries[spec][tool.Name]
		if entry != nil && len(entry.Routes) > 0 {
			first = entry.Routes[0]
		}
		if o, _ := b.operation(first); o != nil {
			*a = *byOperation[o]
		} else {
			a.locate(tool, first)
			found.all = append(found.all, a)
		}
		a.name, a.words, a.tool, a.entry = tool.Name, wordsOf(tool.Name), func() *belay.Tool { return tool }, entry
		a.written = written.below("tools", tool.Name)
		if routes := a.written.below("routes"); routes != nil && len(routes.children) > 0 {
			a.stated, a.route = routes.children[0].value, ""
			if service := first.service(); service.lines != nil && !service.has("args") && !service.has("key_arg") {
				text := flowYAML(a.stated)
				a.route = text[1 : len(text)-1]
			}
		}
		if id := mcpID.FindStringSubmatch(tool.Routes[0].Info().ID); id != nil {
			a.route = fmt.Sprintf("mcp: {server: %s, tool: %s}", scalarYAML(id[1]), scalarYAML(id[2]))
		}
		found.offered = append(found.offered, a)
	}
	return found
}

// below returns nil if n, which may be nil, has nothing under the keys.
func (n *node) below(keys ...string) *node {
	for _, key := range keys {
		if n != nil {
			e, _ := n.find(key)
			n = e.value
		}
	}
	return n
}

func (a *api) action(o *openapi.Operation) *action {
	found := &action{name: o.Name, words: wordsOf(o.Name), service: "openapi:" + a.name, keyHeader: a.spec.KeyHeader, operation: o,
		route: fmt.Sprintf("openapi: {api: %s, operation: %s}", scalarYAML(a.name), scalarYAML(o.Name)),
		tool:  func() *belay.Tool { tool, _ := o.Tool(); return tool }}
	found.setPath(o.Method, o.Path)
	return found
}

var (
	// mcpID matches a route whose arguments are not mapped.
	mcpID        = regexp.MustCompile(`^mcp:([^/]+)/(.+)@\w+$`)
	httpAddress  = regexp.MustCompile(`^\s*(\w+://[^/?#]*)([^?#]*)([^#]*)`)
	pathVariable = regexp.MustCompile(`\{[^{}]+\}`)
)

func (a *action) locate(tool *belay.Tool, first *routeSpec) {
	a.service = tool.Routes[0].Info().Server
	switch {
	case first.Command != nil:
		a.service = "command"
	case first.GRPC != nil:
		a.service = first.GRPC.Address
	case first.HTTP != nil:
		address := httpAddress.FindStringSubmatch(first.HTTP.URL) // The route was built, so it has this form.
		a.service, a.keyHeader = address[1], first.HTTP.KeyHeader
		a.setPath(strings.ToUpper(cmp.Or(first.HTTP.Method, "POST")), address[2])
		a.variables = append(a.variables, placeholder.All.Parse(address[3]).Names()...)
	}
}

func (a *action) setPath(method, path string) {
	for _, variable := range pathVariable.FindAllString(path, -1) {
		a.variables = append(a.variables, strings.Trim(variable, "{}"))
	}
	a.method, a.path = method, strings.TrimSuffix(pathVariable.ReplaceAllString(path, "{}"), "/")
}

// signature counts the variables of a URL among the arguments that are required.
func (a *action) signature() signature {
	s := signatureOf(a.tool().Parameters)
	for _, name := range a.variables {
		if !slices.Contains(s.Required, name) && !placeholder.IsFact(name) && a.stated != nil && a.route != "" {
			s.Required = append(s.Required, name)
		}
	}
	return s
}

// best returns what the likeliest of a service's other actions can do for a write. One that its path ties to
// the write is likelier than one that only its name does.
func (all actions) best(w *action, propose func(w, other *action, byPath bool) *Proposal) *Proposal {
	if !w.creates() {
		return nil
	}
	for _, byPath := range []bool{true, false} {
		for _, other := range all.all {
			if other.service != w.service || other.route == "" || other.name == w.name || byPath && w.method == "" {
				continue
			}
			if p := propose(w, other, byPath); p != nil {
				return p
			}
		}
	}
	return nil
}

var (
	word     = regexp.MustCompile(`[A-Z]+[a-z0-9]*|[a-z0-9]+`)
	creating = strings.Fields("create add new post place make submit insert issue open book register")
	changing = strings.Fields("update edit modify set change patch put replace rename move merge close search list")
	finding  = strings.Fields("get find lookup fetch retrieve read show")
	undoing  = strings.Fields("delete cancel remove void refund release revoke")
)

func wordsOf(name string) []string { return lists.Map(word.FindAllString(name, -1), strings.ToLower) }

// object returns the words that follow one of the verbs in the action's name, up to a "by".
func (a *action) object(verbs []string) (object string, ok bool) {
	words := a.words
	at := slices.IndexFunc(words, func(w string) bool { return slices.Contains(verbs, w) })
	object, _, _ = strings.Cut(strings.Join(words[at+1:], "_"), "_by_")
	return object, at >= 0
}

// creates reports whether a write may bring something into being. Finding a thing proves nothing about a
// write that only changes it, and deleting it would take back more than that write did.
func (a *action) creates() bool {
	if a.method != "" && (a.method != "POST" || strings.HasSuffix(a.path, "{}")) {
		return false
	}
	return len(a.words) > 0 && !slices.Contains(changing, a.words[0]) && !slices.Contains(undoing, a.words[0])
}

// thing names what a write makes: an order for create_order, and a charge for charge_card.
func (a *action) thing() string {
	if object, ok := a.object(creating); ok && object != "" {
		return singular(object)
	}
	return a.words[0]
}

// collection names the thing by the end of the write's path.
func (a *action) collection() string {
	return singular(strings.Join(wordsOf(a.path[strings.LastIndexByte(a.path, '/')+1:]), "_"))
}

func singular(noun string) string {
	if stem, ok := strings.CutSuffix(noun, "ies"); ok {
		return stem + "y"
	}
	return strings.TrimSuffix(noun, "s")
}
