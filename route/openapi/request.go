package openapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route/internal/form"
	"github.com/belay/belay/route/rest"
)

// layout says where in a request each of an operation's arguments goes.
type layout struct {
	// path has the document's {variables}.
	path      string
	arguments []*argument
	body      *body
}

// argument is a parameter, a property of the body, or the whole body.
type argument struct {
	// name is the model's name for it, and wireName the service's.
	name, wireName string
	in             string
	required       bool
	// hidden marks the idempotency key, which the model does not give.
	hidden      bool
	description string
	schema      *openapi3.Schema
	style       string
	explode     bool
	// asJSON has the value sent as JSON text, whatever the style.
	asJSON bool
}

// request implements [rest.Config.Layout].
func (l *layout) request(arguments json.RawMessage) (rest.Request, error) {
	args, err := placeholder.Decode(arguments)
	if err != nil {
		return rest.Request{}, err
	}
	d := draft{header: http.Header{}, segments: map[string]string{}, fields: placeholder.Arguments{}}
	for _, a := range l.arguments {
		value := args[a.name]
		delete(args, a.name)
		if a.hidden && a.in == openapi3.ParameterInHeader {
			continue
		}
		// In a body, null is a value like any other.
		if _, given := placeholder.Text(value); given || value != nil && a.in == inBody {
			err = d.place(a, value)
		} else if a.required {
			err = placeholder.Reject("the argument %q is required", a.name)
		}
		if err != nil {
			return rest.Request{}, err
		}
	}
	req := rest.Request{Header: d.header}
	if req.Path, err = l.fill(d.segments); err != nil {
		return rest.Request{}, err
	}
	if req.Query, err = l.query(d.query); err != nil || l.body == nil {
		return req, err
	}
	if l.body.others != nil {
		maps.Copy(args, d.fields)
		d.fields = args
	}
	var mediaType string
	if req.Body, mediaType, err = l.body.encode(d.fields); mediaType != "" {
		req.Header.Set("Content-Type", mediaType)
	}
	return req, err
}

// draft collects the parts of a request.
type draft struct {
	segments map[string]string
	query    []queryPart
	header   http.Header
	fields   placeholder.Arguments
}

type queryPart struct {
	from  *argument
	pairs form.Pairs
}

func (d *draft) place(a *argument, value json.RawMessage) error {
	switch a.in {
	case inBody:
		d.fields[a.wireName] = value
	case openapi3.ParameterInPath:
		for _, text := range a.split(value).texts {
			if _, err := form.Segment(a.name, text); err != nil {
				return err
			}
		}
		d.segments[a.wireName] = a.text(value, url.PathEscape)
	case openapi3.ParameterInHeader:
		text, err := form.HeaderValue(a.name, a.text(value, func(text string) string { return text }))
		d.header.Set(a.wireName, text)
		return err
	case openapi3.ParameterInCookie:
		cookie := a.wireName + "=" + a.text(value, url.PathEscape)
		d.header.Set("Cookie", strings.TrimPrefix(d.header.Get("Cookie")+"; "+cookie, "; "))
	default:
		pairs, err := a.pairs(value)
		d.query = append(d.query, queryPart{a, pairs})
		return err
	}
	return nil
}

// fill returns the path with its variables replaced. No value may leave a segment empty or make it
// "." or "..", since the request would then go to another operation.
func (l *layout) fill(segments map[string]string) (string, error) {
	parts := strings.Split(l.path, "/")
	for i, part := range parts {
		variables, literals := pathVariable.FindAllString(part, -1), pathVariable.Split(part, -1)
		var filled strings.Builder
		for j, literal := range literals {
			if plain, err := url.PathUnescape(literal); err == nil && (&url.URL{Path: plain, RawPath: literal}).EscapedPath() != literal {
				literal = url.PathEscape(plain)
			}
			if filled.WriteString(literal); j < len(variables) {
				filled.WriteString(segments[strings.Trim(variables[j], "{}")])
			}
		}
		if parts[i] = filled.String(); len(variables) > 0 {
			if _, err := form.Segment(strings.Trim(variables[0], "{}"), parts[i]); err != nil {
				return "", err
			}
		}
	}
	return strings.Join(parts, "/"), nil
}

// query joins the parameters. An object whose members become parameters of their own must not set another argument's.
func (l *layout) query(parts []queryPart) (string, error) {
	owners := map[string]*argument{}
	for _, a := range l.arguments {
		if a.in == openapi3.ParameterInQuery {
			owners[a.wireName] = a
		}
	}
	var all form.Pairs
	for _, part := range parts {
		if i := slices.IndexFunc(part.pairs, func(p form.Pair) bool { return owners[p.Name] != nil && owners[p.Name] != part.from }); i >= 0 {
			return "", placeholder.Reject("%q is an argument of its own; take it out of %q", part.pairs[i].Name, part.from.name)
		}
		all = append(all, part.pairs...)
	}
	return all.Encode(), nil
}
