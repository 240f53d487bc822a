package gemini

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
)

// The methods that ask a model for an answer.
const (
	wholeMethod  = "generateContent"
	streamMethod = "streamGenerateContent"
)

// Dialect is generateContent, for what needs no particular request. [At] gives that of a request.
var Dialect wire.Dialect = dialect{}

// dialect holds what a request's URL says, since this format has the model and the wish for a stream there.
type dialect struct {
	// resource is the model's escaped path under the API's root, and alt the encoding that is asked for.
	resource, method, alt string
}

// At returns the dialect of a request to an escaped path under the API's root, such as
// "/models/NAME:generateContent". It reports false if the path asks for no answer.
func At(path string, query url.Values) (wire.Dialect, bool) {
	colon := strings.LastIndexByte(path, ':')
	if method := path[colon+1:]; colon >= 0 && (method == wholeMethod || method == streamMethod) {
		return dialect{path[:colon], method, cmp.Or(query.Get("alt"), query.Get("$alt"), "json")}, true
	}
	return nil, false
}

// Resembles reports whether an unescaped path asks for an answer, in any spelling.
func Resembles(path string) bool {
	path = strings.ToLower(path)
	return strings.HasSuffix(path, ":"+strings.ToLower(wholeMethod)) || strings.HasSuffix(path, ":"+strings.ToLower(streamMethod))
}

func (dialect) Name() string           { return "gemini" }
func (dialect) Format() *wire.Format   { return Format }
func (dialect) NewStream() wire.Stream { return new(stream) }

// Idle is empty lines, since Google's Python client takes a comment for broken JSON.
func (dialect) Idle() string { return "\n\n" }

// ErrorEvent has no name, for the same reason.
func (dialect) ErrorEvent(body string) wire.Event { return wire.Event{Data: body} }

func (d dialect) Path(model string) string {
	if model == "" {
		return d.resource + ":" + d.method
	}
	return "/models/" + url.PathEscape(model) + ":" + d.method
}

func (dialect) WithModel(body, _ string) string { return wire.Remove(body, "model") }

// WithOption merges generationConfig field by field. Nearly every setting is in there, so
// a configured temperature would otherwise take the client's output schema away.
func (dialect) WithOption(body, name, value string) string {
	spellings := []string{"generationConfig", "generation_config"}
	if !slices.Contains(spellings, name) || !gjson.Parse(value).IsObject() {
		return wire.Usual{}.WithOption(body, name, value)
	}
	config := cmp.Or(field(gjson.Parse(body), spellings[0]).Raw, "{}")
	for key, setting := range gjson.Parse(value).ForEach {
		// The API takes either spelling, but not both.
		for old := range gjson.Parse(config).ForEach {
			if snake(old.Str) == snake(key.Str) {
				config = wire.Usual{}.WithOption(config, old.Str, "null")
			}
		}
		config = wire.Usual{}.WithOption(config, key.Str, setting.Raw)
	}
	return wire.Set(wire.Remove(body, spellings...), name, wire.Raw(config))
}

// providerTools are the kinds of tool that Google runs, and that lead to no call for the client.
var providerTools = []string{"google_search", "google_search_retrieval", "google_maps", "enterprise_web_search", "code_execution",
	"url_context", "file_search", "retrieval"}

func (d dialect) ReadRequest(req *wire.Request, body gjson.Result) error {
	contents := body.Get("contents")
	if !contents.IsArray() && !contents.IsObject() {
		return errors.New("contents must be a list")
	}
	req.Items = readContents(contents.Array())
	req.Model, _ = url.PathUnescape(d.resource[strings.LastIndexByte(d.resource, '/')+1:])
	// Without alt=sse a stream is one JSON list. That is served whole, like any other body.
	req.Stream = d.alt == "sse"
	for _, part := range field(body, "systemInstruction").Get("parts").Array() {
		req.System += part.Get("text").Str
	}
	req.Settings = map[string]string{"model": req.Model}
	for _, name := range []string{"generationConfig", "toolConfig", "cachedContent", "continuationToken"} {
		if value := field(body, name); wire.Present(value) {
			req.Settings[name] = value.Raw
		}
	}

	req.Unlisted = wire.Present(field(body, "cachedContent")) // A cache can hold tools.
	for _, tool := range body.Get("tools").Array() {
		for kind, value := range tool.ForEach {
			if snake(kind.Str) != "function_declarations" {
				req.Unlisted = req.Unlisted || value.Type != gjson.Null && !slices.Contains(providerTools, snake(kind.Str))
				continue
			}
			for _, function := range value.Array() {
				req.Offer(function.Get("name").Str, function.Get("description").Str)
			}
		}
	}
	calling := field(field(body, "toolConfig"), "functionCallingConfig")
	mode := strings.ToUpper(calling.Get("mode").Str)
	req.Forced, req.NoCalls = mode == "ANY", mode == "NONE"

	switch {
	case d.alt != "json" && d.alt != "sse":
		req.Unjournaled = errors.New("calls can be protected only in plain JSON; leave alt out, or send alt=sse")
	case field(calling, "streamFunctionCallArguments").Bool():
		req.Unjournaled = errors.New("calls that come in pieces cannot be protected; leave streamFunctionCallArguments out")
	case field(field(body, "generationConfig"), "candidateCount").Int() > 1 && (d.method == streamMethod || len(req.Tools) > 0 || req.Unlisted):
		req.Unjournaled = errors.New("with candidateCount above 1, the calls of the other candidates cannot be protected; send one request for each")
	}
	return nil
}

var statusNames = map[int]string{
	http.StatusUnauthorized: "UNAUTHENTICATED", http.StatusForbidden: "PERMISSION_DENIED", http.StatusNotFound: "NOT_FOUND",
	http.StatusTooManyRequests: "RESOURCE_EXHAUSTED", http.StatusInternalServerError: "INTERNAL",
	http.StatusBadGateway: "UNAVAILABLE", http.StatusServiceUnavailable: "UNAVAILABLE",
}

func (dialect) Error(status int, code, message string) string {
	return wire.Encode(wire.Object{"error": wire.Object{"code": status, "message": message, "status": cmp.Or(statusNames[status], "INVALID_ARGUMENT"),
		"details": []wire.Object{{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code, "domain": "belay"}}}})
}

// field returns a field of a request, which the API takes in camel case and in snake case.
func field(object gjson.Result, name string) gjson.Result { return object.Get(spelling(object, name)) }

// spelling returns the name under which an object has a field.
func spelling(object gjson.Result, name string) string {
	if object.Get(name).Type != gjson.Null {
		return name
	}
	return snake(name)
}

func snake(name string) string {
	var written strings.Builder
	for _, r := range name {
		if 'A' <= r && r <= 'Z' {
			written.WriteByte('_')
			r += 'a' - 'A'
		}
		written.WriteRune(r)
	}
	return written.String()
}
