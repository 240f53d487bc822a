package schema

import (
	"slices"
	"strings"
	"testing"
)

const (
	allDemands = PlainEnums<<1 - 1
	also       = `It must also match this JSON Schema: `
)

// adaptations writes JSON with ' for " and ` for \".
var adaptations = []struct {
	name       string
	demands    Demand
	text, want string
}{
	{"one of two properties", 0,
		`{'type':'object','properties':{'b':{},'a':{}},'oneOf':[{'required':['a']},{'required':['b']}]}`,
		`{'type':'object','properties':{'b':{},'a':{}},'description':'` + also + "{`oneOf`:[{`required`:[`a`]},{`required`:[`b`]}]}'}"},
	{"a tagged union", 0,
		`{'anyOf':[{'properties':{'k':{'const':1},'x':{'type':'string'}},'required':['k','x']},{'$ref':'#/$defs/B'}],'$defs':{'B':{'properties':{'k':{'const':2}},'required':['k']}}}`,
		`{'$defs':{'B':{'properties':{'k':{'const':2}},'required':['k']}},'properties':{'k':{'anyOf':[{'const':1},{'const':2}]},'x':{'type':'string'}},'required':['k'],'description':'` +
			also + "{`anyOf`:[{`properties`:{`k`:{`const`:1},`x`:{}},`required`:[`k`,`x`]},{`$ref`:`#/$defs/B`}]}'}"},
	{"an intersection", 0,
		`{'description':'D.','allOf':[{'properties':{'a':{'maximum':9007199254740993}},'required':['a']},{'required':['b']}]}`,
		`{'description':'D.\n\n` + also + "{`allOf`:[{`properties`:{`a`:{}},`required`:[`a`]},{`required`:[`b`]}]}','properties':{'a':{'maximum':9007199254740993}},'required':['a','b']}"},
	{"a reference into a branch", 0,
		`{'anyOf':[{'properties':{'a':{'type':'string'},'b':{'$ref':'#/anyOf/0/properties/a'}}}]}`,
		`{'properties':{'a':{'type':'string'},'b':{'$ref':'#/$defs/shared1'}},'description':'` + also + "{`anyOf`:[{`properties`:{`a`:{},`b`:{}}}]}','$defs':{'shared1':{'type':'string'}}}"},
	{"a reference at the top", 0,
		`{'$ref':'#/$defs/A','$defs':{'A':{'properties':{'a':{}}}}}`,
		`{'$defs':{'A':{'properties':{'a':{}}}},'properties':{'a':{}},'description':'` + also + "{`$ref`:`#/$defs/A`}'}"},
	{"a top that may be null", 0, `{'type':['object','null']}`, `{'type':'object'}`},
	{"not at the top", PlainTop, `{'not':{'required':['a']}}`, `{'description':'` + also + "{`not`:{`required`:[`a`]}}'}"},
	{"a tuple of draft 7", 0,
		`{'$schema':'http://json-schema.org/draft-07/schema#','properties':{'p':{'items':[{'type':'number'}],'additionalItems':false}}}`,
		`{'properties':{'p':{'items':false,'prefixItems':[{'type':'number'}]}}}`},
	{"older drafts and unset keywords", 0,
		`{'properties':{'n':{'minimum':0,'exclusiveMinimum':true,'required':true,'default':null},'o':{'properties':[],'required':null}}}`,
		`{'properties':{'n':{'exclusiveMinimum':0,'default':null},'o':{}},'required':['n']}`},
	{"arrays without items", Items,
		`{'properties':{'a':{'anyOf':[{'type':['array','null']}]},'b':{'type':'array','items':true},'c':{'type':'array','prefixItems':[{'type':'number'}],'items':false}}}`,
		`{'properties':{'a':{'anyOf':[{'type':['array','null'],'items':{}}]},'b':{'type':'array','items':{}},'c':{'type':'array','prefixItems':[{'type':'number'}],'items':{'type':'number'},'maxItems':1}}}`},
	{"booleans", NoBooleans, `{'properties':{'a':true,'b':false},'additionalProperties':false}`, `{'properties':{'a':{}},'additionalProperties':false}`},
	{"odd names", PlainNames, `{'properties':{'f[id]':{'type':'string'},'a':{}},'required':['f[id]']}`,
		`{'properties':{'a':{}},'required':['f[id]'],'patternProperties':{'^f\\[id\\]$':{'type':'string'}},'description':'patternProperties describes these further properties: ` + "[`f[id]`]'}"},
	{"a look-ahead", PlainPatterns, `{'properties':{'a':{'pattern':'^(?!x)'}}}`, `{'properties':{'a':{'description':'` + also + "{`pattern`:`^(?!x)`}'}}}"},
	{"a slash", PlainEnums, `{'properties':{'a':{'enum':['a/b']}}}`, `{'properties':{'a':{'description':'` + also + "{`enum`:[`a/b`]}'}}}"},
	{"an unknown required name", KnownRequired, `{'type':'object','required':['a']}`, `{'type':'object','required':['a'],'properties':{'a':{}}}`},
	{"references that are not plain", PlainRefs,
		`{'properties':{'a':{'$ref':'#/definitions/a~1b','title':'A'},'b':{},'c':{'$ref':'#/properties/b'}},'definitions':{'a/b':{}}}`,
		`{'properties':{'a':{'$ref':'#/$defs/a~1b','description':'` + also + "{`title`:`A`}'},'b':{},'c':{'$ref':'#/$defs/shared1'}},'$defs':{'a/b':{},'shared1':{}}}"},
	{"OpenAPI's definitions", Items, `{'components':{'schemas':{'A':{'type':'array'}}}}`, `{'components':{'schemas':{'A':{'type':'array','items':{}}}}}`},
	{"a loop of required values", PlainRefs,
		`{'$defs':{'N':{'properties':{'next':{'$ref':'#/$defs/N'},'spare':{'$ref':'#/$defs/N'}},'required':['next']}}}`,
		`{'$defs':{'N':{'properties':{'next':{'description':'` + also + "{`$ref`:`#/$defs/N`}'},'spare':{'$ref':'#/$defs/N'}},'required':['next']}}}"},
}

var asJSON = strings.NewReplacer("'", `"`, "`", `\"`).Replace

func TestAdapt(t *testing.T) {
	t.Parallel()
	for _, c := range adaptations {
		if got := Adapt([]byte(asJSON(c.text)), c.demands); string(got) != asJSON(c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, asJSON(c.want))
		}
	}
}

func TestAnAcceptedSchemaKeepsItsBytes(t *testing.T) {
	t.Parallel()
	for text, demands := range map[string]Demand{
		`{ 'type': 'object', 'properties': {'z': {'maximum': 1.0e2}, '\u0061': {'type': 'object'}}, 'required': [] }`: allDemands,
		// These only look like keywords.
		`{'properties': {'oneOf': {'default': {'type': 'array'}}, 'items': {'const': {'items': [1]}}, 'required': {}}}`:         allDemands,
		`{'properties': {'a': {'oneOf': [{'$ref': '#/$defs/A'}, {'type': 'null'}]}}, '$defs': {'A': {'items': {'$ref': '#'}}}}`: allDemands,
		`{'properties': {'a': {'type': 'array'}, 'b': true}, 'not': {'required': ['a']}}`:                                       PlainNames,
		`{'a': 1, 'a': 2}`: allDemands,
	} {
		if got := Adapt([]byte(asJSON(text)), demands); string(got) != asJSON(text) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestMendKeepsTheMeaning(t *testing.T) {
	t.Parallel()
	compiled, err := Compile(Mend([]byte(asJSON(
		`{'properties':{'p':{'items':[{'minimum':0,'exclusiveMinimum':true},{'$ref':'#/properties/p/items/0'}],'required':true}}}`))))
	if err != nil {
		t.Fatal(err)
	}
	for arguments, valid := range map[string]bool{`{"p":[1,2]}`: true, `{"p":[0,2]}`: false, `{"p":[1,0]}`: false, `{}`: false} {
		if value, _ := Parse(arguments); (compiled.Validate(value) == nil) != valid {
			t.Errorf("%s: want valid to be %v", arguments, valid)
		}
	}
}

func FuzzAdapt(f *testing.F) {
	for _, c := range adaptations {
		f.Add(asJSON(c.text), uint(c.demands))
		f.Add(asJSON(c.text), uint(allDemands))
	}
	f.Fuzz(func(t *testing.T, text string, bits uint) {
		demands := Demand(bits) & allDemands
		got := Adapt([]byte(text), demands)
		if string(got) == text && parseObject(got) == nil {
			return
		}
		root := parseObject(got)
		if root == nil {
			if strings.Count(text, "{")+strings.Count(text, "[") < MaxDepth/2 {
				t.Fatalf("the result is no JSON object: %s", got)
			}
			return
		}
		if slices.ContainsFunc(combinators, root.has) || root.has("type") && root.text("type") != "object" {
			t.Errorf("the top is not a plain object: %s", got)
		}
		for _, schema := range subschemas(root) {
			if schema.list("items") != nil || demands&Items != 0 && schema.text("type") == "array" && schema.object("items") == nil {
				t.Errorf("an array's items are not one schema: %s", got)
			}
		}
		if len(got) > 100*len(text)+200 {
			t.Errorf("%d bytes became %d", len(text), len(got))
		}
		// Only a reference to a schema is followed, not one to a keyword's value.
		if _, err := Compile([]byte(text)); err == nil && len(referencesIn(parseObject([]byte(text)))) == strings.Count(text, "$ref") {
			if _, err := Compile(got); err != nil {
				t.Errorf("%s no longer compiles: %v", got, err)
			}
		}
	})
}
