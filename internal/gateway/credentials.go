package gateway

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// credentialName matches the names of the headers and query parameters in which clients send a
// key, such as X-Goog-Api-Key, Ocp-Apim-Subscription-Key, Cf-Aig-Authorization and access_token.
var credentialName = regexp.MustCompile(`(?i)^key$|(api|subscription|access|virtual)[-_]?key$|(^|[-_])(authorization|auth|token|secret)$`)

// credentials returns the keys that a client has sent with a request, sorted.
func credentials(r *http.Request) (keys []string) {
	for _, fields := range []map[string][]string{r.Header, r.URL.Query()} {
		for name, values := range fields {
			if !credentialName.MatchString(name) {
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
		return credentialName.MatchString(name) || name == "api-version" && !t.needsAPIVersion()
	}), "&")
}
