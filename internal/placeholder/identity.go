package placeholder

import (
	"crypto/sha256"
	"fmt"
	"regexp"
)

// shortestSecret keeps values such as "true" from being masked everywhere.
const shortestSecret = 8

var credentialName = regexp.MustCompile(`(?i)auth(orization|entication)?$|token|secret|passw|credential|cookie|signature|(api|access|private)key|(^|[-_])(key|sig|pass)$`)

// IsCredential reports whether the name of a header, a query parameter or an
// environment variable says that it holds a credential.
func IsCredential(name string) bool { return credentialName.MatchString(name) }

// Secrets returns those of values that are long enough to mask and do not hold
// the key's placeholder.
func Secrets(values ...string) []string {
	var secrets []string
	for _, value := range values {
		if len(value) >= shortestSecret && len(Basic.ParseSetting(value).Names()) == 0 {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// Digest stands in a route's ID for settings that tell it from other routes but
// must not be shown.
func Digest(settings ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", settings))
	return fmt.Sprintf("%x", sum[:4])
}
