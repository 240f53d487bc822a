package main

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/goccy/go-yaml"
)

//go:embed cases
var caseFiles embed.FS

// mistake is one case: a task, a wrong first call, and the call that puts it right.
type mistake struct {
	Kind   string `json:"kind"`
	Prompt string `json:"prompt"`
	// Tool also names the case.
	Tool        string `json:"tool"`
	Description string `json:"description"`
	// Parameters are the properties of the tool's schema. All but the Optional ones are required.
	Parameters json.RawMessage `json:"parameters"`
	Optional   []string        `json:"optional"`
	// Wrong holds the arguments of the first call, which goes to WrongTool if that is set.
	Wrong     map[string]any `json:"wrong"`
	WrongTool string         `json:"wrong_tool"`
	// Right holds the arguments that do what was asked, and Also any others that do.
	Right map[string]any   `json:"right"`
	Also  []map[string]any `json:"also"`
	// Rules are checked in order. In a case without any, Belay itself rejects the first call.
	Rules []rule `json:"rules"`
}

// rule is what a service demands beyond its schema. It answers Error unless the argument Field matches
// the regular expression Accepts. Without a Field, all arguments must match, as JSON with sorted keys.
type rule struct {
	Field   string `json:"field"`
	Accepts string `json:"accepts"`
	Error   string `json:"error"`
}

func loadCases(set string) ([]mistake, error) {
	text, err := caseFiles.ReadFile("cases/" + set + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("there are no cases named %q; use heldout or tuning", set)
	}
	if text, err = yaml.YAMLToJSON(text); err != nil {
		return nil, err
	}
	var cases []mistake
	if err := json.Unmarshal(text, &cases); err != nil {
		return nil, err
	}
	return mixKinds(cases), nil
}

// mixKinds puts the first case of each kind first, then the second, and so on. A comparison that
// is cut short has then covered all kinds alike.
func mixKinds(cases []mistake) []mistake {
	seen, place := map[string]int{}, map[string]int{}
	for _, m := range cases {
		place[m.Tool] = seen[m.Kind]
		seen[m.Kind]++
	}
	slices.SortStableFunc(cases, func(a, b mistake) int { return place[a.Tool] - place[b.Tool] })
	return cases
}

func (m mistake) schema() (json.RawMessage, error) {
	optional := func(name string) bool { return slices.Contains(m.Optional, name) }
	return json.Marshal(struct {
		Type       string          `json:"type"`
		Properties json.RawMessage `json:"properties"`
		Required   []string        `json:"required,omitempty"`
	}{"object", m.Parameters, slices.DeleteFunc(slices.Sorted(maps.Keys(m.Right)), optional)})
}

func (m mistake) isRight(arguments map[string]any) bool {
	equal := func(right map[string]any) bool { return reflect.DeepEqual(arguments, right) }
	return equal(m.Right) || slices.ContainsFunc(m.Also, equal)
}

func (r rule) check(arguments map[string]any) error {
	value := fmt.Sprint(arguments[r.Field])
	if r.Field == "" {
		all, _ := json.Marshal(arguments) // They were read from JSON.
		value = string(all)
	}
	if regexp.MustCompile("^(?:" + r.Accepts + ")$").MatchString(value) {
		return nil
	}
	return errors.New(r.Error)
}
