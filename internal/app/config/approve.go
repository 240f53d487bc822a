package config

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/schema"
)

// approveSpec is true, false or a mapping.
type approveSpec struct {
	written
	When    conditions `key:"when"`
	Expires duration   `key:"expires"`
	needed  bool
}

// conditions hold if any of them does. One alone need not be written as a list.
type conditions []*conditionSpec

// conditionSpec holds if the argument at its path passes all of its tests.
type conditionSpec struct {
	written
	Path      string  `key:"path,required"`
	Equals    rawJSON `key:"equals"`
	NotEquals rawJSON `key:"not_equals"`
	Above     bound   `key:"above"`
	Below     bound   `key:"below"`
	Matches   pattern `key:"matches"`
}

// bound is a number with all its digits.
type bound struct{ *big.Rat }

func (b *bound) parse(text string) error {
	value, _ := schema.Parse(bareDot.ReplaceAllString(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), "${1}0$2"))
	if b.Rat = numberOf(value); b.Rat == nil {
		return errors.New("write a number, such as 10000 or 99.5")
	}
	return nil
}

// numberOf returns nil for any value but a number.
func numberOf(value any) *big.Rat {
	text, _ := value.(json.Number)
	number, _ := new(big.Rat).SetString(string(text))
	return number
}

func (d *decoder) approve(n *node, a *approveSpec, at place, tag reflect.StructTag) {
	switch n.kind {
	case list:
		d.problems.add(at, "write true, or the conditions under when, as in {when: {path: cents, above: 10000}}")
	case mapping:
		a.needed = true
		d.fields(n, reflect.ValueOf(a).Elem(), at, d.rejectKey)
	default:
		d.decode(n, reflect.ValueOf(&a.needed).Elem(), at, tag)
	}
}

func (d *decoder) conditions(n *node, c *conditions, at place) {
	switch {
	case len(n.children) == 0:
		d.problems.add(at, "write a condition such as {path: cents, above: 10000}, or a list of them")
	case n.kind == list:
		d.collection(n, reflect.ValueOf(c).Elem(), at, "")
	default:
		*c = make(conditions, 1)
		d.decode(n, reflect.ValueOf(*c).Index(0), at, "")
	}
}

// approval builds a [belay.Tool.NeedsApproval].
func (b *builder) approval(spec *approveSpec, parameters json.RawMessage) func(context.Context, json.RawMessage) bool {
	switch {
	case !spec.needed:
		return nil
	case len(spec.When) == 0:
		return belay.Always
	}
	for _, c := range spec.When {
		b.problems.addAny(c.unknownIn(parameters))
		switch {
		case len(c.steps()) == 0:
			b.problems.add(c.at("path"), "name an argument, as in cents or items[0].price")
		case len(c.lines) == 1:
			b.problems.add(c.place, "a condition needs a test; add equals, not_equals, above, below or matches")
		case c.Above.Rat != nil && c.Below.Rat != nil && c.Above.Cmp(c.Below.Rat) >= 0:
			b.problems.add(c.place, "no number passes both tests; for either of them, write a list of two conditions")
		}
	}
	return func(_ context.Context, arguments json.RawMessage) bool {
		parsed, err := schema.Parse(string(arguments))
		return err != nil || slices.ContainsFunc(spec.When, func(c *conditionSpec) bool { return !c.isFalse(parsed) })
	}
}

func (c *conditionSpec) steps() []string {
	return strings.FieldsFunc(c.Path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

func (c *conditionSpec) unknownIn(parameters json.RawMessage) *problem {
	if steps := c.steps(); len(steps) > 0 {
		return unknownArgument(steps[0], parameters, c.at("path"))
	}
	return nil
}

// isFalse reports whether the arguments are known to fail a test. A value that is missing, or
// of another type than the test's, fails none. So a condition that can't be evaluated asks.
func (c *conditionSpec) isFalse(value any) bool {
	for _, step := range c.steps() {
		var found bool
		if value, found = memberOf(value, step); !found {
			return false
		}
	}
	equals := func(want rawJSON) bool {
		return failure.Equals("value", want, failure.OK).When(failure.Response{Body: []byte(plainJSON(map[string]any{"value": value}))})
	}
	wanted, _ := schema.Parse(string(c.Equals))
	number := numberOf(value)
	text, isText := value.(string)
	return c.has("equals") && (wanted == nil || reflect.TypeOf(wanted) == reflect.TypeOf(value)) && !equals(c.Equals) ||
		c.has("not_equals") && equals(c.NotEquals) ||
		c.has("above") && number != nil && number.Cmp(c.Above.Rat) <= 0 ||
		c.has("below") && number != nil && number.Cmp(c.Below.Rat) >= 0 ||
		c.has("matches") && isText && !c.Matches.MatchString(text)
}

// memberOf takes one step of a path. It finds nothing under a name that is also there in another
// case, since a service might read either.
func memberOf(value any, step string) (member any, found bool) {
	if items, ok := value.([]any); ok {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			return items[i], true
		}
	}
	members, _ := value.(map[string]any)
	for name := range members {
		if name != step && strings.EqualFold(name, step) {
			return nil, false
		}
	}
	member, found = members[step]
	return member, found
}
