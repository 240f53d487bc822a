package openapi

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/schema"
)

// maxHops bounds a chain of references that lead straight to other references.
const maxHops = 32

// document is one file as JSON text. It is indexed only along the pointers that are followed.
type document struct {
	reader   *reader
	location *url.URL
	text     string
	// indexed holds the members of what lies at each JSON pointer.
	indexed map[string]*object
}

// value is a part of a document, against which its references are resolved.
type value struct {
	gjson.Result
	in *document
}

// object holds the members of a JSON object, or the items of an array under their indexes.
type object struct {
	order  []string
	values map[string]value
}

func (o *object) get(key string) value { return o.values[key] }

func (v value) split() (*object, error) {
	o := &object{values: map[string]value{}}
	if v.Type != gjson.JSON {
		return o, nil
	}
	isArray := v.IsArray()
	for key, member := range v.ForEach {
		name := strconv.Itoa(len(o.order))
		if !isArray {
			name = schema.StringOf(key)
		}
		if _, repeated := o.values[name]; repeated {
			return nil, fmt.Errorf("the key %q appears twice; remove one", clip(name, 100))
		}
		o.order, o.values[name] = append(o.order, name), value{member, v.in}
	}
	return o, nil
}

// object returns the members of v. If it has a $ref, those of its target are added.
func (v value) object() (*object, error) {
	merged := &object{values: map[string]value{}}
	for range maxHops {
		if !v.IsObject() && v.Type != gjson.Null {
			return nil, fmt.Errorf("expected an object, not %s", clip(v.Raw, 40))
		}
		own, err := v.split()
		if err != nil {
			return nil, err
		}
		for _, key := range own.order {
			if _, overridden := merged.values[key]; !overridden && key != "$ref" {
				merged.order, merged.values[key] = append(merged.order, key), own.get(key)
			}
		}
		ref := own.get("$ref")
		if ref.Type != gjson.String {
			return merged, nil
		}
		if v, _, err = v.in.resolve(ref.Str); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its references go round in a circle")
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (d *document) at(pointer string) (value, error) {
	i := strings.LastIndexByte(pointer, '/')
	if pointer == "" {
		return value{gjson.Parse(d.text), d}, nil
	} else if i < 0 || strings.Count(pointer, "/") > schema.MaxDepth {
		return value{}, nil
	}
	parent, err := d.members(pointer[:i])
	if err != nil {
		return value{}, err
	}
	return parent.get(pointerEscapes.Replace(pointer[i+1:])), nil
}

func (d *document) members(pointer string) (*object, error) {
	if known := d.indexed[pointer]; known != nil {
		return known, nil
	}
	v, err := d.at(pointer)
	if err != nil {
		return nil, err
	}
	members, err := v.split()
	d.indexed[pointer] = members
	return members, err
}

// resolve returns what a $ref in the document leads to, and a name for it that is the same from every document.
func (d *document) resolve(ref string) (target value, name string, err error) {
	file, pointer, _ := strings.Cut(ref, "#")
	if plain, err := url.PathUnescape(pointer); err == nil {
		pointer = plain
	}
	if file != "" {
		d, err = d.reader.follow(d.location, file)
	}
	if err == nil {
		target, err = d.at(pointer)
	}
	switch {
	case err != nil:
		return value{}, "", fmt.Errorf("the reference %q: %w", clip(ref, 200), err)
	case !target.Exists():
		return value{}, "", fmt.Errorf("the reference %q leads to nothing; correct it in the document", clip(ref, 200))
	}
	return target, d.location.String() + "#" + pointer, nil
}
