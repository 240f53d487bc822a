package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/internal/lists"
)

// decoder fills the types of spec.go from nodes. It goes on after a mistake, so
// that the store and the secrets are known even of a file that can't run.
type decoder struct {
	getenv   func(string) (string, bool)
	dir      string
	problems problems
	// ignored lists other clients' keys.
	ignored problems
	secrets []string
	// grown counts the bytes that variables have added.
	grown int
}

// textParser is a type that reads itself from a scalar's expanded text. Its error
// says what was wanted.
type textParser interface{ parse(text string) error }

// decode fills v, which is a field with the given tag or a part of one.
func (d *decoder) decode(n *node, v reflect.Value, at place, tag reflect.StructTag) {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch target := v.Addr().Interface().(type) {
	case *rawJSON:
		*target = d.appendJSON(nil, n, at)
	case *variableName:
		d.namedSecret(n, target, at)
	case *routeSpec:
		d.route(n, target, at)
	case *undoSpec:
		d.undo(n, target, at)
	case *approveSpec:
		d.approve(n, target, at, tag)
	case *conditions:
		d.conditions(n, target, at)
	case *serverSpec:
		d.server(n, target, at)
	case textParser:
		d.scalar(n, at, tag, target.parse)
	case *bool:
		d.scalar(n, at, tag, func(text string) (err error) {
			*target, err = parseBool(text)
			return err
		})
	case *string:
		d.scalar(n, at, tag, func(text string) (err error) {
			*target, err = parseChoice(text, strings.Fields(tag.Get("oneof")))
			return err
		})
	case positioned:
		d.fields(n, v, at, d.rejectKey)
	default:
		d.collection(n, v, at, tag)
	}
}

// expanded returns a scalar's text, and keeps the secrets in it.
func (d *decoder) expanded(n *node, at place, how secrecy) (string, bool) {
	if d.grown > maxExpandedBytes {
		return "", false
	}
	value, err := expand(n.text, d.getenv)
	if d.grown += max(0, len(value.text)-len(n.text)); errors.Is(err, errTooLong) || d.grown > maxExpandedBytes {
		d.grown, d.problems = maxExpandedBytes+1, append(d.problems, tooMuchText(at))
		return "", false
	}
	d.secrets = append(d.secrets, secretsIn(value, how, d.dir)...)
	if err != nil {
		d.problems.add(at, "%v", err)
	}
	return value.text, err == nil
}

func (d *decoder) scalar(n *node, at place, tag reflect.StructTag, parse func(string) error) {
	if n.kind != scalar && n.kind != null {
		d.problems.add(at, "expected a single value, not %s; if it is text, put quotes around it", n.kind)
		return
	}
	text, ok := d.expanded(n, at, secrecy(tag.Get("secret")))
	if !ok {
		return
	}
	// The message quotes what was written, since a variable may be a secret.
	if err := parse(text); err != nil && n.kind == null {
		d.problems.add(at, "there is no value; %v", err)
	} else if err != nil {
		d.problems.add(at, "%q is not valid; %v", clip(n.text), err)
	}
}

// namedSecret reads an item of secrets. It is not expanded or quoted, since a
// mistake here is likely to be the secret itself.
func (d *decoder) namedSecret(n *node, name *variableName, at place) {
	if !variable.MatchString(n.text) {
		d.problems.add(at, "write the variable's name alone, as in PAY_TOKEN, with no ${ } around it")
		return
	}
	*name = variableName(n.text)
	if value, _ := d.getenv(n.text); strings.TrimSpace(value) != "" {
		d.secrets = append(d.secrets, strings.TrimSpace(value))
	}
}

func (d *decoder) collection(n *node, v reflect.Value, at place, tag reflect.StructTag) {
	if v.Kind() == reflect.Slice {
		if !d.expect(list, n, at) {
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), len(n.children), len(n.children)))
		for i, item := range n.children {
			d.decode(item.value, v.Index(i), place{item.line, fmt.Sprintf("%s[%d]", at.path, i)}, tag)
		}
		return
	}
	if !d.expect(mapping, n, at) {
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range n.children {
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(e.value, value, at.child(clip(e.key), e.line), tag)
		v.SetMapIndex(reflect.ValueOf(e.key), value)
	}
}

// expect reports whether n is of the wanted kind, or is empty.
func (d *decoder) expect(want kind, n *node, at place) bool {
	if n.kind == want || n.kind == null {
		return true
	}
	fix := "write it as {key: value, …}, or as indented lines of key: value"
	if want == list {
		fix = `write it as [a, b], or start each item with "- "`
	}
	d.problems.add(at, "expected %s, not %s; %s", want, n.kind, fix)
	return false
}

// fields fills a struct, and gives unknown each entry that it has no field for.
func (d *decoder) fields(n *node, v reflect.Value, at place, unknown func(place, string, reflect.Type)) {
	position := v.Addr().Interface().(positioned).position()
	*position = written{at, map[string]int{}}
	if !d.expect(mapping, n, at) {
		return
	}
	fields, understood := fieldsOf(v.Type()), true
	for _, e := range n.children {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key }); i >= 0 {
			position.lines[e.key] = e.line
			d.decode(e.value, v.FieldByIndex(fields[i].Index), at.child(e.key, e.line), fields[i].Tag)
		} else if at.path != "" || !strings.HasPrefix(e.key, "x-") {
			understood = false
			unknown(place{e.line, at.path}, e.key, v.Type())
		}
	}
	for _, f := range fields {
		// A key that is misspelt is not reported as missing too.
		if f.required && !position.has(f.key) && understood {
			d.problems.add(at, "%q is missing; add it", f.key)
		}
	}
}

func (d *decoder) rejectKey(at place, key string, in reflect.Type) {
	// Advice is costly, and past this many it would not be shown.
	if len(d.problems) > 10*maxProblems {
		return
	}
	d.problems.add(at, "unknown key %q; %s", clip(key), adviseOnKey(key, in))
}

var mainSettings = map[string]string{"agent": "name", "openapi": "operation", "sleep": "duration", "signal": "name", "ask": "question"}

// route reads {KIND: settings}. Settings may also stand beside KIND, and a
// command, an agent, an operation or a wait may be given by its main setting alone.
func (d *decoder) route(n *node, r *routeSpec, at place) {
	if !d.expect(mapping, n, at) {
		return
	}
	kinds := keysOf(reflect.TypeFor[routeSpec]())
	var chosen, beside []entry
	for _, e := range n.children {
		if slices.Contains(kinds, e.key) {
			chosen = append(chosen, e)
		} else {
			beside = append(beside, e)
		}
	}
	switch {
	case len(chosen) == 0 && len(beside) > 0:
		d.rejectKey(place{beside[0].line, at.path}, beside[0].key, reflect.TypeFor[routeSpec]())
		return
	case len(chosen) != 1:
		d.problems.add(at, `a route is exactly one of %s; start each route with its own "- "`, oneOf(kinds))
		return
	}
	e := chosen[0]
	settings := &node{kind: mapping, line: e.line}
	switch {
	case e.key == "command" && e.value.kind == scalar:
		d.problems.add(at.child(e.key, e.line), "no shell reads a command; write the program and its arguments as a list, such as [./charge, \"{invoice}\"]")
		return
	case e.key == "command" && e.value.kind == list:
		beside = append(beside, e)
	case mainSettings[e.key] != "" && e.value.kind == scalar:
		beside = append(beside, entry{mainSettings[e.key], e.line, e.value})
	case d.expect(mapping, e.value, at.child(e.key, e.line)):
		beside = slices.Concat(e.value.children, beside)
	default:
		return
	}
	for _, setting := range beside {
		d.problems.addAny(settings.add(setting))
	}
	d.fields(&node{kind: mapping, children: []entry{{e.key, e.line, settings}}}, reflect.ValueOf(r).Elem(), at, d.rejectKey)
	if service := r.service(); r.OpenAPI != nil || len(service.SetState) > 0 {
		service.AllPlaceholders = true
	}
}

// server reads an entry that may have been written for another MCP client.
func (d *decoder) server(n *node, s *serverSpec, at place) {
	stated := *n
	stated.children = slices.DeleteFunc(slices.Clone(n.children), func(e entry) bool { return e.value.kind == null })
	before := len(d.problems)
	d.fields(&stated, reflect.ValueOf(s).Elem(), at, func(at place, key string, in reflect.Type) {
		// Other clients use these four for settings of their own.
		policy := slices.Contains(keysOf(reflect.TypeFor[toolSpec]()), key) && !slices.Contains([]string{"timeout", "description", "required", "retry"}, key)
		switch near, isNear := nearest(key, keysOf(in)); {
		case policy:
			d.problems.add(at, "%q is not a server's key; set it for each tool, under tools.NAME", key)
		case isNear:
			d.problems.add(at, "unknown key %q; did you mean %q?", clip(key), near)
		default:
			d.ignored.add(at, "%q is ignored", clip(key))
		}
	})
	// A server that is switched off needs none of its variables.
	unreadable := func(p *problem) bool { return p.place == s.at("enabled") }
	if s.off() && !slices.ContainsFunc(d.problems[before:], unreadable) {
		d.problems = d.problems[:before]
	}
}

type field struct {
	reflect.StructField
	key      string
	required bool
}

var fieldCache sync.Map

func fieldsOf(t reflect.Type) []field {
	if fields, ok := fieldCache.Load(t); ok {
		return fields.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if tag, ok := f.Tag.Lookup("key"); ok {
			key, required := strings.CutSuffix(tag, ",required")
			fields = append(fields, field{f, key, required})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func keysOf(t reflect.Type) []string {
	return lists.Map(fieldsOf(t), func(f field) string { return f.key })
}
