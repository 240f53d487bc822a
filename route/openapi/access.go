package openapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
)

// access is what every request of an operation carries: its address and its credentials.
type access struct {
	base    *url.URL
	query   url.Values
	headers map[string]string
	secrets []string
}

func (o *Operation) access() (*access, error) {
	base, err := o.server()
	if err != nil {
		return nil, err
	}
	a := &access{base: base, query: base.Query(), headers: map[string]string{}}
	for name, value := range o.api.config.Headers {
		a.headers[http.CanonicalHeaderKey(name)] = value
	}
	for _, name := range o.schemeNames() {
		a.add(o.api.schemes[name], strings.TrimSpace(o.api.config.Credentials[name]))
	}
	return a, nil
}

// url returns the address of a path. Its braces are only shown, in the route's id.
func (a *access) url(path string) string {
	origin := url.URL{Scheme: a.base.Scheme, User: a.base.User, Host: a.base.Host}
	return strings.TrimSuffix(origin.String()+a.base.EscapedPath()+path+"?"+a.query.Encode(), "?")
}

func (a *access) fixQuery(query string) {
	fixed, _ := url.ParseQuery(query)
	for name, values := range fixed {
		if !strings.Contains(values[0], "{") {
			a.query[name] = values
		}
	}
}

// supplies reports whether a parameter is not to be asked of the model.
func (a *access) supplies(p *argument) bool {
	switch p.in {
	case openapi3.ParameterInHeader:
		_, set := a.headers[http.CanonicalHeaderKey(p.wireName)]
		return set || slices.Contains(ownHeaders, http.CanonicalHeaderKey(p.wireName))
	case openapi3.ParameterInCookie:
		return strings.Contains("; "+a.headers["Cookie"], "; "+p.wireName+"=")
	}
	return p.in == openapi3.ParameterInQuery && a.query.Has(p.wireName)
}

// add puts a credential where its scheme wants it.
func (a *access) add(scheme *openapi3.SecurityScheme, credential string) {
	a.secrets = append(a.secrets, placeholder.Secrets(credential)...)
	switch {
	case scheme.Type == "http" && strings.EqualFold(scheme.Scheme, "basic"):
		if !strings.Contains(credential, ":") {
			credential += ":" // Many services take the API key as the user.
		}
		a.headers["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(credential))
	case scheme.Type != "apiKey":
		a.headers["Authorization"] = "Bearer " + strings.TrimPrefix(credential, "Bearer ")
	case scheme.In == openapi3.ParameterInQuery:
		a.query.Set(scheme.Name, credential)
	case scheme.In == openapi3.ParameterInCookie:
		a.headers["Cookie"] = strings.TrimPrefix(a.headers["Cookie"]+"; "+scheme.Name+"="+credential, "; ")
	default:
		a.headers[http.CanonicalHeaderKey(scheme.Name)] = credential
	}
}

// readSchemes reads the security schemes for which there are credentials.
func (a *API) readSchemes() error {
	declared, err := a.root.members("/components/securitySchemes")
	if err != nil {
		return err
	}
	a.schemes = map[string]*openapi3.SecurityScheme{}
	for _, name := range slices.Sorted(maps.Keys(a.config.Credentials)) {
		if !declared.get(name).Exists() {
			return fmt.Errorf("the document has no security scheme %q; it has %q. For any other credential, use headers", clip(name, 100), declared.order)
		}
		if a.schemes[name], err = readScheme(declared.get(name)); err != nil {
			return fmt.Errorf("the security scheme %q: %w", name, err)
		}
		if strings.TrimSpace(a.config.Credentials[name]) == "" {
			return fmt.Errorf("the credential for %q is empty; set it, or leave it out", name)
		}
	}
	return nil
}

func readScheme(v value) (*openapi3.SecurityScheme, error) {
	members, err := newExcerpt().take(v, "type", "scheme", "in", "name")
	if err != nil {
		return nil, err
	}
	s := new(openapi3.SecurityScheme)
	text, _ := json.Marshal(members) // They came from valid JSON.
	switch err := json.Unmarshal(text, s); {
	case err != nil:
		return nil, err
	case s.Type == "oauth2", s.Type == "openIdConnect", s.Type == "apiKey" && s.Name != "",
		s.Type == "http" && (strings.EqualFold(s.Scheme, "basic") || strings.EqualFold(s.Scheme, "bearer")):
		return s, nil
	}
	return nil, errors.New("only API keys, bearer tokens and basic authentication are supported; use headers for a fixed value")
}

// schemeNames returns the first of the operation's alternatives for which all credentials are there.
// Failing that it returns all that it names and that are there, since a header or OAuth may do the rest.
func (o *Operation) schemeNames() []string {
	security := o.fields.get("security")
	if !security.Exists() {
		security, _ = o.api.root.at("/security")
	}
	if !security.Exists() {
		return slices.Sorted(maps.Keys(o.api.schemes))
	}
	var partly []string
	for _, alternative := range security.Array() {
		names := slices.Sorted(maps.Keys(alternative.Map()))
		had := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return o.api.schemes[name] == nil })
		if len(had) > 0 && len(had) == len(names) {
			return had
		}
		partly = append(partly, had...)
	}
	slices.Sort(partly)
	return slices.Compact(partly)
}

// checkServers reports at once what would be wrong with each operation's address.
func (a *API) checkServers() error {
	known := map[string]bool{}
	for _, o := range a.operations {
		for name := range o.firstServer().Get("variables").Map() {
			known[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.config.Variables)) {
		if a.config.BaseURL != "" {
			return errors.New("variables fill in the document's server, which base_url replaces; keep one of them")
		} else if !known[name] {
			return fmt.Errorf("the document's server has no variable %q; it has %q", clip(name, 100), slices.Sorted(maps.Keys(known)))
		}
	}
	var err error
	for _, o := range a.operations {
		if _, err = o.server(); err == nil {
			break
		}
	}
	return err
}

func (o *Operation) firstServer() gjson.Result {
	shared, _ := o.api.root.at("/servers")
	for _, servers := range []value{o.fields.get("servers"), o.item.get("servers"), shared} {
		if first := servers.Get("0"); first.Exists() {
			return first
		}
	}
	return gjson.Result{}
}

// server returns the URL that the operation's path is added to.
func (o *Operation) server() (base *url.URL, err error) {
	if address := strings.TrimSpace(o.api.config.BaseURL); address != "" {
		if base, err = locate(address); err != nil || base.Scheme == "file" || strings.Contains(address, "{") {
			return nil, errors.New("base_url must start with http:// or https:// and a valid host, as in https://api.example.com/v1, and takes no placeholder")
		}
	} else if base, err = o.statedServer(); err != nil {
		return nil, err
	}
	base.Path, base.RawPath = strings.TrimRight(base.Path, "/"), strings.TrimRight(base.RawPath, "/")
	return base, nil
}

func (o *Operation) statedServer() (*url.URL, error) {
	server := o.firstServer()
	var err error
	address := pathVariable.ReplaceAllStringFunc(server.Get("url").String(), func(braced string) string {
		name := braced[1 : len(braced)-1]
		variable := server.Get("variables").Map()[name]
		text, given := o.api.config.Variables[name]
		if !given {
			text = variable.Get("default").String()
		}
		if choices := variable.Get("enum"); given && choices.IsArray() && !slices.ContainsFunc(choices.Array(), func(c gjson.Result) bool { return c.String() == text }) {
			err = fmt.Errorf("the server's variable %q must be one of %s; for any other address, set base_url", name, clip(choices.Raw, 200))
		} else if !given && !variable.Get("default").Exists() {
			err = fmt.Errorf("the server's variable %q has no default; set it under variables, or set base_url", name)
		}
		return text
	})
	if err != nil {
		return nil, err
	}
	base, err := o.api.root.location.Parse(cmp.Or(address, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the document does not say where the service is; set base_url, as in https://api.example.com/v1")
	}
	return base, nil
}

type pingable interface {
	route.Route
	route.Pinger
}

// secretive is a route with credentials that the names of their headers may not give away.
type secretive struct {
	pingable
	secrets []string
}

func (s secretive) Info() route.Info {
	info := s.pingable.Info()
	info.Secrets = slices.Concat(info.Secrets, s.secrets)
	return info
}
