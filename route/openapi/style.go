package openapi

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route/internal/form"
)

// stylesIn lists the ways of writing a value that OpenAPI has for each place.
var stylesIn = map[string][]string{
	openapi3.ParameterInPath:   {openapi3.SerializationSimple, openapi3.SerializationLabel, openapi3.SerializationMatrix},
	openapi3.ParameterInQuery:  {openapi3.SerializationForm, openapi3.SerializationSpaceDelimited, openapi3.SerializationPipeDelimited, openapi3.SerializationDeepObject},
	openapi3.ParameterInHeader: {openapi3.SerializationSimple},
	openapi3.ParameterInCookie: {openapi3.SerializationForm},
}

// pieces are the items of an array, the members of an object, or a single value.
type pieces struct {
	// keys is nil unless they are members.
	keys, texts []string
}

// split takes a value apart. What lies deeper stays JSON text, and null is left out.
func (a *argument) split(value json.RawMessage) (p pieces) {
	parsed := gjson.ParseBytes(value)
	if a.asJSON {
		return pieces{texts: []string{string(pretty.Ugly(value))}}
	}
	for key, member := range parsed.ForEach { // A single value is its own only member.
		if text, ok := placeholder.Text(json.RawMessage(member.Raw)); ok {
			if p.texts = append(p.texts, text); parsed.IsObject() {
				p.keys = append(p.keys, schema.StringOf(key))
			}
		}
	}
	return p
}

// join escapes the pieces, and puts one separator between them and another between a key and its value.
func (p pieces) join(between, afterKey string, escape func(string) string) string {
	joined := make([]string, len(p.texts))
	for i, text := range p.texts {
		if joined[i] = escape(text); p.keys != nil {
			joined[i] = escape(p.keys[i]) + afterKey + joined[i]
		}
	}
	return strings.Join(joined, between)
}

// text writes a value for a path, a header or a cookie.
func (a *argument) text(value json.RawMessage, escape func(string) string) string {
	p := a.split(value)
	start, between, afterKey := "", ",", ","
	switch a.style {
	case openapi3.SerializationLabel:
		if start = "."; a.explode {
			between = "."
		}
	case openapi3.SerializationMatrix:
		if start = ";" + escape(a.wireName) + "="; a.explode && p.keys != nil {
			start = ";"
		}
		if a.explode {
			between = start
		}
	}
	if a.explode {
		afterKey = "="
	}
	return start + p.join(between, afterKey, escape)
}

// pairs writes a value for a query or a form.
func (a *argument) pairs(value json.RawMessage) (pairs form.Pairs, err error) {
	if a.style == openapi3.SerializationDeepObject && !a.asJSON {
		return form.Nest(placeholder.Arguments{a.wireName: value})
	}
	p := a.split(value)
	if !a.explode && len(p.texts) > 0 {
		between, escaped := ",", ","
		switch a.style {
		case openapi3.SerializationSpaceDelimited:
			between, escaped = " ", "%20"
		case openapi3.SerializationPipeDelimited:
			between, escaped = "|", "%7C"
		}
		plain := p.join(between, between, func(text string) string { return text })
		return form.Pairs{{Name: a.wireName, Value: plain, Escaped: p.join(escaped, escaped, url.QueryEscape)}}, nil
	}
	for i, text := range p.texts {
		pair := form.Pair{Name: a.wireName, Value: text}
		if p.keys != nil {
			pair.Name = p.keys[i]
		}
		pairs = append(pairs, pair)
	}
	return pairs, nil
}
