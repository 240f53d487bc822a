package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/placeholder"
)

const (
	maxOperations = 50_000
	maxName       = 64
)

var (
	// TRACE and OPTIONS ask about the connection, and do nothing that an agent could want.
	methods      = []string{"get", "head", "post", "put", "patch", "delete"}
	otherMembers = []string{"trace", "options", "parameters", "servers", "summary", "description", "$ref"}
	version      = regexp.MustCompile(`^3\.[01](\.|$)`)
	unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

func (a *API) checkVersion() error {
	top, err := a.root.members("")
	if err != nil {
		return err
	}
	switch stated := top.get("openapi").String(); {
	case top.get("swagger").Exists():
		return errors.New("this is a Swagger 2.0 document; convert it to OpenAPI 3, for example with swagger2openapi")
	case stated == "":
		return errors.New(`this is no OpenAPI document: it lacks "openapi" at the top. Name the JSON or YAML itself, not a page that shows it`)
	case !version.MatchString(stated):
		return fmt.Errorf("the document is OpenAPI %s; only 3.0 and 3.1 are supported", clip(stated, 20))
	}
	return nil
}

// list finds the operations and names them.
func (a *API) list() error {
	paths, err := a.root.members("/paths")
	if err != nil {
		return err
	}
	for _, path := range paths.order {
		if strings.HasPrefix(path, "x-") {
			continue
		}
		if err := a.listPath(path, paths.get(path)); err != nil {
			return fmt.Errorf("the path %s: %w", clip(path, 100), err)
		}
		if len(a.operations) > maxOperations {
			return fmt.Errorf("the document has more operations than the limit of %d", maxOperations)
		}
	}
	if len(a.operations) == 0 {
		return errors.New(`the document has no operation under "paths"`)
	}
	return a.name()
}

func (a *API) listPath(path string, value value) error {
	item, err := value.object()
	if err != nil {
		return err
	}
	for _, key := range item.order {
		// Some generators write a method in capitals.
		method := strings.ToLower(key)
		if !slices.Contains(methods, method) {
			if !slices.Contains(otherMembers, method) && !strings.HasPrefix(key, "x-") && item.get(key).Get("responses").Exists() {
				return fmt.Errorf("%q is no method; write %s", clip(key, 20), strings.Join(methods, ", "))
			}
			continue
		}
		fields, err := item.get(key).object()
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		o := &Operation{ID: fields.get("operationId").String(), Method: strings.ToUpper(method), Path: path, api: a, item: item, fields: fields}
		for _, tag := range fields.get("tags").Array() {
			o.Tags = append(o.Tags, tag.String())
		}
		a.operations = append(a.operations, o)
	}
	return nil
}

// name gives each operation a name that providers take. Names are journaled, so none depends on the
// document's order or on which operations are included.
func (a *API) name() error {
	if prefix := a.config.Prefix; unfitForName.MatchString(prefix) || len(prefix) > maxName/2 {
		return fmt.Errorf("the prefix must be at most %d letters, digits, underscores and hyphens", maxName/2)
	}
	fit := func(text string) string {
		if !unfitForName.MatchString(text) {
			return text
		}
		return strings.Trim(unfitForName.ReplaceAllString(text, "_"), "_")
	}
	uses := map[string]int{}
	for _, o := range a.operations {
		o.Name = a.config.Prefix + cmp.Or(fit(o.ID), fit(strings.ToLower(o.Method)+" "+o.Path))
		uses[o.Name]++
	}
	for _, o := range a.operations {
		if uses[o.Name] > 1 || len(o.Name) > maxName {
			o.Name = fmt.Sprintf("%.55s_%s", o.Name, placeholder.Digest(o.Method, o.Path))
		}
	}
	return nil
}
