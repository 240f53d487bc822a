package wire

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxSchemaDepth bounds the recursion of [MapSchema], whose work grows with a schema's size times its depth.
const maxSchemaDepth = 64

// Keywords are those of one level of a JSON Schema, with their values as JSON.
type Keywords map[string]json.RawMessage

// Get returns a keyword's value.
func (k Keywords) Get(name string) gjson.Result { return gjson.ParseBytes(k[name]) }

// Set gives a keyword a value.
func (k Keywords) Set(name string, value any) { k[name] = Raw(Encode(value)) }

// MapSchema returns a schema in which edit has changed every level, the innermost first. Keywords are
// spelt with spell. Properties keep their order, which models follow.
func (p *Portable) MapSchema(schema gjson.Result, spell func(string) string, edit func(Keywords)) json.RawMessage {
	var visit func(schema gjson.Result, depth int) json.RawMessage
	visit = func(schema gjson.Result, depth int) json.RawMessage {
		switch {
		case depth > maxSchemaDepth:
			p.Refuse("a schema that is nested more than %d levels deep", maxSchemaDepth)
			return Raw("{}")
		case schema.IsArray():
			list := []json.RawMessage{}
			for element := range Elements(schema) {
				list = append(list, visit(element, depth+1))
			}
			return Raw(Encode(list))
		case !schema.IsObject():
			return Raw(schema.Raw)
		}
		keywords := Keywords{}
		for key, value := range schema.ForEach {
			switch name := spell(key.Str); {
			case slices.Contains([]string{"properties", "$defs", "definitions"}, name) && value.IsObject():
				var named []string
				for property, inner := range value.ForEach {
					named = append(named, property.Raw+":"+string(visit(inner, depth+1)))
				}
				keywords[name] = Raw("{" + strings.Join(named, ",") + "}")
			case slices.Contains([]string{"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"}, name):
				keywords[name] = visit(value, depth+1)
			default:
				keywords[name] = Raw(value.Raw)
			}
		}
		edit(keywords)
		return Raw(Encode(keywords))
	}
	return visit(schema, 0)
}

// ReadOpenAIOutput reads an output format of either of OpenAI's APIs, which keep its details in different places.
func (p *Portable) ReadOpenAIOutput(kind string, details gjson.Result) {
	switch schema := details.Get("schema"); {
	case kind == "" || kind == "text":
	case kind == "json_schema" && schema.IsObject():
		p.Output = &Output{Name: details.Get("name").Str, Description: details.Get("description").Str, Schema: Raw(schema.Raw), Strict: details.Get("strict").Bool()}
	case kind == "json_object" || kind == "json_schema":
		p.Output = new(Output)
	default:
		p.Refuse("the output format %.60q", kind)
	}
}

// ForOpenAI returns the details of an output format that has a schema, as both of OpenAI's APIs take them.
func (o *Output) ForOpenAI() Object {
	return Object{"name": "answer", "schema": o.Schema, "strict": o.Strict}.SetText("name", o.Name).SetText("description", o.Description)
}

// Described returns the schema with the format's description in it, for a provider that has no other place for that.
func (o *Output) Described() gjson.Result {
	if o.Description == "" || gjson.GetBytes(o.Schema, "description").Exists() {
		return gjson.ParseBytes(o.Schema)
	}
	return gjson.Parse(Set(string(o.Schema), "description", o.Description))
}

// OpenAIUnneeded are the [Fields.Unneeded] that both of OpenAI's APIs have, or that servers add to both.
var OpenAIUnneeded = []string{"model", "stream", "stream_options", "store", "metadata", "user", "safety_identifier", "service_tier",
	"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_control", "session_id", "usage"}
