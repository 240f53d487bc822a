package grpc

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/jhump/protoreflect/v2/grpcreflect"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

// method is a method's description, with the types that an Any in its messages
// may hold.
type method struct {
	protoreflect.MethodDescriptor
	types *dynamicpb.Types
}

// method returns the route's method, looking it up if conn has not yet.
func (r *Route) method(ctx context.Context, conn *connection) (*method, *failure.Error) {
	if m := conn.method.Load(); m != nil {
		return m, nil
	}
	files, failed := r.files(ctx, conn)
	if failed != nil {
		return nil, failed
	}
	found, _ := files.FindDescriptorByName(r.service)
	service, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		return nil, unusable("no gRPC service is named %s; check the name and its package", r.service)
	}
	descriptor := service.Methods().ByName(r.name)
	switch {
	case descriptor == nil:
		names := make([]protoreflect.Name, service.Methods().Len())
		for i := range names {
			names[i] = service.Methods().Get(i).Name()
		}
		return nil, unusable("the gRPC service %s has no method %s; it has %v", r.service, r.name, names)
	case descriptor.IsStreamingClient() || descriptor.IsStreamingServer():
		return nil, unusable("the gRPC method %s streams; name a unary one", descriptor.FullName())
	}
	m := &method{descriptor, dynamicpb.NewTypes(files)}
	conn.method.Store(m)
	return m, nil
}

func (r *Route) files(ctx context.Context, conn *connection) (*protoregistry.Files, *failure.Error) {
	if r.file != "" {
		files, err := readDescriptorSet(r.file)
		if err != nil {
			return nil, unusable("cannot use the descriptor set %s: %v; write one with protoc --include_imports --descriptor_set_out", r.file, err)
		}
		return files, nil
	}
	client := grpcreflect.NewClientAuto(metadata.NewOutgoingContext(ctx, r.metadata), conn, grpcreflect.WithAllowMissingFileDescriptors())
	defer client.Reset()
	file, err := client.FileContainingSymbol(r.service)
	files := new(protoregistry.Files)
	switch {
	case err == nil:
		register(files, file)
	case status.Code(err) == codes.Unimplemented:
		return nil, unusable("the gRPC server offers no reflection; turn that on, or give the route a descriptor set")
	case !grpcreflect.IsElementNotFoundError(err):
		return nil, conn.note(unreached(status.Convert(err)))
	}
	return files, nil
}

// register adds a file and all that it imports.
func register(files *protoregistry.Files, file protoreflect.FileDescriptor) {
	if _, err := files.FindFileByPath(file.Path()); err == nil || files.RegisterFile(file) != nil {
		return
	}
	for i := range file.Imports().Len() {
		register(files, file.Imports().Get(i).FileDescriptor)
	}
}

func readDescriptorSet(path string) (*protoregistry.Files, error) {
	file, err := os.Open(path) //nolint:gosec // The operator chose it.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, httpx.MaxBody+1))
	if err != nil {
		return nil, err
	}
	if len(data) > httpx.MaxBody {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", httpx.MaxBody>>20)
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(data, &set); err != nil {
		return nil, err
	}
	return protodesc.NewFiles(&set)
}
