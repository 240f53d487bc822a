package release_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// The usual tool, apidiff, needs the old source or the compiler's binary export data, and it ignores struct tags.
// This test compares lines of text instead, in the manner of Go's own api directory.
func TestGoAPI(t *testing.T) {
	t.Parallel()
	released := frozen(t, "api.txt")
	d := describer{names: map[*types.TypeName]string{}}
	var objects []types.Object
	for _, pkg := range load(t, publicPackages(t)) {
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				objects = append(objects, pkg.Scope().Lookup(name))
			}
		}
	}
	// The release's names are given out first, so that a type that has moved keeps the name of its alias.
	for _, object := range objects {
		if slices.ContainsFunc(released, func(fact string) bool { return strings.HasPrefix(fact, qualified(object)+": type") }) {
			d.adopt(object)
		}
	}
	for _, object := range objects {
		d.adopt(object)
	}
	for _, object := range objects {
		d.describe(object)
	}
	keeps(t, "api.txt", d.facts)
}

func publicPackages(t *testing.T) []string {
	t.Helper()
	all := lines(goTool(t, "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."))
	return slices.DeleteFunc(all, func(pkg string) bool {
		return strings.Contains(pkg+"/", "/internal/") || strings.HasPrefix(pkg, module+"/test/")
	})
}

// load reads the packages' types from the compiler's output, which the build cache usually has already.
func load(t *testing.T, paths []string) []*types.Package {
	t.Helper()
	dependOn(t, paths...)
	exports := map[string]string{}
	for _, line := range lines(goTool(t, append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)) {
		pkg, file, _ := strings.Cut(line, " ")
		exports[pkg] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exports[pkg]) })
	var packages []*types.Package
	for _, name := range paths {
		pkg, err := from.Import(name)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

// qualified returns a name such as belay.Agent, store/sqlite.Open or net/http.Client.
func qualified(object types.Object) string {
	switch pkg := object.Pkg(); {
	case pkg == nil:
		return object.Name()
	case pkg.Path() == module:
		return path.Base(module) + "." + object.Name()
	default:
		return strings.TrimPrefix(pkg.Path(), module+"/") + "." + object.Name()
	}
}

// describer turns declarations into facts. The facts leave out what no caller depends on: the names of parameters,
// unexported fields, and the package in which a type is defined.
type describer struct {
	names map[*types.TypeName]string // The public name of each defined type.
	facts []string
}

func (d *describer) add(subject, fact string) { d.facts = append(d.facts, subject+": "+fact) }

// adopt makes a type's name, or its alias's, the one that facts use, unless the type already has one.
func (d *describer) adopt(object types.Object) {
	if _, isType := object.(*types.TypeName); !isType {
		return
	}
	if named, ok := types.Unalias(object.Type()).(*types.Named); ok && d.names[named.Obj()] == "" {
		d.names[named.Obj()] = qualified(object)
	}
}

func (d *describer) describe(object types.Object) {
	name := qualified(object)
	switch object := object.(type) {
	case *types.Const:
		d.add(name, "const "+d.spell(object.Type())+" = "+object.Val().ExactString())
	case *types.Var:
		d.add(name, "var "+d.spell(object.Type()))
	case *types.Func:
		d.add(name, d.spell(object.Type()))
	case *types.TypeName:
		if named, ok := types.Unalias(object.Type()).(*types.Named); ok && d.names[named.Obj()] == name {
			d.describeType(name, named)
		} else {
			d.add(name, "type = "+d.spell(object.Type()))
		}
	}
}

func (d *describer) describeType(name string, named *types.Named) {
	// An interface is spelled out whole in one fact, because a new method breaks every implementation.
	shape := d.spell(named.Underlying())
	if fields, ok := named.Underlying().(*types.Struct); ok {
		shape = "struct"
		for i := range fields.NumFields() {
			if fields.Field(i).Exported() {
				d.add(name+"."+fields.Field(i).Name(), d.field(fields, i))
			}
		}
		if types.Comparable(named) {
			d.add(name, "comparable")
		}
	}
	d.add(name, "type"+d.typeParams(named.TypeParams())+" "+shape)

	// A method of the value is also one of the pointer, so only a move from value to pointer loses a fact.
	onValue := types.NewMethodSet(named)
	for selection := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if method := selection.Obj(); method.Exported() {
			d.add(name+"."+method.Name(), "method "+d.spell(method.Type()))
			if onValue.Lookup(nil, method.Name()) != nil {
				d.add(name+"."+method.Name(), "callable on a value")
			}
		}
	}
}

func (d *describer) field(fields *types.Struct, i int) string {
	text := "field " + d.spell(fields.Field(i).Type())
	if fields.Field(i).Embedded() {
		text = "embedded " + text
	}
	if tag, ok := reflect.StructTag(fields.Tag(i)).Lookup("json"); ok {
		text += fmt.Sprintf(" json:%q", tag)
	}
	return text
}

// spell writes a type as Go does, with every alias resolved and every defined type under its public name.
func (d *describer) spell(typ types.Type) string {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		name, ok := d.names[typ.Obj()]
		if !ok {
			name = qualified(typ.Obj())
		}
		return name + brackets(typ.TypeArgs().Len(), func(i int) string { return d.spell(typ.TypeArgs().At(i)) })
	case *types.Basic:
		return types.Typ[typ.Kind()].Name()
	case *types.TypeParam:
		return fmt.Sprint("T", typ.Index())
	case *types.Pointer:
		return "*" + d.spell(typ.Elem())
	case *types.Slice:
		return "[]" + d.spell(typ.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", typ.Len(), d.spell(typ.Elem()))
	case *types.Map:
		return "map[" + d.spell(typ.Key()) + "]" + d.spell(typ.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[typ.Dir()] + d.spell(typ.Elem())
	case *types.Signature:
		text := "func" + d.typeParams(typ.TypeParams()) + d.tuple(typ.Params(), typ.Variadic())
		if typ.Results().Len() > 0 {
			text += " " + d.tuple(typ.Results(), false)
		}
		return text
	case *types.Struct:
		return "struct{" + join(typ.NumFields(), func(i int) string { return typ.Field(i).Name() + " " + d.field(typ, i) }) + "}"
	case *types.Interface:
		if !typ.IsMethodSet() {
			return typ.String()
		}
		return "interface{" + join(typ.NumMethods(), func(i int) string { return typ.Method(i).Name() + " " + d.spell(typ.Method(i).Type()) }) + "}"
	default:
		return typ.String()
	}
}

func (d *describer) typeParams(params *types.TypeParamList) string {
	return brackets(params.Len(), func(i int) string { return d.spell(params.At(i)) + " " + d.spell(params.At(i).Constraint()) })
}

func (d *describer) tuple(vars *types.Tuple, variadic bool) string {
	return "(" + join(vars.Len(), func(i int) string {
		text := d.spell(vars.At(i).Type())
		if variadic && i == vars.Len()-1 {
			return "..." + strings.TrimPrefix(text, "[]")
		}
		return text
	}) + ")"
}

func brackets(n int, item func(int) string) string {
	if n == 0 {
		return ""
	}
	return "[" + join(n, item) + "]"
}

func join(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}
