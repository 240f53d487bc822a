package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"golang.org/x/net/http/httpguts"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
)

const (
	// maxDescription is the most that some providers take.
	maxDescription = 1024
	// keyLength is that of the UUIDs that Belay sends as keys.
	keyLength = 36
)

// Operation is one method on one path. Its fields must not be changed.
type Operation struct {
	// Name is its tool's name: the operationId, or else the method and the path, with each run of
	// characters that a provider would refuse as an underscore. A name that is too long, or that
	// two operations would share, ends in a hash of the method and the path.
	Name string
	// ID is its operationId, which may be empty.
	ID           string
	Method, Path string
	Tags         []string
	// Included reports whether [API.Tools] offers it.
	Included bool

	api *API
	// item holds the members of its path, and fields its own.
	item, fields *object
	tool         *belay.Tool
	err          error
}

// String returns the method and the path, as in "GET /invoices/{id}".
func (o *Operation) String() string { return o.Method + " " + o.Path }

func (o *Operation) reads() bool { return o.Method == http.MethodGet || o.Method == http.MethodHead }

// Tool returns the operation as a tool, which the caller may change. Its one route also serves as
// a check or an undo.
func (o *Operation) Tool() (*belay.Tool, error) {
	o.api.mu.Lock()
	defer o.api.mu.Unlock()
	if o.tool == nil && o.err == nil {
		o.tool, o.err = o.build()
	}
	if o.err != nil {
		return nil, o.err
	}
	tool := *o.tool
	tool.Routes = slices.Clone(tool.Routes)
	return &tool, nil
}

func (o *Operation) build() (*belay.Tool, error) {
	parsed, err := o.parse()
	if err != nil {
		return nil, err
	}
	access, err := o.access()
	if err != nil {
		return nil, err
	}
	l, err := o.layout(parsed, access)
	if err != nil {
		return nil, err
	}
	settings := o.api.config
	config := rest.Config{
		Method: o.Method, URL: access.url(l.path), Headers: access.headers, AllPlaceholders: true, OAuth2: settings.OAuth2, Layout: l.request,
		NotRun: settings.NotRun, HTTPClient: settings.HTTPClient, Limits: settings.Limits,
	}
	l.path = access.base.EscapedPath() + l.path
	tool := &belay.Tool{Name: o.Name, Description: o.description(), Effect: o.placeKey(l, &config)}
	if tool.Parameters, err = l.schema(); err != nil {
		return nil, err
	}
	r, err := rest.New(config)
	if err != nil {
		return nil, err
	}
	tool.Routes = []route.Route{secretive{r.(pingable), access.secrets}}
	return tool, nil
}

func (o *Operation) description() string {
	summary, details := strings.TrimSpace(o.fields.get("summary").String()), strings.TrimSpace(o.fields.get("description").String())
	if strings.HasPrefix(details, summary) {
		summary = ""
	}
	text := cmp.Or(strings.TrimSpace(summary+"\n\n"+details), o.item.get("summary").String(), o.String())
	if o.fields.get("deprecated").Bool() {
		text = "Deprecated. " + text
	}
	return clip(text, maxDescription)
}

// keyName matches only names that leave no doubt. Taking a mere request id for a key would repeat a write.
var keyName = regexp.MustCompile(`(?i)(^|[-_])idempoten(cy|ce|t)[-_]?(key|token|id)$|^paypal-request-id$`)

// placeKey finds where the operation takes an idempotency key, and returns the effect that follows.
func (o *Operation) placeKey(l *layout, config *rest.Config) belay.Effect {
	effect := belay.Write
	if header := o.api.config.KeyHeader; header != "" {
		if config.KeyHeader = header; o.Method == http.MethodPost || o.Method == http.MethodPatch {
			effect = belay.Keyed
		}
	}
	for _, a := range l.arguments {
		// A read may look something up by its key, and then it is for the caller to give.
		if !a.takesKey(config.KeyHeader) || o.reads() && a.in != openapi3.ParameterInHeader {
			continue
		}
		if a.hidden, effect = true, belay.Keyed; a.in == openapi3.ParameterInHeader {
			config.KeyHeader, config.Headers[a.wireName] = a.wireName, "{$key}"
		} else {
			config.KeyHeader, config.KeyArg = "", a.name
		}
		break
	}
	if o.reads() {
		return belay.Read
	}
	return effect
}

func (a *argument) takesKey(statedHeader string) bool {
	if a.in == openapi3.ParameterInHeader && strings.EqualFold(a.wireName, statedHeader) {
		return true
	}
	return keyName.MatchString(a.wireName) && a.in != openapi3.ParameterInPath && a.schema.Type.Permits(openapi3.TypeString) &&
		(a.schema.MaxLength == nil || *a.schema.MaxLength >= keyLength) && a.schema.MinLength <= keyLength
}

// places are where an argument can go. Of two with one name, the earlier keeps it.
var places = []string{openapi3.ParameterInPath, openapi3.ParameterInQuery, openapi3.ParameterInHeader, openapi3.ParameterInCookie, inBody}

// ownHeaders are not the model's to set, even if a document lists them as parameters.
var ownHeaders = []string{"Accept", "Accept-Encoding", "Authorization", "Connection", "Content-Length", "Content-Type", "Cookie", "Host", "Transfer-Encoding", "User-Agent"}

var pathVariable = regexp.MustCompile(`\{[^{}]+\}`)

// layout works out the operation's arguments and where each goes.
func (o *Operation) layout(parsed *openapi3.Operation, access *access) (*layout, error) {
	// Documents tell operations on one path apart by a fragment or a fixed query.
	path, _, _ := strings.Cut(o.Path, "#")
	path, query, _ := strings.Cut(path, "?")
	access.fixQuery(query)
	l := &layout{path: "/" + strings.TrimPrefix(path, "/")}
	byPlace := map[string]*argument{}
	for _, variable := range pathVariable.FindAllString(path, -1) {
		name := variable[1 : len(variable)-1]
		byPlace["path "+name] = &argument{wireName: name, in: openapi3.ParameterInPath, required: true, schema: openapi3.NewStringSchema()}
	}
	for _, ref := range parsed.Parameters {
		a, err := parameter(ref.Value)
		if err != nil {
			return nil, fmt.Errorf("the parameter %q: %w", clip(ref.Value.Name, 100), err)
		}
		key := a.in + " " + a.wireName
		if a.in == openapi3.ParameterInHeader {
			key = a.in + " " + http.CanonicalHeaderKey(a.wireName)
		}
		if !access.supplies(a) && (a.in != openapi3.ParameterInPath || byPlace[key] != nil) {
			byPlace[key] = a // The operation's own comes later, and replaces its path's.
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byPlace)) {
		l.arguments = append(l.arguments, byPlace[key])
	}
	if parsed.RequestBody != nil {
		if err := l.addBody(parsed.RequestBody.Value); err != nil {
			return nil, err
		}
	}
	l.nameArguments()
	return l, nil
}

func parameter(p *openapi3.Parameter) (*argument, error) {
	switch {
	case p.Name == "" || !slices.Contains(places, p.In) || p.In == inBody:
		return nil, errors.New(`it needs a name, and "in" must be path, query, header or cookie`)
	case (p.In == openapi3.ParameterInHeader || p.In == openapi3.ParameterInCookie) && !httpguts.ValidHeaderFieldName(p.Name):
		return nil, errors.New("HTTP does not allow this name")
	}
	method, _ := p.SerializationMethod() // It fails only for the place.
	a := &argument{wireName: p.Name, in: p.In, required: p.Required || p.In == openapi3.ParameterInPath, description: p.Description,
		schema: valueOf(p.Schema), style: method.Style, explode: method.Explode}
	if !slices.Contains(stylesIn[p.In], a.style) {
		return nil, fmt.Errorf("the style %q is not one for the %s; write %s", clip(a.style, 20), p.In, strings.Join(stylesIn[p.In], ", "))
	}
	for _, mediaType := range slices.Sorted(maps.Keys(p.Content)) {
		if media := p.Content[mediaType]; media != nil {
			a.schema, a.asJSON = valueOf(media.Schema), isJSON(mediaType)
		}
	}
	return a, nil
}

// nameArguments gives each argument the name that the model knows it by.
func (l *layout) nameArguments() {
	slices.SortStableFunc(l.arguments, func(a, b *argument) int { return slices.Index(places, a.in) - slices.Index(places, b.in) })
	taken := map[string]bool{}
	for _, a := range l.arguments {
		if !taken[a.wireName] {
			a.name, taken[a.wireName] = a.wireName, true
		}
	}
	for _, a := range l.arguments {
		for name := a.wireName; a.name == ""; {
			if name = a.in + "_" + name; !taken[name] {
				a.name, taken[name] = name, true
			}
		}
	}
}
