package config

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/lists"
)

// minSecretLength keeps short values such as "true" or "ollama" from being
// masked all over a run. Naming a variable under secrets overrides it.
const minSecretLength = 8

// secrecy says which parts of a value are secret. It is a field's "secret" tag.
type secrecy string

const (
	secretValue     secrecy = "value"     // all of it
	secretVariables secrecy = "variables" // what variables put into it
	secretURL       secrecy = "url"       // its password, and what variables put into its query
	secretWebhook   secrecy = "webhook"   // all of it, what is secret in any URL, and a path that may be a token
)

// minTokenPath keeps a path such as /hooks/belay from being masked wherever it occurs.
const minTokenPath = 24

// secretsIn returns the parts of a value to mask. Relative paths are beside dir.
func secretsIn(value expansion, how secrecy, dir string) []string {
	var credentials, variables []string
	switch how {
	case secretValue:
		credentials = []string{value.text}
	case secretVariables:
		variables = lists.Map(value.spans, func(s span) string { return value.text[s.start:s.end] })
	case secretURL:
		credentials, variables = passwordsIn(value.text), queryVariables(value)
	case secretWebhook:
		credentials, variables = append(passwordsIn(value.text), value.text), queryVariables(value)
		if u, err := url.Parse(strings.TrimSpace(value.text)); err == nil && len(u.RequestURI()) >= minTokenPath {
			credentials = append(credentials, u.RequestURI())
		}
	}
	secrets := slices.Concat(credentials, slices.DeleteFunc(variables, func(v string) bool { return isPath(v, dir) }))
	// Headers and keys are sent without the line end that a variable may hold.
	secrets = lists.Map(secrets, strings.TrimSpace)
	return slices.DeleteFunc(secrets, func(s string) bool { return utf8.RuneCountInString(s) < minSecretLength })
}

func passwordsIn(address string) []string {
	u, err := url.Parse(address)
	if err != nil {
		return nil
	}
	password, _ := u.User.Password()
	return []string{password, u.Query().Get("password")}
}

func queryVariables(address expansion) []string {
	query := strings.IndexByte(address.text, '?') + 1
	if query == 0 {
		return nil
	}
	var found []string
	for _, s := range address.spans {
		if s.end <= query {
			continue
		}
		text := address.text[max(s.start, query):s.end]
		if s.start >= query && !strings.ContainsRune("?&", rune(address.text[s.start-1])) {
			found = append(found, text)
			continue
		}
		// The variable holds whole parameters, or the whole address.
		for parameter := range strings.SplitSeq(text, "&") {
			value := parameter[strings.IndexByte(parameter, '=')+1:]
			plain, _ := url.QueryUnescape(value)
			found = append(found, value, plain)
		}
	}
	return found
}

var (
	pathStart = regexp.MustCompile(`^(/|\.\.?[/\\]|~[/\\]|[A-Za-z]:[/\\]|\\\\)`)
	base64Key = regexp.MustCompile(`^(/[A-Za-z0-9+]*)[A-Za-z0-9+/]*=*$`)
)

// isPath reports whether value is written as a path, or names a file in dir.
func isPath(value, dir string) bool {
	exists := func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}
	// One base64 key in 64 starts with a slash.
	if key := base64Key.FindStringSubmatch(value); key != nil && len(value) >= 20 && value != strings.ToLower(value) {
		return key[1] != "/" && exists(key[1])
	}
	return pathStart.MatchString(value) || exists(filepath.Join(dir, value))
}
