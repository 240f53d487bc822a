package failure

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/lists"
)

var classes = []Class{OK, Transient, RateLimited, Quota, Auth, InvalidRequest, ContextOverflow, Refused, Permanent}

// ParseClass returns the class with the given name.
func ParseClass(name string) (Class, error) {
	if slices.Contains(classes, Class(name)) {
		return Class(name), nil
	}
	names := lists.Map(classes, func(class Class) string { return string(class) })
	return "", fmt.Errorf("%q is not a class; use one of %s", name, strings.Join(names, ", "))
}

// Equals returns a rule that gives class to a response whose JSON body holds
// value at path. The path is member names and array indexes joined by dots, such
// as "results.0.code"; "results[0].code" means the same.
//
// The value is compared as JSON, so "1" is not 1, and nil matches null but not a
// missing member. Numbers are compared exactly: 1.0 is 1, and a [json.Number]
// keeps all its digits. A value that has no JSON form matches nothing.
func Equals(path string, value any, class Class) Rule {
	steps := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	for i, step := range steps {
		steps[i] = gjson.Escape(step)
	}
	query := strings.Join(steps, ".")
	encoded, err := json.Marshal(value)
	want := gjson.ParseBytes(encoded)
	return Rule{
		Name:  "error_when " + path,
		Class: class,
		When: func(r Response) bool {
			body := strings.TrimPrefix(string(r.Body), "\ufeff")
			got := gjson.Get(body, query)
			return err == nil && got.Exists() && sameJSON(got, want) && json.Valid([]byte(body))
		},
	}
}

func sameJSON(a, b gjson.Result) bool {
	switch {
	case a.Type != b.Type || a.IsArray() != b.IsArray():
		return false
	case a.IsArray():
		return slices.EqualFunc(a.Array(), b.Array(), sameJSON)
	case a.IsObject():
		return maps.EqualFunc(a.Map(), b.Map(), sameJSON)
	case a.Type == gjson.Number:
		return canonicalNumber(a.Raw) == canonicalNumber(b.Raw)
	}
	return a.Str == b.Str
}

// canonicalNumber writes a JSON number as significant digits and an exponent.
// Unlike math/big, it spends nothing on 1e999999999.
func canonicalNumber(number string) string {
	mantissa, power, _ := strings.Cut(strings.ToLower(number), "e")
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	exponent, err := strconv.ParseInt(power, 10, 32)
	if err != nil && power != "" {
		return number
	}
	return fmt.Sprint(negative, strings.TrimLeft(digits, "0"), "e", exponent+int64(len(whole)-len(digits)))
}
