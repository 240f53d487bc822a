package openapi

import (
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// valueOf returns the schema that accepts anything for one that is left out.
func valueOf(ref *openapi3.SchemaRef) *openapi3.Schema {
	if ref == nil || ref.Value == nil {
		return openapi3.NewSchema()
	}
	return ref.Value
}

// maxParts keeps the work linear for a long chain of allOf.
const maxParts = 200

// partsOf returns a schema and those that it includes through allOf.
func partsOf(s *openapi3.Schema) []*openapi3.Schema {
	parts := []*openapi3.Schema{s}
	for i := 0; i < len(parts); i++ {
		for _, ref := range parts[i].AllOf {
			if part := valueOf(ref); len(parts) < maxParts && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// dropReadOnly takes the properties that only responses have out of a schema. One part may require what another marks.
func dropReadOnly(s *openapi3.Schema) {
	parts, readOnly := partsOf(s), map[string]bool{}
	for _, part := range parts {
		for name, property := range part.Properties {
			if valueOf(property).ReadOnly {
				readOnly[name] = true
			}
		}
	}
	for _, part := range parts {
		part.Required = slices.DeleteFunc(slices.Clone(part.Required), func(name string) bool { return readOnly[name] })
	}
}

// objectShape is a body whose properties can stand beside the parameters.
type objectShape struct {
	properties map[string]*openapi3.Schema
	required   []string
	others     *openapi3.Schema
}

// objectOf merges the parts of a schema. It returns nil unless that is one kind of object.
func objectOf(s *openapi3.Schema) *objectShape {
	dropReadOnly(s)
	shape, named, closed := &objectShape{properties: map[string]*openapi3.Schema{}}, map[string]bool{}, false
	var alternatives openapi3.SchemaRefs
	parts := partsOf(s)
	for _, part := range parts {
		if !part.Type.Permits(openapi3.TypeObject) || part.Items != nil {
			return nil
		}
		for _, name := range slices.Sorted(maps.Keys(part.Properties)) {
			named[name] = true
			shape.add(name, valueOf(part.Properties[name]))
		}
		shape.required = append(shape.required, part.Required...)
		alternatives = slices.Concat(alternatives, part.OneOf, part.AnyOf)
		if extra := part.AdditionalProperties; extra.Has != nil && !*extra.Has {
			closed = true
		} else if extra.Has != nil || extra.Schema != nil || len(part.PatternProperties) > 0 {
			shape.others = valueOf(extra.Schema)
		}
	}
	// Alternatives that only say which of the properties go together are left to the service.
	for _, ref := range alternatives {
		if alternative := valueOf(ref); len(named) == 0 || len(alternative.AllOf)+len(alternative.OneOf)+len(alternative.AnyOf) > 0 ||
			slices.ContainsFunc(slices.Collect(maps.Keys(alternative.Properties)), func(name string) bool { return !named[name] }) {
			return nil
		}
	}
	if len(named) == 0 && !closed && shape.others == nil {
		shape.others = openapi3.NewSchema()
	}
	for _, name := range shape.required {
		if !named[name] {
			shape.add(name, openapi3.NewSchema())
		}
	}
	maps.DeleteFunc(shape.properties, func(_ string, property *openapi3.Schema) bool { return property.ReadOnly })
	return shape
}

func (o *objectShape) add(name string, property *openapi3.Schema) {
	if first := o.properties[name]; first != nil && first != property {
		property = &openapi3.Schema{AllOf: openapi3.SchemaRefs{{Value: first}, {Value: property}}, ReadOnly: first.ReadOnly || property.ReadOnly}
	}
	o.properties[name] = property
}
