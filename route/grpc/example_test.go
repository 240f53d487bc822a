package grpc_test

import (
	"context"
	"fmt"
	"net"

	sdk "google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/belay/belay/route"
	"github.com/belay/belay/route/grpc"
)

func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	server := sdk.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	check, err := grpc.New(grpc.Config{Address: listener.Addr().String(), Method: "grpc.health.v1.Health/Check", Plaintext: true})
	if err != nil {
		panic(err)
	}
	defer check.Close()

	for _, arguments := range []string{`{}`, `{"service":"payments"}`} {
		result, err := check.Call(context.Background(), route.Call{Arguments: []byte(arguments)})
		fmt.Printf("%q %v\n", result.Text, err)
	}
	// Output:
	// "{\"status\":\"SERVING\"}" <nil>
	// "" NOT_FOUND: unknown service
}
