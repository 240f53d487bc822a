package config

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
)

type authSpec struct {
	written
	OAuth2 *oauth2Spec `key:"oauth2,required"`
}

type oauth2Spec struct {
	written
	TokenURL     string            `key:"token_url,required" secret:"url"`
	ClientID     string            `key:"client_id,required"`
	ClientSecret string            `key:"client_secret,required" secret:"value"`
	Scopes       []string          `key:"scopes"`
	Params       map[string]string `key:"params" secret:"variables"`
}

func (b *builder) httpRoute(s *httpSpec) route.Route {
	r, err := rest.New(rest.Config{
		Method: s.Method, URL: s.URL, Headers: s.Headers, OptionalArgs: b.headerArgs[s], Body: rest.Body(s.Body), OAuth2: b.oauth2(s.Auth),
		AllPlaceholders: s.AllPlaceholders, KeyHeader: s.KeyHeader, KeyArg: s.KeyArg, NotRun: ints(s.NotRun), Limits: s.limits(),
	})
	// The route puts the key in the argument itself, instead of in a header.
	service := s.serviceSpec
	service.KeyArg = ""
	return b.service(&service, r, err)
}

// oauth2 gives the routes of one client one token, since some issuers revoke a token when they issue the next.
func (b *builder) oauth2(auth *authSpec) *rest.OAuth2 {
	if auth == nil {
		return nil
	}
	s := auth.OAuth2
	if s == nil {
		b.problems.add(auth.place, `"oauth2" is missing; add it`)
		return nil
	}
	id := fmt.Sprintf("%q %q %q %q %q", s.TokenURL, s.ClientID, s.ClientSecret, s.Scopes, s.Params)
	if b.clients[id] == nil {
		b.clients[id] = &rest.OAuth2{TokenURL: s.TokenURL, ClientID: s.ClientID, ClientSecret: s.ClientSecret, Scopes: s.Scopes, Params: s.Params}
	}
	return b.clients[id]
}

// noteHeaderArgs finds the tool's arguments in a route's headers. Any other {name} there may be meant as text, or be misspelt.
func (b *builder) noteHeaderArgs(r *routeSpec, parameters json.RawMessage) {
	if r == nil || r.HTTP == nil {
		return
	}
	s, has := r.HTTP, signatureOf(parameters).Properties
	sent := map[string]bool{}
	for name := range has {
		sent[name], sent[s.Args.Rename[name]] = true, true
	}
	for _, header := range sortedKeys(s.Headers) {
		for _, name := range placeholder.All.ParseHeader(s.Headers[header], func(string) bool { return true }).Names() {
			switch near, isNear := nearest(name, sortedKeys(has)); {
			case placeholder.IsFact(name):
			case !s.AllPlaceholders:
				if sent[name] || s.Args.Set[name] != nil {
					b.remarkOnText(&s.serviceSpec, name)
				}
			case s.Args.Set[name] != nil:
			case sent[name] && strings.EqualFold(header, "Host"):
				b.problems.add(s.at("headers"), "no argument may choose the host; write the Host header out")
			case sent[name]:
				b.headerArgs[s] = append(b.headerArgs[s], name)
			case isNear:
				b.remarks.add(s.at("headers"), "a name in braces in %s is no argument, and is sent as text; did you mean {%s}?", header, near)
			}
		}
	}
}
