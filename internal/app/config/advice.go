package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes equal the names that differ only in case and separators.
func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

// nearest returns the candidate that is most like word, and whether it is near
// enough to be what was meant.
func nearest(word string, candidates []string) (string, bool) {
	word = fold(clip(word))
	best, least := "", 0
	for _, candidate := range candidates {
		distance := editDistance(word, fold(candidate))
		if best == "" || distance < least {
			best, least = candidate, distance
		}
	}
	return best, best != "" && least <= 1+len(word)/7
}

// editDistance counts two letters in the wrong order as one edit.
func editDistance(a, b string) int {
	distance := levenshtein.ComputeDistance(a, b)
	if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b)))) {
		return 1
	}
	return distance
}

// adviseOnKey says what to write instead of a key that a type does not have.
func adviseOnKey(key string, in reflect.Type) string {
	keys := keysOf(in)
	near, isNear := nearest(key, keys)
	homes := homesOf(key, reflect.TypeFor[fileSpec](), "")
	switch {
	case len(homes) > 0:
		return fmt.Sprintf("it belongs %s, and the nearest valid key here is %q", oneOf(homes[:min(len(homes), 3)]), near)
	case isNear:
		return fmt.Sprintf("did you mean %q?", near)
	}
	return fmt.Sprintf("the nearest valid key is %q, among %s", near, strings.Join(keys, ", "))
}

// homesOf lists where key is valid in t, which is found at path.
func homesOf(key string, t reflect.Type, path string) []string {
	switch t.Kind() {
	case reflect.Pointer:
		return homesOf(key, t.Elem(), path)
	case reflect.Slice:
		return homesOf(key, t.Elem(), path+"[]")
	case reflect.Map:
		return homesOf(key, t.Elem(), path+".NAME")
	case reflect.Struct:
	default:
		return nil
	}
	var homes []string
	if slices.Contains(keysOf(t), key) {
		if homes = []string{"at the top level"}; path != "" {
			homes[0] = "under " + path[1:]
		}
	}
	for _, f := range fieldsOf(t) {
		// These repeat the keys of the top level, of routes and of models.
		if !slices.Contains([]string{"agents", "check", "undo", "reflect_models", "interpreter"}, f.key) {
			homes = append(homes, homesOf(key, f.Type, path+"."+f.key)...)
		}
	}
	return homes
}

// adviseOnName says what to write instead of a name that is not among names.
func adviseOnName(name string, names []string, otherwise string) string {
	if near, ok := nearest(name, names); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(names) > 0 && len(names) <= 20 {
		return fmt.Sprintf("write %s, or %s", strings.Join(names, ", "), otherwise)
	}
	return otherwise
}

func oneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
