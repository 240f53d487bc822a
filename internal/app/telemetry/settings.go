// Package telemetry sets up the OpenTelemetry SDK for the command line, from the
// standard OTEL_* variables. A bad setting earns a warning, and stops nothing.
package telemetry

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/placeholder"
)

const (
	contentVariable = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
	queueVariable   = "OTEL_BSP_MAX_QUEUE_SIZE"
	// maxQueue bounds what the SDK allocates at the start.
	maxQueue = 1 << 20
)

// Settings are those that Belay reads itself. The SDK reads the rest, such as the
// sampler and the certificates, from the process's environment.
type Settings struct {
	// Content is set if spans are to hold what was said.
	Content bool
	// Secrets are the credentials for the collector, even if tracing is off.
	Secrets []string

	// endpoint is a URL, or for gRPC maybe a host and port. It is empty if tracing is off.
	endpoint string
	grpc     bool
	// ownDelay and ownBatch are set if the user has chosen when spans are sent.
	ownDelay, ownBatch, hugeQueue bool
}

// On reports whether spans are to be made.
func (s Settings) On() bool { return s.endpoint != "" }

type variables struct {
	getenv func(string) string
	warn   func(string)
}

// Read returns the settings that the variables give.
func Read(getenv func(string) string, warn func(string)) Settings {
	v := variables{getenv, warn}
	s := Settings{Secrets: v.secrets()}
	if !v.wantTraces() {
		return s
	}
	protocol, _ := v.exporter("PROTOCOL")
	s.grpc = v.choice(protocol, "http/protobuf", "http/json", "grpc") == "grpc"
	s.endpoint = v.endpoint(s.grpc)
	switch v.choice(contentVariable, "no_content", "false", "span_only", "true", "span_and_event", "event_only") {
	case "span_only", "true", "span_and_event":
		s.Content = true
	case "event_only":
		warn(contentVariable + " is EVENT_ONLY, but Belay puts content only on spans; none is recorded unless it is SPAN_ONLY")
	}
	if slices.ContainsFunc(v.list("OTEL_PROPAGATORS"), func(name string) bool { return name != "tracecontext" && name != "baggage" }) {
		warn("OTEL_PROPAGATORS is ignored; Belay always passes on tracecontext and baggage, and nothing else")
	}
	s.ownDelay, s.ownBatch = v.number("OTEL_BSP_SCHEDULE_DELAY") > 0, v.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE") > 0
	if v.number(queueVariable) > maxQueue {
		s.hugeQueue = true
		warn(fmt.Sprintf("%s is over the limit of %d, so the default is used", queueVariable, maxQueue))
	}
	return s
}

func (v variables) get(name string) string { return strings.TrimSpace(v.getenv(name)) }

func (v variables) list(name string) []string {
	return strings.FieldsFunc(strings.ToLower(v.get(name)), func(r rune) bool { return r == ',' || r == ' ' })
}

// number is 0 for a variable that is unset or no number, which the SDK ignores in silence.
func (v variables) number(name string) int {
	n, err := strconv.Atoi(cmp.Or(v.get(name), "0"))
	if err != nil {
		v.warn(name + " is not a whole number in range, so the default is used")
		return 0
	}
	return n
}

// exporter returns the variable that gives a setting of the exporter, and its value.
// The one for traces outranks the one for all signals.
func (v variables) exporter(setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_TRACES_" + setting; v.get(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, v.get(name)
}

// choice returns a variable's value in lower case. The first that is allowed is the default.
func (v variables) choice(name string, allowed ...string) string {
	value := cmp.Or(strings.ToLower(v.get(name)), allowed[0])
	if !slices.Contains(allowed, value) {
		v.warn(fmt.Sprintf("%s is %.40q, which is taken as %s; set it to one of: %s", name, v.get(name), allowed[0], strings.Join(allowed, ", ")))
		return allowed[0]
	}
	return value
}

func (v variables) wantTraces() bool {
	exporters := v.list("OTEL_TRACES_EXPORTER")
	_, endpoint := v.exporter("ENDPOINT")
	if len(exporters) == 0 && endpoint == "" || v.choice("OTEL_SDK_DISABLED", "false", "true") == "true" {
		return false
	}
	for _, name := range exporters {
		if name != "otlp" && name != "none" {
			v.warn(fmt.Sprintf("OTEL_TRACES_EXPORTER names %.40q, which gets no traces; set it to otlp or none", name))
		}
	}
	return len(exporters) == 0 || slices.Contains(exporters, "otlp") && !slices.Contains(exporters, "none")
}

// endpoint returns "" for a bad address, where the SDK would go on with its default.
func (v variables) endpoint(grpc bool) string {
	name, address := v.exporter("ENDPOINT")
	example := "http://localhost:4318"
	if grpc {
		example = "http://localhost:4317"
	}
	address = cmp.Or(address, example)
	switch u, err := url.Parse(address); {
	case grpc && (httpx.IsHostPort(address) || err == nil && u.Scheme == "unix"):
		return address
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		v.warn(fmt.Sprintf("%s is not an http or https URL, so nothing is traced; write it like %s", name, example))
		return ""
	case !grpc && !strings.Contains(name, "_TRACES_"):
		return u.JoinPath("v1/traces").String()
	}
	return address
}

// secrets returns the values of the headers, and any password in the endpoint. A plain
// word under a plain name, such as a data set's, is left out: prompts hold it too.
func (v variables) secrets() (found []string) {
	for _, prefix := range []string{"OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_TRACES_"} {
		for header := range strings.SplitSeq(v.get(prefix+"HEADERS"), ",") {
			name, written, _ := strings.Cut(header, "=")
			decoded, _ := url.PathUnescape(written)
			_, token, _ := strings.Cut(strings.TrimSpace(decoded), " ")
			for _, value := range []string{written, decoded, token} {
				if value = strings.TrimSpace(value); placeholder.IsCredential(name) || !mask.IsDummy(value) {
					found = append(found, value)
				}
			}
		}
		if u, err := url.Parse(v.get(prefix + "ENDPOINT")); err == nil {
			password, _ := u.User.Password()
			found = append(found, password)
		}
	}
	slices.Sort(found)
	return placeholder.Secrets(slices.Compact(found)...)
}
