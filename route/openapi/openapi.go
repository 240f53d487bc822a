package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
)

// defaultMaxTools is the most that OpenAI takes in one request.
const defaultMaxTools = 128

// Config describes a service by its OpenAPI document.
type Config struct {
	// Spec is the document's file, or its http or https URL.
	Spec string
	// AllowRefs lists the folders and URL prefixes that a $ref may lead into. Without it, references
	// must stay inside the document.
	AllowRefs []string
	// BaseURL replaces the document's servers.
	BaseURL string
	// Variables replace the defaults of the variables in a server's URL.
	Variables map[string]string

	// Include chooses the operations that [API.Tools] offers. Nil means all. Each pattern is a tool's
	// name, an operationId, "tag:NAME" or "METHOD /path", in which * stands for any text. A pattern that
	// matches nothing is an error.
	Include []string
	// Exclude takes operations out again, with the same patterns.
	Exclude []string
	// Prefix is put before each tool's name.
	Prefix string
	// MaxTools is the most operations that may be included. The default is 128.
	MaxTools int

	// Headers are added to each request, and a parameter that they set is not asked of the model.
	Headers map[string]string
	// Credentials holds a key, a token or "user:password" under the name of each of the document's
	// security schemes that is to be used.
	Credentials map[string]string
	// OAuth2 gets a bearer token for each request.
	OAuth2 *rest.OAuth2
	// KeyHeader names a header in which every POST and PATCH takes an idempotency key, although the
	// document does not say so. Those operations are then keyed.
	KeyHeader string
	// NotRun is as in [rest.Config].
	NotRun []int
	// HTTPClient replaces the default client. Its transport must not retry.
	HTTPClient *http.Client
	// Limits bound each operation by itself.
	Limits route.Limits
}

// API is a document that has been read. It is safe for concurrent use.
type API struct {
	config     Config
	root       *document
	operations []*Operation
	schemes    map[string]*openapi3.SecurityScheme

	// mu guards the documents, which are read and indexed as they are needed.
	mu sync.Mutex
}

// Load reads a document and lists its operations. It does not parse them yet, so a large document
// costs little more than the part of it that is used, and a mistake in one operation spoils no other.
func Load(ctx context.Context, config Config) (*API, error) {
	root, err := open(ctx, config)
	if err != nil {
		return nil, err
	}
	a := &API{config: config, root: root}
	for _, step := range []func() error{a.checkVersion, a.list, a.choose, a.checkServers, a.readSchemes} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// Operations returns all of the document's operations in its order, included or not.
func (a *API) Operations() []*Operation { return slices.Clone(a.operations) }

// Operation finds an operation by its tool's name, its operationId or "METHOD /path". It returns nil
// unless exactly one is meant.
func (a *API) Operation(name string) *Operation {
	var found []*Operation
	for _, o := range a.operations {
		if o.Name == name {
			return o
		} else if name != "" && (o.ID == name || o.String() == name) {
			found = append(found, o)
		}
	}
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

// Tools returns a tool for each operation that is included. Its error names those that can't be
// tools, such as an upload of a file.
func (a *API) Tools(context.Context) ([]*belay.Tool, error) {
	var tools []*belay.Tool
	var errs []error
	for _, o := range a.operations {
		if !o.Included {
			continue
		}
		if tool, err := o.Tool(); err != nil {
			errs = append(errs, fmt.Errorf("%s is left out: %w", o.Name, err))
		} else {
			tools = append(tools, tool)
		}
	}
	return tools, errors.Join(errs...)
}

// choose marks the operations that are included.
func (a *API) choose() error {
	for _, o := range a.operations {
		o.Included = a.config.Include == nil
	}
	if err := a.mark("include", a.config.Include, true); err != nil {
		return err
	}
	if err := a.mark("exclude", a.config.Exclude, false); err != nil {
		return err
	}
	included := slices.DeleteFunc(a.Operations(), func(o *Operation) bool { return !o.Included })
	if most := cmp.Or(a.config.MaxTools, defaultMaxTools); len(included) > most {
		return fmt.Errorf("%d operations would be tools, and the limit is %d, since some providers take no more; choose some, as in include: [%s], or raise max_tools",
			len(included), most, samplePatterns(included))
	}
	return nil
}
