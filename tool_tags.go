package belay

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// hasKeywords matches a jsonschema tag such as "enum=a,enum=b", which the library that derives schemas refuses.
var hasKeywords = regexp.MustCompile(`^\S*=`)

// deriveTagged adds to known the schema of each struct within t that has such a tag.
func deriveTagged(t reflect.Type, known *jsonschema.ForOptions, seen map[reflect.Type]bool) error {
	if seen[t] || known.TypeSchemas[t] != nil {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return deriveTagged(t.Elem(), known, seen)
	case reflect.Struct:
	default:
		return nil
	}
	// The library is shown a copy of the struct without those tags.
	var untagged, tagged []reflect.StructField
	for _, field := range reflect.VisibleFields(t) {
		if field.Anonymous || !field.IsExported() || field.Tag.Get("json") == "-" {
			continue
		}
		if err := deriveTagged(field.Type, known, seen); err != nil {
			return err
		}
		tag := field.Tag
		if hasKeywords.MatchString(tag.Get("jsonschema")) {
			tagged, tag = append(tagged, field), reflect.StructTag(fmt.Sprintf("json:%q", tag.Get("json")))
		}
		untagged = append(untagged, reflect.StructField{Name: field.Name, Type: field.Type, Tag: tag})
	}
	if tagged == nil {
		return nil
	}
	object, err := jsonschema.ForType(reflect.StructOf(untagged), known)
	if err != nil {
		return err
	}
	for _, field := range tagged {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if object.Properties[name] == nil {
			name = field.Name
		}
		object.Properties[name].Description = field.Tag.Get("jsonschema_description")
		for _, k := range keywordsIn(field.Tag.Get("jsonschema")) {
			if k.name == "required" && !slices.Contains(object.Required, name) {
				object.Required = append(object.Required, name)
			} else if err := k.apply(object.Properties[name]); err != nil {
				return fmt.Errorf("%s in the jsonschema tag of %s: %w", k.name, field.Name, err)
			}
		}
	}
	known.TypeSchemas[t] = object
	return nil
}

type keyword struct{ name, value string }

var keywordForm = regexp.MustCompile(`^\s*(?:(required|uniqueItems)$|(\w+)=(.*))`)

// keywordsIn splits a tag at each comma that a keyword follows, so that a description or a pattern may hold others.
func keywordsIn(tag string) []keyword {
	var list []keyword
	for piece := range strings.SplitSeq(strings.ReplaceAll(tag, `\,`, "\x00"), ",") {
		if m := keywordForm.FindStringSubmatch(piece); m != nil {
			list = append(list, keyword{m[1] + m[2], m[3]})
		} else if len(list) == 0 {
			list = append(list, keyword{name: piece})
		} else {
			list[len(list)-1].value += "," + piece
		}
	}
	return list
}

func (k keyword) apply(field *jsonschema.Schema) error {
	// What is said of a list's values holds for each item.
	item := field
	for item.Items != nil {
		item = item.Items
	}
	texts := map[string]*string{"description": &field.Description, "title": &field.Title, "format": &item.Format, "pattern": &item.Pattern}
	counts := map[string]**int{"minLength": &item.MinLength, "maxLength": &item.MaxLength, "minItems": &field.MinItems, "maxItems": &field.MaxItems}
	bounds := map[string]**float64{"minimum": &item.Minimum, "maximum": &item.Maximum, "multipleOf": &item.MultipleOf,
		"exclusiveMinimum": &item.ExclusiveMinimum, "exclusiveMaximum": &item.ExclusiveMaximum}
	switch text := unescapeCommas(k.value); {
	case texts[k.name] != nil:
		*texts[k.name] = text
	case counts[k.name] != nil:
		n, err := strconv.Atoi(text)
		*counts[k.name] = &n
		return err
	case bounds[k.name] != nil:
		n, err := strconv.ParseFloat(text, 64)
		*bounds[k.name] = &n
		return err
	case k.name == "enum":
		if item.Enum == nil && slices.Contains(item.Types, "null") {
			item.Enum = []any{nil}
		}
		for choice := range strings.SplitSeq(strings.ReplaceAll(k.value, "|", ","), ",") {
			value, err := valueFor(item, unescapeCommas(choice))
			if err != nil {
				return err
			}
			item.Enum = append(item.Enum, value)
		}
	case k.name == "default":
		value, err := valueFor(item, text)
		item.Default = value
		return err
	case k.name == "example":
		value, err := valueFor(item, text)
		item.Examples = append(item.Examples, value)
		return err
	case k.name == "uniqueItems":
		field.UniqueItems = text != "false"
	case k.name != "required":
		return errors.New("there is no such keyword; see belay.SchemaOf for those that there are")
	}
	return nil
}

func unescapeCommas(text string) string { return strings.ReplaceAll(text, "\x00", ",") }

// valueFor reads a tag's text as a value of the schema's type.
func valueFor(s *jsonschema.Schema, text string) (json.RawMessage, error) {
	valid, untyped := json.Valid([]byte(text)), s.Type == "" && s.Types == nil
	switch {
	case s.Type == "string", slices.Contains(s.Types, "string"), untyped && !valid:
		return json.Marshal(text)
	case !valid:
		return nil, fmt.Errorf("%q is not a value of the field's type", text)
	}
	return json.RawMessage(text), nil
}
