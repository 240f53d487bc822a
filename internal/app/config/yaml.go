package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// maxMarks bounds the characters that can each make a token. The lexer can't be
// stopped midway, and a token takes a few hundred bytes.
const maxMarks = 5 * maxValues

func parseYAML(text string) (root *node, p *problem) {
	defer func() {
		// The parser panics on some malformed documents.
		if recover() != nil {
			root, p = nil, place{}.errorf("the file is not valid YAML or JSON")
		}
	}()
	if p := checkMarks(text); p != nil {
		return nil, p
	}
	tokens := lexer.Tokenize(text)
	if p := checkShape(tokens); p != nil {
		return nil, p
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxProblem(text, err)
	}
	root = &node{}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.kind != null {
			return nil, placeOf(doc.Body).errorf("a second document starts here; remove the --- above it")
		}
		if root, p = (&converter{anchors: map[string]*node{}}).convert(doc.Body); p != nil {
			return nil, p
		}
	}
	return root, nil
}

func checkMarks(text string) *problem {
	marks := strings.Count(text, "...")
	for _, mark := range "[]{},:-?&*!#|>%@`\"'" {
		marks += strings.Count(text, string(mark))
	}
	if marks > maxMarks {
		return place{}.errorf("the file has too many values or is nested too deeply: it holds more of YAML's punctuation marks than the limit of %d", maxMarks)
	}
	return nil
}

// checkShape enforces the limits before parsing. The parser recurses without
// bound, gives every node a copy of its whole path, and takes quadratic time
// over the keys of a mapping.
func checkShape(tokens token.Tokens) *problem {
	type level struct {
		bracket                 bool
		column, keys, pathBytes int
	}
	open := []level{{bracket: true}}
	values := 0
	for _, t := range tokens {
		at, top := place{line: t.Position.Line}, open[len(open)-1]
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, level{bracket: true, pathBytes: top.pathBytes})
		case token.SequenceEndType, token.MappingEndType, token.CollectEntryType:
			for !open[len(open)-1].bracket {
				open = open[:len(open)-1]
			}
			if t.Type != token.CollectEntryType && len(open) > 1 {
				open = open[:len(open)-1]
			} else if top.bracket {
				// An entry with a key was counted at its colon.
				values++
			}
		case token.SequenceEntryType, token.MappingKeyType, token.MappingValueType:
			next := level{column: t.Position.Column}
			if t.Type == token.MappingValueType && t.Prev != nil {
				next = level{column: t.Prev.Position.Column, keys: 1, pathBytes: len(t.Prev.Value)}
			}
			// A list may stand in the column of its key.
			for !top.bracket && (top.column > next.column || top.column == next.column && (top.keys == 0 || next.keys > 0)) {
				if top.column == next.column {
					next.keys += top.keys
				}
				open = open[:len(open)-1]
				top = open[len(open)-1]
			}
			next.pathBytes += top.pathBytes
			open = append(open, next)
			values++
		}
		// A flow mapping takes two levels here: its bracket and its key.
		switch top = open[len(open)-1]; {
		case len(open) > 2*maxDepth+1:
			return tooDeep(at)
		case top.keys > maxKeys:
			return tooManyKeys(at)
		case top.pathBytes > maxPathBytes:
			return keyTooLong(at)
		case values > maxValues:
			return tooManyValues(at)
		}
	}
	return nil
}

var (
	tabIndent      = regexp.MustCompile(`^ *\t`)
	slashComment   = regexp.MustCompile(`(^|\s)(//|/\*)`)
	unquotedBraces = regexp.MustCompile(`[:,\[] *[^"'\s\[{][^"',]*\{`)
	secondColon    = regexp.MustCompile(`: +[^"'\[{].*:( |$)`)
)

// syntaxProblem words a parser's error. It does not quote the line, which may
// hold a secret.
func syntaxProblem(text string, err error) *problem {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		return place{}.errorf("the file is not valid YAML or JSON")
	}
	at := place{line: syntax.GetToken().Position.Line}
	var line string
	if lines := strings.Split(text, "\n"); at.line >= 1 && at.line <= len(lines) {
		line = lines[at.line-1]
	}
	fix := "check the indentation, quotes and brackets here and just above"
	switch {
	case strings.ContainsRune(line, '\u00a0'):
		fix = "replace the no-break space with an ordinary one"
	case slashComment.MatchString(line):
		fix = "in YAML, comments start with #"
	case tabIndent.MatchString(line) && !strings.HasPrefix(strings.TrimSpace(text), "{"):
		fix = "indent with spaces, not tabs"
	case strings.Contains(line, `\`) && strings.Contains(line, `"`):
		fix = "a backslash between double quotes starts an escape; double it, or use single quotes"
	case unquotedBraces.MatchString(line):
		fix = `inside [ ] or { }, put quotes around a value that holds braces, such as "${NAME}"`
	case secondColon.MatchString(line):
		fix = "put quotes around a value that holds a colon"
	}
	return at.errorf("not valid YAML or JSON (%s); %s", syntax.GetMessage(), fix)
}

func placeOf(n ast.Node) place { return place{line: n.GetToken().Position.Line} }

// converter turns the parser's nodes into ours.
type converter struct {
	anchors map[string]*node
	// merged counts the entries that merge keys have brought in, kept or not.
	merged int
}

func (c *converter) convert(from ast.Node) (*node, *problem) {
	at := placeOf(from)
	switch from := from.(type) {
	case *ast.NullNode:
		return &node{line: at.line}, nil
	case *ast.LiteralNode:
		return &node{kind: scalar, line: at.line, text: from.Value.Value, quoted: true}, nil
	case *ast.AnchorNode:
		n, p := c.convert(from.Value)
		c.anchors[from.Name.GetToken().Value] = n
		return n, p
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if n := c.anchors[name]; n != nil {
			return n, nil
		}
		return nil, at.errorf("no anchor &%s is complete before this line; if the * is text, put quotes around the value", clip(name))
	case *ast.TagNode:
		return c.convertTagged(from)
	case *ast.MappingKeyNode:
		return c.convert(from.Value)
	case *ast.MappingValueNode:
		return c.convertMapping(at, from)
	case *ast.MappingNode:
		return c.convertMapping(at, from.Values...)
	case *ast.SequenceNode:
		n := &node{kind: list, line: at.line}
		for _, item := range from.Values {
			value, p := c.convert(item)
			if p == nil {
				p = n.add(entry{line: placeOf(item).line, value: value})
			}
			if p != nil {
				return nil, p
			}
		}
		return n, nil
	}
	// The token's text is used because the parser's numbers lose digits.
	t := from.GetToken()
	return &node{kind: scalar, line: at.line, text: t.Value, quoted: t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType}, nil
}

func (c *converter) convertTagged(from *ast.TagNode) (*node, *problem) {
	n, p := c.convert(from.Value)
	if p != nil {
		return nil, p
	}
	switch tag := from.Start.Value; tag {
	case "!!str", "!!int", "!!float", "!!bool":
		tagged := *n
		tagged.quoted = tag == "!!str"
		return &tagged, nil
	case "!!map", "!!seq", "!!null":
		return n, nil
	}
	return nil, placeOf(from).errorf("YAML tags are not supported; if the ! is text, put quotes around the value")
}

func (c *converter) convertMapping(at place, pairs ...*ast.MappingValueNode) (*node, *problem) {
	n := &node{kind: mapping, line: at.line}
	var merged []entry
	for _, pair := range pairs {
		at := placeOf(pair.Key)
		key, p := c.convert(pair.Key)
		if p != nil {
			return nil, p
		}
		value, p := c.convert(pair.Value)
		switch {
		case p != nil:
		case pair.Key.IsMergeKey() && value.kind == list:
			merged = append(merged, value.children...)
		case pair.Key.IsMergeKey():
			merged = append(merged, entry{line: at.line, value: value})
		case key.kind == null:
			p = n.add(entry{"null", at.line, value})
		case key.kind == scalar:
			p = n.add(entry{key.text, at.line, value})
		default:
			p = at.errorf("a key must be text, not %s", key.kind)
		}
		if p == nil && len(merged) > maxValues {
			p = tooManyValues(at)
		}
		if p != nil {
			return nil, p
		}
	}
	return n, c.merge(n, merged)
}

// merge adds the keys that n lacks, from the first source that has each.
func (c *converter) merge(n *node, sources []entry) *problem {
	for _, source := range sources {
		if source.value.kind != mapping {
			return place{line: source.line}.errorf("<< merges mappings, not %s", source.value.kind)
		}
		if c.merged += len(source.value.children) + 1; c.merged > maxValues {
			return tooManyValues(place{line: source.line})
		}
		for _, e := range source.value.children {
			if _, ok := n.find(e.key); ok {
				continue
			}
			if p := n.add(e); p != nil {
				return p
			}
		}
	}
	return nil
}
