package openapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/belay/belay/internal/placeholder"
)

const (
	maxYAMLDepth = 256
	// maxYAMLValues bounds the work of expanding aliases and merge keys.
	maxYAMLValues = 8_000_000
)

// fromYAML returns a document as JSON. It goes by the parser's nodes, since decoding would turn a
// date into a time, 007 into 7 and 1.10 into 1.1.
func fromYAML(data []byte) (string, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var w jsonWriter
	for {
		var root yaml.Node
		switch err := decoder.Decode(&root); {
		case errors.Is(err, io.EOF):
			return w.String(), nil
		case err != nil:
			return "", fmt.Errorf("the document is not valid YAML or JSON (%w); look there for a tab, a no-break space, a stray mark or a // comment", err)
		case len(root.Content) == 0 || root.Content[0].ShortTag() == "!!null":
		case w.Len() > 0:
			return "", fmt.Errorf("a second document starts on line %d; keep one in a file", root.Content[0].Line)
		default:
			if err := w.write(root.Content[0], 0); err != nil {
				return "", err
			}
		}
	}
}

type jsonWriter struct {
	strings.Builder
	values int
}

// enter counts a node against the limits, and returns what it stands for.
func (w *jsonWriter) enter(n *yaml.Node, depth int) (*yaml.Node, error) {
	switch w.values++; {
	case w.Len() > maxBytes || w.values > maxYAMLValues:
		return nil, errTooLarge
	case depth > maxYAMLDepth:
		return nil, fmt.Errorf("line %d: values are nested deeper than the limit of %d levels, or an alias holds itself", n.Line, maxYAMLDepth)
	case n.Kind == yaml.AliasNode:
		return n.Alias, nil
	}
	return n, nil
}

func (w *jsonWriter) write(n *yaml.Node, depth int) error {
	n, err := w.enter(n, depth)
	if err != nil {
		return err
	}
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		w.WriteByte('{')
		err = w.members(n, map[string]bool{}, depth)
		w.WriteByte('}')
	case n.Kind == yaml.SequenceNode:
		w.WriteByte('[')
		for i := 0; i < len(n.Content) && err == nil; i++ {
			if i > 0 {
				w.WriteByte(',')
			}
			err = w.write(n.Content[i], depth+1)
		}
		w.WriteByte(']')
	case tag == "!!null":
		w.WriteString("null")
	case (tag == "!!bool" || tag == "!!int" || tag == "!!float") && json.Valid([]byte(strings.ToLower(n.Value))):
		w.WriteString(strings.ToLower(n.Value))
	default:
		w.Write(placeholder.String(n.Value))
	}
	return err
}

// members writes those of a mapping's entries that are not yet written, and then those that it merges in.
func (w *jsonWriter) members(n *yaml.Node, written map[string]bool, depth int) error {
	var merged []*yaml.Node
	own := map[string]bool{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, err := w.enter(n.Content[i], depth)
		switch value := n.Content[i+1]; {
		case err != nil:
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			err = fmt.Errorf("line %d: a key must be text; put quotes around a value that holds braces", key.Line)
		case own[key.Value]:
			err = fmt.Errorf("line %d: the key %q appears twice; remove one", key.Line, clip(key.Value, 100))
		case !written[key.Value]:
			if len(written) > 0 {
				w.WriteByte(',')
			}
			own[key.Value], written[key.Value] = true, true
			w.Write(append(placeholder.String(key.Value), ':'))
			err = w.write(value, depth+1)
		}
		if err != nil {
			return err
		}
	}
	for _, source := range merged {
		source, err := w.enter(source, depth)
		if err == nil && source.Kind != yaml.MappingNode {
			err = fmt.Errorf("line %d: << merges only mappings", source.Line)
		} else if err == nil {
			err = w.members(source, written, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
