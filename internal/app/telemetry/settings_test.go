package telemetry

import (
	"slices"
	"strings"
	"testing"
)

// read only parses. It starts no exporter, so it connects to nothing.
func read(assignments string) (settings Settings, warnings string) {
	env := map[string]string{}
	for assignment := range strings.SplitSeq(assignments, ";") {
		name, value, _ := strings.Cut(assignment, "=")
		env["OTEL_"+strings.Replace(name, "~", "EXPORTER_OTLP_", 1)] = value
	}
	settings = Read(func(name string) string { return env[name] }, func(text string) { warnings += text + "\n" })
	return settings, warnings
}

func TestWhereSpansGo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ env, endpoint, warning string }{
		{"", "", ""},
		{"SERVICE_NAME=a;~PROTOCOL=smoke;SDK_DISABLED=maybe", "", ""},
		{"~METRICS_ENDPOINT=http://c", "", ""},
		{"~ENDPOINT=http://c:1", "http://c:1/v1/traces", ""},
		{"~ENDPOINT= https://c/otlp/ ", "https://c/otlp/v1/traces", ""},
		{"~ENDPOINT=http://c;~TRACES_ENDPOINT=http://d/in", "http://d/in", ""},
		{"~ENDPOINT=http://c:1;~PROTOCOL=grpc", "http://c:1", ""},
		{"~ENDPOINT=10.0.0.1:1;~PROTOCOL=http/json;~TRACES_PROTOCOL=GRPC", "10.0.0.1:1", ""},
		{"TRACES_EXPORTER=otlp", "http://localhost:4318/v1/traces", ""},
		{"TRACES_EXPORTER=OTLP;~PROTOCOL=grpc", "http://localhost:4317", ""},
		{"~ENDPOINT=http://c;SDK_DISABLED=TRUE", "", ""},
		{"~ENDPOINT=http://c;TRACES_EXPORTER=none", "", ""},
		{"~ENDPOINT=http://c;TRACES_EXPORTER=zipkin", "", `"zipkin"`},
		{"~ENDPOINT=http://c;TRACES_EXPORTER=console, otlp", "http://c/v1/traces", `"console"`},
		{"~ENDPOINT=http://c;SDK_DISABLED=1", "http://c/v1/traces", "OTEL_SDK_DISABLED"},
		{"~ENDPOINT=http://c;~PROTOCOL=smoke", "http://c/v1/traces", "taken as http/protobuf"},
		{"~ENDPOINT=http://c;PROPAGATORS=b3", "http://c/v1/traces", "OTEL_PROPAGATORS"},
		{"~ENDPOINT=http://c;BSP_MAX_QUEUE_SIZE=99999999999", "http://c/v1/traces", "limit"},
		{"~ENDPOINT=c:4318", "", "nothing is traced"},
		{"~ENDPOINT=http://", "", "nothing is traced"},
		{"~ENDPOINT=http://c;~TRACES_ENDPOINT=%;~PROTOCOL=grpc", "", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"},
	} {
		settings, warnings := read(c.env)
		if settings.endpoint != c.endpoint || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: got %q with the warnings %q, want %q and %q", c.env, settings.endpoint, warnings, c.endpoint, c.warning)
		}
	}
}

func TestContentNeedsAClearYes(t *testing.T) {
	t.Parallel()
	type outcome struct{ content, warned bool }
	for value, want := range map[string]outcome{
		"": {}, "false": {}, "NO_CONTENT": {}, "True": {content: true}, "SPAN_ONLY": {content: true}, "span_and_event": {content: true},
		"EVENT_ONLY": {warned: true}, "yes": {warned: true},
	} {
		settings, warnings := read("~ENDPOINT=http://c;INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=" + value)
		if got := (outcome{settings.Content, warnings != ""}); got != want {
			t.Errorf("%q: got %+v, want %+v", value, got, want)
		}
	}
}

func TestCredentialsAreSecrets(t *testing.T) {
	t.Parallel()
	settings, _ := read("SDK_DISABLED=true;~ENDPOINT=https://me:open-sesame@c;~HEADERS=Authorization=Bearer%20abcdefghij,dataset=production;~TRACES_HEADERS=x-team=k3y4k3y4k3y")
	if want := []string{"Bearer abcdefghij", "Bearer%20abcdefghij", "abcdefghij", "k3y4k3y4k3y", "open-sesame"}; !slices.Equal(settings.Secrets, want) {
		t.Errorf("got %q, want %q", settings.Secrets, want)
	}
}
