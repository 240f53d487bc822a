package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/goccy/go-yaml"
)

//go:embed cases.yaml
var casesYAML []byte

// mistake is one case: a task, a wrong first call, and the call that puts it right.
type mistake struct {
	Kind        string          `json:"kind"`
	Prompt      string          `json:"prompt"`
	Tool        string          `json:"tool"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	WrongTool   string          `json:"wrong_tool"`
	Wrong       map[string]any  `json:"wrong"`
	Right       map[string]any  `json:"right"`
	Rule        *rule           `json:"rule"`
}

// rule is what a service demands of one argument, beyond its schema.
type rule struct {
	Field   string `json:"field"`
	Accepts string `json:"accepts"`
	Error   string `json:"error"`
}

func loadCases() ([]mistake, error) {
	text, err := yaml.YAMLToJSON(casesYAML)
	if err != nil {
		return nil, err
	}
	var cases []mistake
	return cases, json.Unmarshal(text, &cases)
}

func (m mistake) schema() (json.RawMessage, error) {
	return json.Marshal(struct {
		Type       string          `json:"type"`
		Properties json.RawMessage `json:"properties"`
		Required   []string        `json:"required"`
	}{"object", m.Parameters, slices.Sorted(maps.Keys(m.Right))})
}

func (r *rule) check(arguments map[string]any) error {
	if r == nil || regexp.MustCompile("^(?:"+r.Accepts+")$").MatchString(fmt.Sprint(arguments[r.Field])) {
		return nil
	}
	return errors.New(r.Error)
}
