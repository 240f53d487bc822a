package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
)

// binding says where the arguments of a check or an undo come from.
type binding struct {
	// from holds, for each argument, the write's that it gets.
	from map[string]string
	// open are the required arguments that nothing is given yet.
	open []string
	// set and keyArg each supply one more.
	set, keyArg string
}

// bind gives another action the variables of the path that it shares with a write. It is false if that action can't be called.
func bind(w, other *action, byPath bool) (*binding, bool) {
	if other.tool() == nil {
		return nil, false
	}
	b := &binding{from: map[string]string{}}
	for i := 0; byPath && i < strings.Count(w.path, "{}"); i++ {
		if !slices.Contains(w.signature().Required, w.variables[i]) || !slices.Contains(other.signature().Required, other.variables[i]) {
			return nil, false
		}
		b.from[other.variables[i]] = w.variables[i]
	}
	for _, name := range other.signature().Required {
		if b.from[name] == "" {
			b.open = append(b.open, name)
		}
	}
	return b, true
}

// take gives an argument the write's of the same name, or its order_id for an id. An argument that the
// write may lack is no use: without it, a search would find everything.
func (b *binding) take(w *action, name, thing string) bool {
	for _, own := range w.signature().Required {
		taken := slices.Contains(slices.Collect(maps.Values(b.from)), own)
		if !taken && (fold(own) == fold(name) || fold(own) == fold(thing+name)) {
			b.from[name] = own
			return true
		}
	}
	return false
}

// route writes the way to another action with its arguments.
func (b *binding) route(to *action, more string) string {
	var only, renamed []string
	for _, name := range sortedKeys(b.from) {
		if only = append(only, scalarYAML(b.from[name])); b.from[name] != name {
			renamed = append(renamed, scalarYAML(b.from[name])+": "+scalarYAML(name))
		}
	}
	args := "only: [" + strings.Join(only, ", ") + "]"
	if len(renamed) > 0 {
		args += ", rename: {" + strings.Join(renamed, ", ") + "}"
	}
	if b.set != "" {
		args += ", set: {" + b.set + "}"
	}
	if b.keyArg != "" {
		more += ", key_arg: " + scalarYAML(b.keyArg)
	}
	return "{" + to.route + ", args: {" + args + "}" + more + "}"
}

// likeUnique matches the arguments that commonly tell one thing from all others of its kind.
var likeUnique = regexp.MustCompile(`(?i)(reference|external|key|email|name|slug|sku|code|number|invoice)([-_]?id)?$`)

// proposeCheck takes a read for a write's check if it looks the new thing up by something that is known before the write.
func proposeCheck(w, read *action, byPath bool) *Proposal {
	object, finds := read.object(finding)
	thing, searches := w.thing(), byPath && read.path == w.path
	if byPath {
		thing = w.collection()
	}
	if byPath && (read.method != "GET" || !searches && read.path != w.path+"/{}") || !byPath && (!finds || object != thing || read.method != "" && read.path == w.path) {
		return nil
	}
	b, ok := bind(w, read, byPath)
	if !ok || read.tool().Effect != belay.Read && !read.tool().ReadOnlyHint {
		return nil
	}
	var by []string
	supply := func(name string) bool {
		if likeKey.MatchString(name) && w.tool().Effect == belay.Keyed && b.keyArg == "" {
			b.keyArg = name
		} else if !b.take(w, name, thing) {
			return false
		}
		// What the write's own path names was there before it, and a search by a parent finds the siblings too.
		if !slices.Contains(w.variables, b.from[name]) && (!searches || b.keyArg == name || likeUnique.MatchString(name)) {
			by = append(by, name)
		}
		return true
	}
	for _, name := range b.open {
		if !supply(name) {
			return nil
		}
	}
	for _, name := range sortedKeys(read.signature().Properties) {
		if len(by) == 0 && b.from[name] == "" && (likeKey.MatchString(name) || likeUnique.MatchString(name)) {
			supply(name)
		}
	}
	if slices.Contains(read.variables, "$key") && w.tool().Effect == belay.Keyed {
		by = append(by, "key")
	}
	test, ok := read.foundWhen(searches)
	if len(by) == 0 || !ok {
		return nil
	}
	condition := fmt.Sprintf("%s finds what this call made by its %s, and nothing made earlier has the same", read.name, strings.Join(by, " and "))
	if test == "" {
		condition += "; it must answer 404 or nothing when there is none"
	}
	return &Proposal{"check", condition, "check: " + b.route(read, "") + test + "\nsettle_after: 5m"}
}

// foundWhen returns the test that a search needs if its list comes in an envelope, which is never empty. It is
// false if the document shows such an envelope, and nothing in the items that a test could go by.
func (a *action) foundWhen(searches bool) (line string, ok bool) {
	if a.operation == nil || !searches {
		return "", true
	}
	envelope := a.operation.Result().Fields
	for _, list := range envelope {
		for _, field := range a.operation.Result(list, "0").Fields {
			if fixed := a.operation.Result(list, "0", field).Fixed; fixed != nil && !strings.ContainsAny(list+field, ".[]") && !strings.Contains(string(fixed), "\n") {
				return fmt.Sprintf("\nfound_when: {path: %s, equals: %s}", scalarYAML(list+".0."+field), fixed), true
			}
		}
	}
	return "", len(envelope) == 0
}

// proposeUndo takes an action for a write's undo if it deletes, cancels or refunds just the thing that the write made.
func proposeUndo(w, undo *action, byPath bool) *Proposal {
	thing := w.thing()
	if byPath {
		thing = w.collection()
	}
	if !undo.reverses(w, byPath) {
		return nil
	}
	b, ok := bind(w, undo, byPath)
	if !ok || undo.tool().Effect == belay.Read {
		return nil
	}
	// An optional argument may be what names the thing, as charge does for a refund.
	for _, name := range sortedKeys(undo.signature().Properties) {
		if !byPath && !slices.Contains(b.open, name) && (fold(name) == fold(thing) || fold(name) == fold(thing+"id")) {
			b.open = append(b.open, name)
		}
	}
	specific, guessed := false, ""
	for _, name := range b.open {
		field, known := w.resultField(name, thing)
		// The result is the surer source, unless the write has an argument of this very name that means something else.
		namesake := slices.Contains(w.variables, name) || fold(field) != fold(name) && slices.Contains(w.signature().Required, name)
		if (!known || namesake) && b.take(w, name, thing) {
			specific = specific || !slices.Contains(w.variables, b.from[name])
			continue
		}
		if b.set != "" || field == "" {
			return nil
		}
		if b.set = scalarYAML(name) + `: "{$result.` + field + `}"`; !known {
			guessed = "; this call's result must have the " + field + " that it needs"
		}
	}
	if !specific && b.set == "" {
		return nil
	}
	effect := ""
	if undo.operation == nil && undo.tool().Effect != belay.Write && undo.tool().Routes[0].Info().Server == "" {
		effect = ", effect: " + string(undo.tool().Effect)
	}
	return &Proposal{"undo", undo.name + " takes back this call, and nothing else" + guessed, "undo: " + b.route(undo, effect)}
}

func (a *action) reverses(w *action, byPath bool) bool {
	if byPath {
		rest, under := strings.CutPrefix(a.path, w.path+"/{}")
		return under && (a.method == "DELETE" && rest == "" || a.method == "POST" && slices.Contains(undoing, singular(strings.TrimLeft(rest, "/:"))))
	}
	object, undoes := a.object(undoing)
	if undoes && object == w.thing() {
		return true
	}
	made, _ := a.object(creating)
	return singular(made) == "refund" && slices.Contains([]string{"charge", "pay", "payment"}, w.thing())
}

var fieldName = regexp.MustCompile(`^\w+$`)

// resultField returns the field of a write's result that holds what an argument names, and whether the
// document says so. Without a document it guesses.
func (a *action) resultField(argument, thing string) (field string, known bool) {
	own := cmp.Or(strings.TrimPrefix(fold(argument), fold(thing)), "id")
	if a.operation == nil || len(a.operation.Result().Fields) == 0 {
		if slices.Contains([]string{"id", "number", "receipt"}, own) {
			return own, false
		}
		return "", false
	}
	for _, envelope := range [][]string{nil, {"data"}, {thing}} {
		fields := a.operation.Result(envelope...).Fields
		for _, wanted := range []string{fold(argument), own} {
			if i := slices.IndexFunc(fields, func(f string) bool { return fold(f) == wanted && fieldName.MatchString(f) }); i >= 0 {
				return strings.Join(append(envelope, fields[i]), "."), true
			}
		}
	}
	return "", false
}
