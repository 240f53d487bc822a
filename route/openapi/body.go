package openapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"mime/multipart"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route/internal/form"
)

const (
	inBody        = "body"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// body is how an operation takes its request's body.
type body struct {
	mediaType string
	required  bool
	encoding  map[string]*openapi3.Encoding
	// whole is the one argument that is the body. If it is nil, each property is an argument.
	whole *argument
	// others describes the properties that the document allows without naming them. It is nil if there are none.
	others *openapi3.Schema
}

func bare(mediaType string) string {
	mediaType, _, _ = strings.Cut(strings.ToLower(mediaType), ";")
	return strings.TrimSpace(mediaType)
}

func isJSON(mediaType string) bool {
	mediaType = bare(mediaType)
	return strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") || mediaType == "*/*"
}

func isText(mediaType string) bool {
	mediaType = bare(mediaType)
	return strings.HasPrefix(mediaType, "text/") || slices.ContainsFunc([]string{"xml", "yaml", "ndjson", "graphql", "sql"},
		func(end string) bool { return strings.HasSuffix(mediaType, end) })
}

// chooseType returns the best of the types that a body may have, or "" if a model can write none.
func chooseType(content openapi3.Content) string {
	types := slices.Sorted(maps.Keys(content))
	is := func(want string) func(string) bool { return func(t string) bool { return bare(t) == want } }
	for _, fits := range []func(string) bool{is("application/json"), is("application/merge-patch+json"), isJSON, is(formType), is(multipartType), isText} {
		if i := slices.IndexFunc(types, fits); i >= 0 {
			return types[i]
		}
	}
	return ""
}

// addBody adds the arguments that make up a body.
func (l *layout) addBody(stated *openapi3.RequestBody) error {
	mediaType := chooseType(stated.Content)
	if len(stated.Content) == 0 {
		return nil
	} else if mediaType == "" {
		return fmt.Errorf("its body is %s, and a model can't write a file; exclude it", strings.Join(slices.Sorted(maps.Keys(stated.Content)), " or "))
	}
	media := stated.Content[mediaType]
	if media == nil {
		media = openapi3.NewMediaType()
	}
	l.body = &body{mediaType: mediaType, required: stated.Required, encoding: media.Encoding}
	if isJSON(mediaType) && strings.Contains(mediaType, "*") {
		l.body.mediaType = "application/json"
	}
	s := valueOf(media.Schema)
	isForm := bare(mediaType) == formType || bare(mediaType) == multipartType
	if !isForm && !isJSON(mediaType) {
		s = openapi3.NewStringSchema()
		s.Description = "The text to send, as " + mediaType + "."
	}
	shape := objectOf(s)
	if shape == nil {
		l.body.whole = &argument{wireName: inBody, in: inBody, required: stated.Required, description: stated.Description, schema: s}
		l.arguments = append(l.arguments, l.body.whole)
		return nil
	}
	l.body.others = shape.others
	for _, name := range slices.Sorted(maps.Keys(shape.properties)) {
		property, required := shape.properties[name], slices.Contains(shape.required, name)
		switch file := isForm && isFile(property); {
		case file && (required || len(shape.properties) == 1):
			return fmt.Errorf("it uploads %q, and a model can't write a file; exclude it", clip(name, 100))
		case !file:
			l.arguments = append(l.arguments, &argument{wireName: name, in: inBody, required: required && stated.Required, schema: property})
		}
	}
	return nil
}

func isFile(s *openapi3.Schema) bool {
	return slices.ContainsFunc([]*openapi3.Schema{s, valueOf(s.Items)}, func(s *openapi3.Schema) bool {
		return s.Format == "binary" || s.Type.Is("file") || s.ContentMediaType != "" && s.ContentEncoding == "" && !isText(s.ContentMediaType) && !isJSON(s.ContentMediaType)
	})
}

// encode returns the body for some properties, or for the one named body, with its type. It is nil if there is none to send.
func (b *body) encode(fields placeholder.Arguments) (data []byte, mediaType string, err error) {
	if len(fields) == 0 && (b.whole != nil || !b.required) {
		return nil, "", nil
	}
	value := fields.Encode()
	if b.whole != nil {
		value = fields[inBody]
	}
	switch kind := bare(b.mediaType); {
	case isJSON(kind):
		return value, b.mediaType, nil
	case kind != formType && kind != multipartType:
		text, _ := placeholder.Text(value)
		return []byte(text), strings.Replace(b.mediaType, "*", "plain", 1), nil
	}
	pairs, err := b.pairs(value)
	if err != nil || bare(b.mediaType) == formType {
		return []byte(pairs.Encode()), b.mediaType, err
	}
	var out bytes.Buffer
	parts := multipart.NewWriter(&out)
	// A keyed call that is sent again must be the same, byte for byte.
	_ = parts.SetBoundary("belay" + placeholder.Digest(string(value)) + placeholder.Digest(pairs.Encode()))
	for _, pair := range pairs {
		if strings.ContainsAny(pair.Name, "\r\n") || strings.Contains(pair.Value, parts.Boundary()) {
			return nil, "", placeholder.Reject("the field %q can't be sent in a form", clip(pair.Name, 100))
		}
		_ = parts.WriteField(pair.Name, pair.Value) // A buffer takes all.
	}
	_ = parts.Close()
	return out.Bytes(), parts.FormDataContentType(), nil
}

// pairs returns the fields of a form, each in the style that the document gives it.
func (b *body) pairs(object json.RawMessage) (form.Pairs, error) {
	fields, err := placeholder.Decode(object)
	if err != nil {
		return nil, err
	}
	var pairs form.Pairs
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		encoding := b.encoding[name]
		method := encoding.SerializationMethod()
		field := &argument{name: name, wireName: name, style: method.Style, explode: method.Explode}
		// With no style, an object is JSON text.
		styled := encoding != nil && (encoding.Style != "" || encoding.Explode != nil)
		field.asJSON = !styled && (fields[name][0] == '{' || encoding != nil && isJSON(encoding.ContentType) && fields[name][0] == '[')
		more, err := field.pairs(fields[name])
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, more...)
	}
	return pairs, nil
}
