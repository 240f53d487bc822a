package openapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/belay/belay/internal/httpx"
)

// The limits on a document together with those that it refers to.
const (
	maxBytes     = 64 << 20
	maxFiles     = 5000
	fetchTimeout = 30 * time.Second
)

// reader fetches a document and those that it may refer to, each once.
type reader struct {
	config  Config
	allowed []*url.URL
	read    map[string]func() (*document, error)
	bytes   int
}

func open(ctx context.Context, config Config) (*document, error) {
	r := &reader{config: config, read: map[string]func() (*document, error){}}
	for _, place := range config.AllowRefs {
		location, err := locate(place)
		if err != nil {
			return nil, fmt.Errorf("allow_refs: %w", err)
		}
		r.allowed = append(r.allowed, location)
	}
	location, err := locate(config.Spec)
	if err != nil {
		return nil, err
	}
	return r.once(location, func() (io.ReadCloser, *url.URL, error) {
		if location.Scheme != "file" {
			return r.fetch(ctx, location, true)
		}
		file, err := os.Open(config.Spec)
		return file, location, err
	})
}

// locate returns the URL of a file, a folder or an address.
func locate(place string) (*url.URL, error) {
	if place == "" {
		return nil, errors.New("name a file or a URL")
	}
	if strings.Contains(place, "://") {
		location, err := url.Parse(strings.TrimSpace(place))
		if err != nil || location.Host == "" || location.Scheme != "http" && location.Scheme != "https" {
			return nil, errors.New("a URL must start with http:// or https:// and a valid host; write a file as its path")
		}
		return location, nil
	}
	absolute, err := filepath.Abs(place)
	return &url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(absolute))}, err
}

// pathOf is the inverse of locate for a file.
func pathOf(location *url.URL) string {
	if name := filepath.FromSlash(strings.TrimPrefix(location.Path, "/")); filepath.IsAbs(name) {
		return name // It starts with a drive.
	}
	return filepath.FromSlash(location.Path)
}

// follow returns the document that another refers to, if that is allowed.
func (r *reader) follow(from *url.URL, ref string) (*document, error) {
	location, err := from.Parse(ref)
	if err != nil {
		return nil, errors.New("it is no valid address")
	}
	return r.once(location, func() (io.ReadCloser, *url.URL, error) {
		for _, allowed := range r.allowed {
			below, inside := strings.CutPrefix(path.Clean("/"+location.Path), strings.TrimSuffix(allowed.Path, "/"))
			if !inside || below != "" && below[0] != '/' || !httpx.SameOrigin(location, allowed) {
				continue
			}
			if location.Scheme != "file" {
				return r.fetch(context.Background(), location, false)
			}
			// A symbolic link must not lead out of the folder either.
			folder, name := pathOf(allowed), filepath.FromSlash("."+below)
			if below == "" {
				folder, name = filepath.Split(folder)
			}
			file, err := os.OpenInRoot(folder, name)
			return file, location, err
		}
		return nil, nil, errors.New("it leaves the document; to allow that, list its folder or the start of its URL under allow_refs")
	})
}

// once reads a document unless that has been tried. Its source also tells where it was found in the end.
func (r *reader) once(location *url.URL, source func() (io.ReadCloser, *url.URL, error)) (*document, error) {
	if known := r.read[location.String()]; known != nil {
		return known()
	}
	if len(r.read) == maxFiles {
		return nil, fmt.Errorf("the document refers to more files than the limit of %d", maxFiles)
	}
	var d *document
	body, found, err := source()
	if err == nil {
		defer body.Close()
		d = &document{reader: r, location: found, indexed: map[string]*object{}}
		d.text, err = r.asJSON(body)
	}
	r.read[location.String()] = func() (*document, error) { return d, err }
	return d, err
}

// fetch gets a document. The configured headers go only to the service's own origin, and then no redirect is followed.
func (r *reader) fetch(ctx context.Context, location *url.URL, mayRedirect bool) (io.ReadCloser, *url.URL, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return nil, nil, httpx.WithoutURL(err)
	}
	req.Header.Set("Accept", "application/json, application/yaml, */*;q=0.8")
	if base, err := url.Parse(r.config.BaseURL); err == nil && httpx.SameOrigin(base, location) {
		for name, value := range r.config.Headers {
			if !strings.Contains(value, "{") {
				req.Header.Set(name, strings.TrimSpace(value))
				mayRedirect = false
			}
		}
	}
	client := httpx.Client(r.config.HTTPClient)
	if client.Timeout = cmp.Or(client.Timeout, fetchTimeout); mayRedirect {
		client.CheckRedirect = nil
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot fetch the document: %w", httpx.WithoutURL(err))
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, nil, fmt.Errorf("cannot fetch the document: %s answered HTTP %d; check the address, or save the document as a file", location.Host, resp.StatusCode)
	}
	return resp.Body, resp.Request.URL, nil
}

// asJSON reads JSON or YAML, in UTF-8 or, with a byte order mark, in UTF-16.
func (r *reader) asJSON(body io.Reader) (string, error) {
	left := maxBytes - r.bytes
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(body, unicode.BOMOverride(transform.Nop)), int64(left)+1))
	switch r.bytes += len(data); {
	case err != nil:
		return "", err
	case len(data) > left:
		return "", errTooLarge
	case !utf8.Valid(data) || slices.Contains(data, 0):
		return "", errors.New("the document is not UTF-8 text; save it as UTF-8")
	case json.Valid(data):
		return string(data), nil
	}
	text, err := fromYAML(data)
	// YAML would take a broken JSON document's comment for a part of the next key.
	if trimmed := bytes.TrimSpace(data); bytes.HasPrefix(trimmed, []byte("{")) && bytes.HasPrefix(bytes.TrimSpace(trimmed[1:]), []byte(`"`)) {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
			return "", fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), syntax)
		}
	}
	return text, err
}

var errTooLarge = fmt.Errorf("the document, with those that it refers to and its aliases expanded, is larger than the limit of %d MiB", maxBytes>>20)
