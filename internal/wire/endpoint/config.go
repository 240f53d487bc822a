package endpoint

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Provider describes an API.
type Provider struct {
	// Name starts the ID of each of its models.
	Name   string
	Format *wire.Format
	// DefaultURL is the public API, in the form that Root returns.
	DefaultURL string
	// Root turns the escaped path of a base URL as people write it, less any
	// final slash, into the one that the API's paths are under.
	Root func(host, path string) string
	// Path returns the escaped path under the root, with any query, at which a
	// model answers.
	Path func(model string) string
	// Header holds the headers that the API needs in every request.
	Header http.Header
	// KeyHeader returns the headers that carry an API key. It is not called without a key.
	KeyHeader func(key string, base *url.URL) http.Header
}

// New checks the configuration and returns the provider's model. Its errors
// quote no value, since any may be a secret in the wrong place.
func (p Provider) New(config model.Config) (model.Model, error) {
	e, err := p.configure(config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Name, err)
	}
	return e, nil
}

func (p Provider) configure(config model.Config) (*Endpoint, error) {
	// A key that was read from a file ends in a newline.
	key := strings.TrimSpace(config.APIKey)
	switch limits := config.Limits; {
	case strings.TrimSpace(config.Model) == "":
		return nil, errors.New("model is empty; set it to the provider's name for the model")
	case hasControl(config.Model):
		return nil, errors.New("model holds a line break or a control character; remove it")
	case hasControl(key):
		return nil, errors.New("api_key holds a line break or a control character; copy the key again")
	case limits.Timeout < 0 || limits.IdleTimeout < 0 || limits.Rate < 0 || limits.Concurrency < 0:
		return nil, errors.New("timeout, idle_timeout, rate and concurrency can't be negative; leave one out for its default")
	}
	if err := config.Price.Validate(); err != nil {
		return nil, err
	}
	if config.Price != nil {
		config.Price = new(*config.Price)
	}
	base, err := p.baseURL(config.BaseURL)
	if err != nil {
		return nil, err
	}
	header := http.Header{"User-Agent": {"belay"}}
	maps.Copy(header, p.Header)
	if key != "" {
		maps.Copy(header, p.KeyHeader(key, base))
	}
	if err := httpx.SetHeaders(header, config.Headers); err != nil {
		return nil, fmt.Errorf("headers: %w", err)
	}
	header.Del("Accept-Encoding") // The transport decompresses only what it asked for itself.
	options, err := p.options(config.Options)
	if err != nil {
		return nil, err
	}

	e := &Endpoint{
		Format: p.Format,
		info: model.Info{Provider: p.Name, Model: config.Model, Secrets: secrets(key, base, config.Headers), Limits: config.Limits,
			Price: config.Price, HostedTools: wire.HostedTools(wire.Encode(options), base.Hostname())},
		Target:     wire.Target{Model: config.Model, Options: options},
		Client:     httpx.Client(config.HTTPClient),
		Header:     header,
		defaultURL: p.DefaultURL,
		answerPath: p.Path(config.Model),
		keyless:    key == "" && len(config.Headers) == 0 && config.HTTPClient == nil,
	}
	e.locate(base)
	return e, nil
}

func (p Provider) baseURL(text string) (*url.URL, error) {
	base, err := url.Parse(cmp.Or(strings.TrimSpace(text), p.DefaultURL))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" {
		return nil, fmt.Errorf("base_url is not an http or https URL; write it like %s", p.DefaultURL)
	}
	base.Host, base.Fragment = strings.ToLower(base.Host), ""
	base.RawPath = p.Root(base.Host, strings.TrimRight(base.EscapedPath(), "/"))
	base.Path, err = url.PathUnescape(base.RawPath)
	return base, err
}

func (p Provider) options(given map[string]any) (map[string]json.RawMessage, error) {
	options := make(map[string]json.RawMessage, len(given))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if slices.Contains(p.Format.Reserved, name) {
			return nil, fmt.Errorf("options: %q is Belay's to set; remove it", name)
		}
		value, err := json.Marshal(given[name])
		if err != nil {
			return nil, fmt.Errorf("options: %q can't be written as JSON: %w", name, err)
		}
		if name == "tools" && value[0] != '[' {
			return nil, errors.New(`options: "tools" must be a list of the provider's own tools`)
		}
		options[name] = value
	}
	return options, nil
}

// secrets returns the credentials among a model's settings.
func secrets(key string, base *url.URL, headers map[string]string) []string {
	found := []string{key}
	for name, value := range headers {
		value = strings.TrimSpace(value)
		scheme, token, _ := strings.Cut(value, " ")
		if strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "Basic") {
			found = append(found, value, strings.TrimSpace(token))
		} else if placeholder.IsCredential(name) {
			found = append(found, value)
		}
	}
	for name, values := range base.Query() {
		if placeholder.IsCredential(name) {
			found = append(found, values...)
		}
	}
	if user := base.User; user != nil {
		password, _ := user.Password()
		found = append(found, cmp.Or(password, user.Username()), base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	slices.Sort(found)
	return placeholder.Secrets(slices.Compact(found)...)
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }
