package gateway

import (
	"net/http"
	"slices"
	"strings"
)

// namesCredential reports whether clients send a key in a header or query parameter of this name, such
// as X-Goog-Api-Key, Ocp-Apim-Subscription-Key, Cf-Aig-Authorization and access_token.
func namesCredential(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	if kind, ok := strings.CutSuffix(name, "key"); ok {
		return kind == "" || slices.ContainsFunc([]string{"api", "subscription", "access", "virtual"}, func(word string) bool {
			return strings.HasSuffix(strings.TrimSuffix(kind, "-"), word)
		})
	}
	return slices.Contains([]string{"authorization", "auth", "token", "secret"}, name[strings.LastIndexByte(name, '-')+1:])
}

// credentials returns the keys that a client has sent with a request, sorted.
func credentials(r *http.Request) (keys []string) {
	for _, fields := range []map[string][]string{r.Header, r.URL.Query()} {
		for name, values := range fields {
			if !namesCredential(name) {
				continue
			}
			for _, value := range values {
				// A scheme such as "Bearer" is no part of the key.
				keys = append(keys, value[strings.LastIndexByte(value, ' ')+1:])
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// query returns a client's query as it is passed on. The client's key is meant for the provider
// that it would have called, and goes to no provider of the gateway's choosing.
func (t target) query(raw string) string {
	if t.clients {
		return raw
	}
	return strings.Join(slices.DeleteFunc(strings.Split(raw, "&"), func(field string) bool {
		name, _, _ := strings.Cut(field, "=")
		return namesCredential(name) || name == "api-version" && !t.needsAPIVersion()
	}), "&")
}
