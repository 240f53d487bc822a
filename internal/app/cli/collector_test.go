//go:build unix

package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
)

// collector serves OTLP's trace service.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	t *testing.T
	// env points belay at it.
	env []string
	// wire is the text of all that it has received, credentials included.
	wire *transcript

	mu       sync.Mutex
	spans    []*tracepb.Span
	resource []*common.KeyValue
}

func newCollector(t *testing.T, protocol string) *collector {
	c := &collector{t: t, wire: newTranscript()}
	var endpoint string
	if protocol == "grpc" {
		server := grpc.NewServer()
		otlp.RegisterTraceServiceServer(server, c)
		endpoint = "http://" + serveGRPC(t, server)
	} else {
		endpoint = listen(t, c.serveHTTP)
	}
	c.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol}
	return c
}

func (c *collector) envWith(more ...string) []string { return slices.Concat(c.env, more) }

func serveGRPC(t *testing.T, server *grpc.Server) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (c *collector) serveHTTP(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The sender was killed.
	}
	request := new(otlp.ExportTraceServiceRequest)
	if err := proto.Unmarshal(body, request); err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("Content-Type") != "application/x-protobuf" {
		c.t.Errorf("%s %v is no OTLP request: %v", r.URL, r.Header, err)
	}
	_, _ = c.Export(metadata.NewIncomingContext(r.Context(), metadata.Pairs("x-key", r.Header.Get("X-Key"))), request)
}

func (c *collector) Export(ctx context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, batch := range request.ResourceSpans {
		c.resource = batch.Resource.Attributes
		for _, scope := range batch.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
	fmt.Fprintf(c.wire, "x-key=%s\n%s", metadata.ValueFromIncomingContext(ctx, "x-key"), prototext.Format(request))
	return new(otlp.ExportTraceServiceResponse), nil
}

// received returns the spans in the order of their ends, which must have these names.
func (c *collector) received(names ...string) []*tracepb.Span {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var got []string
	for _, span := range c.spans {
		got = append(got, span.Name)
	}
	if !slices.Equal(got, names) {
		c.t.Fatalf("got the spans %q, want %q", got, names)
	}
	return slices.Clone(c.spans)
}

func (c *collector) lastResource() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return spelled(c.resource)
}

// spelled writes attributes as "key=value" between spaces, sorted.
func spelled(attrs []*common.KeyValue) string {
	var pairs []string
	for _, kv := range attrs {
		pairs = append(pairs, kv.Key+"="+spelledValue(kv.Value))
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}

func spelledValue(value *common.AnyValue) string {
	switch v := value.GetValue().(type) {
	case *common.AnyValue_IntValue:
		return fmt.Sprint(v.IntValue)
	case *common.AnyValue_BoolValue:
		return fmt.Sprint(v.BoolValue)
	case *common.AnyValue_KvlistValue:
		return "{" + spelled(v.KvlistValue.Values) + "}"
	case *common.AnyValue_ArrayValue:
		var items []string
		for _, item := range v.ArrayValue.Values {
			items = append(items, spelledValue(item))
		}
		return fmt.Sprint(items)
	}
	return value.GetStringValue()
}

func traceparent(traceID, spanID []byte) string { return fmt.Sprintf("00-%x-%x-01", traceID, spanID) }

func idOf(span *tracepb.Span) string     { return traceparent(span.TraceId, span.SpanId) }
func parentOf(span *tracepb.Span) string { return traceparent(span.TraceId, span.ParentSpanId) }

func linksOf(span *tracepb.Span) (links string) {
	for _, link := range span.Links {
		links += traceparent(link.TraceId, link.SpanId)
	}
	return links
}
