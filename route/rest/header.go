package rest

import (
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route/internal/form"
)

const keyPlaceholder = "{" + placeholder.Key + "}"

func newHeader(fields map[string]string, user *url.Userinfo) (http.Header, error) {
	header := http.Header{"Accept": {"application/json, */*;q=0.8"}, "User-Agent": {"belay"}}
	if user != nil {
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	return header, httpx.SetHeaders(header, fields)
}

// headerFor returns the header of a call, and the names of the arguments that went into it.
func (e *endpoint) headerFor(keyed bool, args placeholder.Arguments, facts placeholder.Facts) (_ http.Header, used []string, err error) {
	header := e.header.Clone()
	if keyed && e.keyHeader != "" && !strings.Contains(header.Get(e.keyHeader), keyPlaceholder) {
		header.Set(e.keyHeader, keyPlaceholder)
	}
	for name, values := range header {
		if !strings.Contains(values[0], "{") {
			continue
		}
		// No argument may choose the host.
		template := e.address.syntax.ParseHeader(values[0], func(arg string) bool {
			return name != "Host" && (args[arg] != nil || slices.Contains(e.optional, arg))
		})
		named := slices.DeleteFunc(template.Names(), placeholder.IsFact)
		used = append(used, named...)
		if slices.ContainsFunc(named, func(arg string) bool { return args[arg] == nil || string(args[arg]) == "null" }) {
			delete(header, name)
			continue
		}
		escape := form.HeaderValue
		if name == "Cookie" {
			escape = cookieValue
		}
		if values[0], err = template.Expand(args, facts, escape); err != nil {
			return nil, nil, err
		}
	}
	return header, used, nil
}

// cookieValue keeps a value from ending its cookie and starting another.
func cookieValue(name, value string) (string, error) {
	if strings.ContainsAny(value, `;,"\ `) {
		return "", placeholder.Unfit(name, "goes into a cookie, so it must not have a space, a quote, a backslash, a comma or a semicolon")
	}
	return form.HeaderValue(name, value)
}

// headerSecrets returns the credentials in a header, in each form that a service
// might echo.
func headerSecrets(header http.Header) []string {
	var secrets []string
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if !placeholder.IsCredential(name) {
			continue
		}
		value := header.Get(name)
		scheme, token, hasScheme := strings.Cut(value, " ")
		switch {
		case name == "Cookie":
			cookies, _ := http.ParseCookie(value)
			secrets = append(secrets, value)
			for _, cookie := range cookies {
				secrets = append(secrets, cookie.Value)
			}
		case strings.EqualFold(scheme, "Basic"):
			plain, _ := base64.StdEncoding.DecodeString(token)
			user, password, _ := strings.Cut(string(plain), ":")
			secrets = append(secrets, token, password)
			if len(placeholder.Secrets(password)) == 0 {
				secrets = append(secrets, user) // Many services take the API key as the user.
			}
		case hasScheme:
			secrets = append(secrets, strings.TrimSpace(token))
		default:
			secrets = append(secrets, value)
		}
	}
	return placeholder.Secrets(secrets...)
}
