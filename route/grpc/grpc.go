package grpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/internal/content"
)

// Config describes one unary method of one server.
type Config struct {
	// Address is "host:port", or any target that [grpc.NewClient] takes.
	Address string
	// Method is the full name, such as "billing.Payments/Charge".
	Method string
	// DescriptorSet is a file that describes the method, as written by protoc
	// --include_imports --descriptor_set_out or buf build. The default is to ask
	// the server's reflection service.
	DescriptorSet string
	// Plaintext turns off TLS.
	Plaintext bool
	// Metadata goes with every call, those for reflection included.
	Metadata map[string]string
	// KeyHeader names the metadata that carries the key of a keyed call. The
	// default is "idempotency-key".
	KeyHeader string
	Limits    route.Limits
	// DialOptions come after the route's own, and so can replace its transport
	// credentials. They must add no interceptor that retries.
	DialOptions []grpc.DialOption
}

// Route calls one gRPC method. It is safe for concurrent use.
type Route struct {
	info      route.Info
	service   protoreflect.FullName
	name      protoreflect.Name
	file      string
	metadata  metadata.MD
	keyHeader string
	dialer    *dialer
}

var (
	metadataName  = regexp.MustCompile(`^[a-z0-9_.-]+$`)
	metadataValue = regexp.MustCompile(`^[ -~]*$`)
)

// New returns a route, which connects and finds its method on first use.
func New(config Config) (*Route, error) {
	method := strings.TrimPrefix(config.Method, "/")
	service, name, _ := strings.Cut(method, "/")
	r := &Route{
		info:      route.Info{ID: "grpc:" + config.Address + "/" + method, CarriesKey: true, Limits: config.Limits},
		service:   protoreflect.FullName(service),
		name:      protoreflect.Name(name),
		file:      config.DescriptorSet,
		metadata:  metadata.New(config.Metadata),
		keyHeader: strings.ToLower(cmp.Or(config.KeyHeader, "idempotency-key")),
	}
	switch {
	case config.Address == "" || strings.HasPrefix(config.Address, "http://") || strings.HasPrefix(config.Address, "https://"):
		return nil, errors.New("the gRPC address must be like host:port, with no http:// or https://")
	case !r.service.IsValid() || !r.name.IsValid():
		return nil, fmt.Errorf("the gRPC method %q must be like package.Service/Method", config.Method)
	case !metadataName.MatchString(r.keyHeader):
		return nil, fmt.Errorf("the key header %q may have only letters, digits, dots, hyphens and underscores", config.KeyHeader)
	}
	if err := r.describeMetadata(); err != nil {
		return nil, err
	}
	var err error
	if r.dialer, err = newDialer(config); err != nil {
		return nil, fmt.Errorf("the gRPC address %q or its options: %w", config.Address, err)
	}
	if r.keyHeader != "idempotency-key" { // A call in doubt must not be resent with its key elsewhere.
		r.info.ID += " (key in " + r.keyHeader + ")"
	}
	return r, nil
}

// describeMetadata checks the metadata, and adds to the route's info its
// credentials as secrets and the rest as a part of its ID.
func (r *Route) describeMetadata() error {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(r.metadata)) {
		value := r.metadata[name][0]
		switch {
		case !metadataName.MatchString(name):
			return errors.New("a name in gRPC metadata may have only letters, digits, dots, hyphens and underscores")
		case !strings.HasSuffix(name, "-bin") && !metadataValue.MatchString(value):
			return fmt.Errorf("the gRPC metadata %s must be printable ASCII; look for a line break", name)
		case placeholder.IsCredential(name):
			if _, token, hasScheme := strings.Cut(value, " "); hasScheme && name == "authorization" {
				value = token
			}
			r.info.Secrets = append(r.info.Secrets, placeholder.Secrets(value)...)
		default:
			settings = append(settings, name, value)
		}
	}
	if settings != nil {
		r.info.ID += "@" + placeholder.Digest(settings...)
	}
	return nil
}

// Info implements [route.Route].
func (r *Route) Info() route.Info { return r.info }

// Call implements [route.Route].
func (r *Route) Call(ctx context.Context, call route.Call) (route.Result, error) {
	conn, failed := r.dialer.acquire()
	if failed != nil {
		return route.Result{}, failed
	}
	defer conn.release()
	m, failed := r.method(ctx, conn)
	if failed != nil {
		return route.Result{}, failed
	}
	request, response := dynamicpb.NewMessage(m.Input()), dynamicpb.NewMessage(m.Output())
	if len(call.Arguments) > 0 {
		if err := (protojson.UnmarshalOptions{Resolver: m.types}).Unmarshal(call.Arguments, request); err != nil {
			conn.method.Store(nil) // the server may have gained a field since
			return route.Result{}, placeholder.Reject("the arguments do not fit %s: %v; its fields are %s", m.Input().FullName(), err, fieldsOf(m.Input()))
		}
	}

	md := r.metadata.Copy()
	if call.Keyed {
		md.Set(r.keyHeader, call.Key)
	}
	for field, value := range tracecontext.Fields(ctx, func(field string) bool { return md[field] != nil }) {
		md.Set(field, value)
	}
	var trip trip
	err := conn.Invoke(trip.attach(metadata.NewOutgoingContext(ctx, md)), fmt.Sprintf("/%s/%s", r.service, r.name), request, response, grpc.Trailer(&trip.trailer))
	if err != nil {
		return route.Result{}, conn.note(trip.classify(status.Convert(err), call.Rules))
	}

	text := m.render(response)
	if failed := failure.Match(content.Response(text), call.Rules...); failed != nil {
		return route.Result{}, failed
	}
	if proto.Size(response) == 0 && bytes.HasPrefix(text, []byte("{")) {
		text = []byte("{}") // so that a check sees an empty answer as one
	}
	return route.Result{Text: string(text)}, nil
}

func (m *method) render(response proto.Message) []byte {
	text, err := protojson.MarshalOptions{Resolver: m.types, UseProtoNames: true, EmitDefaultValues: true}.Marshal(response)
	var compact bytes.Buffer // protojson varies its spacing on purpose
	if err != nil || json.Compact(&compact, text) != nil {
		// An Any of an unknown type has no JSON form. The call has run, though.
		return []byte(prototext.MarshalOptions{Resolver: m.types}.Format(response))
	}
	return compact.Bytes()
}

func fieldsOf(message protoreflect.MessageDescriptor) string {
	fields := make([]string, message.Fields().Len())
	for i := range fields {
		field := message.Fields().Get(i)
		kind := field.Kind().String()
		if field.IsList() {
			kind = "list of " + kind
		}
		fields[i] = fmt.Sprintf("%s (%s)", field.Name(), kind)
	}
	return cmp.Or(strings.Join(fields, ", "), "none")
}

// Ping checks that the method is described and that the server answers, without
// calling the method.
func (r *Route) Ping(ctx context.Context) error {
	conn, failed := r.dialer.acquire()
	if failed != nil {
		return failed
	}
	defer conn.release()
	conn.method.Store(nil)
	if _, failed := r.method(ctx, conn); failed != nil {
		return failed
	}
	if r.file == "" {
		return nil // reflection has answered
	}
	_, err := grpc_health_v1.NewHealthClient(conn).Check(metadata.NewOutgoingContext(ctx, r.metadata), &grpc_health_v1.HealthCheckRequest{})
	// A server without a health service says so, which is an answer too.
	if slices.Contains([]codes.Code{codes.OK, codes.Unimplemented, codes.NotFound, codes.PermissionDenied}, status.Code(err)) {
		return nil
	}
	return conn.note(unreached(status.Convert(err)))
}

// Close ends the route's connection, and the calls in flight on it.
func (r *Route) Close() error {
	r.dialer.close()
	return nil
}
