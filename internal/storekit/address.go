package storekit

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxAddress = 8 << 10
	// A shorter password is not searched for in errors: blanking "belay" or "1"
	// would garble them, and give the password away.
	minSecret = 8
)

// Address is the URL of a store on the network.
type Address struct {
	// URL holds no password, and is fit to be shown.
	URL url.URL
	// Password is from the URL's user or from its query.
	Password string
	// Secrets is what must be masked in text from elsewhere.
	Secrets []string
}

// ParseAddress reads a URL with one of the given schemes. Its errors quote none
// of it, since in a malformed URL any part may be the password.
func ParseAddress(text string, schemes ...string) (Address, error) {
	if len(text) > maxAddress {
		return Address{}, fmt.Errorf("the store's URL is longer than %d KiB", maxAddress>>10)
	}
	scheme, rest, found := strings.Cut(text, "://")
	if !found || !slices.Contains(schemes, strings.ToLower(scheme)) {
		return Address{}, fmt.Errorf("the store's URL must start with %s://", strings.Join(schemes, ":// or "))
	}
	malformed := errors.New("the store's URL is malformed; write " + schemes[0] + "://USER:PASSWORD@HOST:PORT/DATABASE, " +
		"and percent-encode any space or @ / ? # % in a password or an option")
	u, err := url.Parse(text)
	// An @ past the host most likely ends a password that has a / or a ? in it.
	if end := strings.IndexAny(rest, "/?"); err != nil || strings.Contains(rest, "#") || end >= 0 && strings.Contains(rest[end:], "@") {
		return Address{}, malformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return Address{}, malformed
	}

	var a Address
	password, hasPassword := u.User.Password()
	switch user := u.User.Username(); {
	case strings.HasPrefix(u.Scheme, "redis") && !hasPassword:
		password, u.User = user, nil // As redis-cli reads it.
	case user == "":
		u.User = nil
	case strings.HasPrefix(u.Scheme, "redis"):
		u.User = url.UserPassword(user, "")
	default:
		u.User = url.User(user)
	}
	a.Password, a.Secrets = password, []string{password}
	for name, values := range query {
		if strings.Contains(strings.ToLower(name), "password") {
			a.Secrets = append(a.Secrets, values...)
			delete(query, name)
		}
		if name == "password" {
			a.Password = values[0]
		}
	}
	a.Secrets = slices.DeleteFunc(a.Secrets, func(s string) bool { return utf8.RuneCountInString(s) < minSecret })
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // PostgreSQL takes a + as it is.
	a.URL = *u
	return a, nil
}

// String returns the URL without its password.
func (a Address) String() string {
	if a.URL.Host == "" && a.URL.Path == "" && a.URL.User == nil {
		return strings.TrimSuffix(a.URL.Scheme+"://?"+a.URL.RawQuery, "?")
	}
	return a.URL.String()
}

// Blame names the store in an error, on one line and with no password.
func (a Address) Blame(err error) error {
	text := strings.Join(strings.Fields(a.mask(err.Error())), " ")
	return &storeError{text: "store " + a.String() + ": " + text, cause: err}
}

func (a Address) mask(text string) string {
	for _, secret := range a.Secrets {
		text = strings.ReplaceAll(text, secret, "[password]")
	}
	return text
}

// storeError matches the errors that its cause does. It has no Unwrap, because the
// cause's own text may hold a password.
type storeError struct {
	text  string
	cause error
}

func (e *storeError) Error() string        { return e.text }
func (e *storeError) Is(target error) bool { return errors.Is(e.cause, target) }
