package belay_test

import (
	"context"
	"strings"
	"testing"

	"github.com/belay/belay"
)

func TestSchemaOfReadsKeywordsInTags(t *testing.T) {
	t.Parallel()
	type line struct {
		Size int `json:"size" jsonschema:"enum=1,enum=2"`
	}
	type common struct {
		Unit string `json:"unit,omitempty" jsonschema:"required,enum=c,enum=f,description=Celsius, or not"`
	}
	type order struct {
		common
		Lines []*line  `json:"lines" jsonschema:"what is ordered"`
		Tags  []string `jsonschema:"enum=a|b,minItems=1"`
		Mode  *string  `json:"mode,omitempty" jsonschema:"enum=1,x\\,y"`
	}
	got := string(belay.SchemaOf[order]())
	for _, want := range []string{`"enum":[1,2]`, `"description":"Celsius, or not","enum":["c","f"]`, `"items":{"type":"string","enum":["a","b"]}`,
		`"minItems":1`, `"enum":[null,"1","x,y"]`, `"what is ordered"`, `"required":["lines","Tags","unit"]`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is missing from %s", want, got)
		}
	}
	type misspelt struct {
		Unit string `jsonschema:"enmu=c"`
	}
	tool := belay.NewTool("t", "", belay.Read, func(context.Context, misspelt) (string, error) { return "", nil })
	if err := tool.Validate(); err == nil || !strings.Contains(err.Error(), "enmu") {
		t.Errorf("got %v, want an error that names the keyword", err)
	}
}
