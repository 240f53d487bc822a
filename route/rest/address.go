package rest

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route/internal/form"
)

// address is a URL with placeholders. Its errors never quote the URL, which may
// hold credentials.
type address struct {
	syntax      placeholder.Syntax
	origin      *url.URL
	user        *url.Userinfo
	path, query placeholder.Template
	fixed       []string // the query's parameter names, folded
	id          string
	secrets     []string
}

func parseAddress(raw string, syntax placeholder.Syntax) (*address, error) {
	raw, _, _ = strings.Cut(strings.TrimSpace(raw), "#")
	raw, query, _ := strings.Cut(raw, "?")
	scheme, rest, _ := strings.Cut(raw, "://")
	authority, _, _ := strings.Cut(rest, "/")
	path := rest[len(authority):]
	if len(syntax.Parse(scheme+authority).Names()) > 0 {
		return nil, errors.New("the URL has a placeholder in its scheme or host; placeholders belong in the path or the query")
	}
	origin, ok := httpx.ParseURL(scheme + "://" + authority)
	if !ok {
		return nil, errors.New("the URL must start with http:// or https:// and a valid host, as in https://api.example.com/items")
	}
	if _, err := url.PathUnescape(path); err != nil {
		return nil, errors.New("the URL's path has a stray %; write it as %25")
	}
	a := &address{syntax: syntax, origin: origin, user: origin.User, path: escapeText(syntax.Parse(path)), query: escapeText(syntax.Parse(query))}
	origin.User = nil
	a.id = origin.String() + path
	return a, a.readQuery(query)
}

// readQuery notes the query's names and credentials, and lets the rest of it
// count towards the ID. Changing a credential does not make another route.
func (a *address) readQuery(query string) error {
	var telling []string
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		if len(a.syntax.Parse(name).Names()) > 0 {
			return errors.New("the URL has a placeholder in the name of a query parameter; write name={argument}")
		}
		a.fixed = append(a.fixed, foldName(unescape(name)))
		if placeholder.IsCredential(name) && len(a.syntax.Parse(value).Names()) == 0 {
			a.secrets = append(a.secrets, placeholder.Secrets(slices.Compact([]string{value, unescape(value)})...)...)
		} else {
			telling = append(telling, pair)
		}
	}
	if len(telling) > 0 {
		a.id += " (query " + placeholder.Digest(telling...) + ")"
	}
	return nil
}

func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// escapeText escapes what may not stand in a URL, in a template's text. Given
// one such byte, net/url would encode the path afresh and turn an argument's
// %2F back into a slash.
func escapeText(template placeholder.Template) placeholder.Template {
	for i, part := range template {
		var escaped strings.Builder
		for _, c := range []byte(part.Text) {
			if c <= ' ' || c > '~' || strings.IndexByte("\"<>\\^`{|}", c) >= 0 {
				fmt.Fprintf(&escaped, "%%%02X", c)
			} else {
				escaped.WriteByte(c)
			}
		}
		template[i].Text = escaped.String()
	}
	return template
}

// expand returns the path and the query for a call.
func (a *address) expand(args placeholder.Arguments, facts placeholder.Facts) (path, query string, err error) {
	if path, err = a.path.Expand(args, facts, form.Segment); err != nil {
		return "", "", err
	}
	query, err = a.query.Expand(args, facts, func(_, value string) (string, error) { return url.QueryEscape(value), nil })
	return path, query, err
}

// url returns an address at the origin. No pair joins the query under a name that the URL fixes.
func (a *address) url(path, query string, more form.Pairs) string {
	more = slices.DeleteFunc(more, func(pair form.Pair) bool { return a.fixes(pair.Name) })
	if query = strings.Trim(query+"&"+more.Encode(), "&"); query != "" {
		query = "?" + query
	}
	return a.origin.String() + path + query
}

// fixes reports whether a server could take name for a parameter of the URL, or
// for its parent or child, as in filter and filter[owner].
func (a *address) fixes(name string) bool {
	name = foldName(name)
	return slices.ContainsFunc(a.fixed, func(fixed string) bool {
		return name == fixed || strings.HasPrefix(name, fixed+"[") || strings.HasPrefix(fixed, name+"[")
	})
}

// nameFolder makes equal the names that PHP does not tell apart.
var nameFolder = strings.NewReplacer(".", "_", " ", "_", "[]", "")

func foldName(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	return nameFolder.Replace(strings.ToLower(strings.TrimSpace(name)))
}
