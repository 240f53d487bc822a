package grpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	sdk "google.golang.org/grpc"
	channelz "google.golang.org/grpc/channelz/grpc_channelz_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/grpc"
)

const unaryCall = "grpc.testing.TestService/UnaryCall"

type handler func(context.Context, *testpb.SimpleRequest) (*testpb.SimpleResponse, error)

// service is gRPC's own test service, which counts the calls that reach it.
type service struct {
	testpb.UnimplementedTestServiceServer
	handle handler
	calls  atomic.Int32

	withoutReflection bool
	options           []sdk.ServerOption
	server            *sdk.Server
	// address is nil while the server is down.
	address atomic.Pointer[string]
}

func (s *service) UnaryCall(ctx context.Context, in *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	s.calls.Add(1)
	if s.handle == nil {
		return &testpb.SimpleResponse{Username: "ada"}, nil
	}
	return s.handle(ctx, in)
}

func (s *service) start(t *testing.T) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s.server = sdk.NewServer(s.options...)
	testpb.RegisterTestServiceServer(s.server, s)
	channelz.RegisterChannelzServer(s.server, sockets{})
	if !s.withoutReflection {
		reflection.Register(s.server)
	}
	s.address.Store(new(listener.Addr().String()))
	go func() { _ = s.server.Serve(listener) }()
	t.Cleanup(s.server.Stop)
}

func (s *service) stop() {
	s.address.Store(nil)
	s.server.Stop()
}

// route starts the service, and returns a route that finds it on whatever port
// it has at the time.
func (s *service) route(t *testing.T, config grpc.Config) *grpc.Route {
	t.Helper()
	s.start(t)
	config.Address, config.Plaintext = "passthrough:///service", true
	if config.Method == "" {
		config.Method = unaryCall
	}
	config.DialOptions = append(config.DialOptions, sdk.WithNoProxy(), sdk.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		if address := s.address.Load(); address != nil {
			return new(net.Dialer).DialContext(ctx, "tcp", *address)
		}
		return nil, errors.New("connection refused")
	}))
	return newRoute(t, config)
}

func newRoute(t *testing.T, config grpc.Config) *grpc.Route {
	t.Helper()
	r, err := grpc.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func descriptorSet(t *testing.T) string {
	t.Helper()
	data, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(testpb.File_grpc_testing_empty_proto),
		protodesc.ToFileDescriptorProto(testpb.File_grpc_testing_messages_proto),
		protodesc.ToFileDescriptorProto(testpb.File_grpc_testing_test_proto),
	}})
	path := filepath.Join(t.TempDir(), "test.binpb")
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func call(ctx context.Context, r route.Route, arguments string) error {
	_, err := r.Call(ctx, route.Call{Arguments: json.RawMessage(arguments)})
	return err
}

type verdict struct {
	class  failure.Class
	notRun bool
}

var (
	passedOver = verdict{failure.Transient, true}
	inDoubt    = verdict{failure.Transient, false}
)

func (want verdict) check(t *testing.T, err error, mention string) failure.Error {
	t.Helper()
	got := failure.FromError(errors.Join(err, errors.New("no failure")))
	if err == nil || (verdict{got.Class, got.NotRun}) != want || !strings.Contains(got.Message, mention) {
		t.Fatalf("got %+v, want %+v and a mention of %q", *got, want, mention)
	}
	return *got
}
