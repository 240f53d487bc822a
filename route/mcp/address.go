package mcp

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// minSecret is the length below which masking a value would hit innocent text.
const minSecret = 8

var credentialName = regexp.MustCompile(`(?i)auth|key|token|secret|passw|credential|cookie|signature|^sig$`)

func parseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("its url must be like https://host/mcp")
	}
	return address, nil
}

func parseHeader(values map[string]string) (http.Header, error) {
	header := http.Header{}
	for name, value := range values {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("the header %q has a character that HTTP forbids, such as a line break", name)
		}
		header.Set(name, value)
	}
	return header, nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

// public returns an address without its credentials, which may be rotated.
func public(address *url.URL) string {
	query := address.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return credentialName.MatchString(name) })
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path, RawQuery: query.Encode()}).String()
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
				value = token
			}
			if credentialName.MatchString(name) && len(value) >= minSecret {
				secrets = append(secrets, value)
			}
		}
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}
