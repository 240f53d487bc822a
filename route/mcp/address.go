package mcp

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
)

func parseURL(text string) (*url.URL, error) {
	address, ok := httpx.ParseURL(text)
	if !ok {
		return nil, errors.New("its url must be like https://host/mcp")
	}
	return address, nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

// identity returns what tells one server from another, which leaves out
// credentials, for they may be rotated.
func identity(address *url.URL, header http.Header) []string {
	query, fields := address.Query(), url.Values(header.Clone())
	for _, values := range []url.Values{query, fields} {
		maps.DeleteFunc(values, func(name string, _ []string) bool { return placeholder.IsCredential(name) })
	}
	return []string{address.Scheme, address.Host, address.Path, query.Encode(), fields.Encode()}
}

// withoutCredentials returns an address as others may see it.
func withoutCredentials(address *url.URL) string {
	bare, query := *address, address.Query()
	count := len(query)
	if maps.DeleteFunc(query, func(name string, _ []string) bool { return placeholder.IsCredential(name) }); len(query) < count {
		bare.RawQuery = query.Encode()
	}
	bare.User, bare.Fragment = nil, ""
	return bare.String()
}

// secretsIn returns the credentials in an address, if any, and among values.
func secretsIn(address *url.URL, values map[string]string) []string {
	named := url.Values{}
	if address != nil {
		named = address.Query()
		password, _ := address.User.Password()
		named.Add("password", password)
	}
	for name, value := range values {
		named.Add(name, value)
	}
	var secrets []string
	for name, values := range named {
		for _, value := range values {
			if _, token, ok := strings.Cut(value, " "); ok && strings.HasSuffix(strings.ToLower(name), "authorization") {
				value = strings.TrimSpace(token)
			}
			if placeholder.IsCredential(name) {
				secrets = append(secrets, value)
			}
		}
	}
	slices.Sort(secrets)
	return placeholder.Secrets(slices.Compact(secrets)...)
}
