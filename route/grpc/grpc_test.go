package grpc_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	sdk "google.golang.org/grpc"
	channelz "google.golang.org/grpc/channelz/grpc_channelz_v1"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/grpc"
)

func TestACallCarriesArgumentsMetadataAndKey(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"", descriptorSet(t)} {
		s := &service{withoutReflection: file != "", handle: func(ctx context.Context, in *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
			md, _ := metadata.FromIncomingContext(ctx)
			return &testpb.SimpleResponse{ServerId: fmt.Sprint(in.GetResponseSize(), md["authorization"], md["idempotency-key"])}, nil
		}}
		r := s.route(t, grpc.Config{DescriptorSet: file, Metadata: map[string]string{"Authorization": "Bearer the-token"}})
		if err := r.Ping(t.Context()); err != nil || s.calls.Load() != 0 {
			t.Errorf("Ping = %v after %d calls", err, s.calls.Load())
		}
		for keyed, want := range map[bool]string{true: "17 [Bearer the-token] [k1]", false: "17 [Bearer the-token] []"} {
			result, err := r.Call(t.Context(), route.Call{Arguments: []byte(`{"response_size":17}`), Key: "k1", Keyed: keyed})
			if got := gjson.Get(result.Text, "server_id").Str; got != want || err != nil {
				t.Errorf("got %s, %v; want %s", result.Text, err, want)
			}
		}
		if info := r.Info(); strings.Contains(info.ID, "the-token") || !slices.Equal(info.Secrets, []string{"the-token"}) || !info.CarriesKey {
			t.Errorf("info = %+v", info)
		}
	}
}

// sockets echoes a 64-bit id.
type sockets struct {
	channelz.UnimplementedChannelzServer
}

func (sockets) GetSocket(_ context.Context, in *channelz.GetSocketRequest) (*channelz.GetSocketResponse, error) {
	return &channelz.GetSocketResponse{Socket: &channelz.Socket{Ref: &channelz.SocketRef{SocketId: in.GetSocketId()}}}, nil
}

func TestIntegersKeepEveryDigit(t *testing.T) {
	t.Parallel()
	r := new(service).route(t, grpc.Config{Method: "grpc.channelz.v1.Channelz/GetSocket"})
	result, err := r.Call(t.Context(), route.Call{Arguments: []byte(`{"socket_id":9007199254740993}`)})
	if !strings.Contains(result.Text, `"socket_id":"9007199254740993"`) {
		t.Errorf("got %s, %v", result.Text, err)
	}
}

func TestArgumentsThatDoNotFitAreNotSent(t *testing.T) {
	t.Parallel()
	s := new(service)
	r := s.route(t, grpc.Config{})
	for _, arguments := range []string{`{"respnse_size":1}`, `{"response_size":"many"}`, `{"response_size":4294967296}`, `[]`} {
		verdict{failure.InvalidRequest, true}.check(t, call(t.Context(), r, arguments), "response_size (int32)")
	}
	if s.calls.Load() != 0 {
		t.Error("the server was called")
	}
}

func TestAnEmptyResponseIsEmptyButRulesSeeItsDefaults(t *testing.T) {
	t.Parallel()
	s := &service{handle: func(context.Context, *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
		return &testpb.SimpleResponse{}, nil
	}}
	r := s.route(t, grpc.Config{})
	if result, err := r.Call(t.Context(), route.Call{}); result.Text != "{}" || err != nil {
		t.Errorf("got %s, %v", result.Text, err)
	}
	_, err := r.Call(t.Context(), route.Call{Rules: []failure.Rule{when("username", `""`, failure.Auth)}})
	verdict{failure.Auth, true}.check(t, err, "")
}

func when(path, raw string, class failure.Class) failure.Rule {
	return failure.Rule{Name: path, Class: class, When: func(r failure.Response) bool { return gjson.GetBytes(r.Body, path).Raw == raw }}
}

func TestStatuses(t *testing.T) {
	t.Parallel()
	retry := &errdetails.RetryInfo{RetryDelay: durationpb.New(1500 * time.Millisecond)}
	quota := func(id string) *errdetails.QuotaFailure {
		return &errdetails.QuotaFailure{Violations: []*errdetails.QuotaFailure_Violation{{QuotaId: id}}}
	}
	badField := &errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: "amount", Description: "negative"}}}
	type details = []protoadapt.MessageV1
	for _, test := range []struct {
		code     codes.Code
		details  details
		pushback string
		want     verdict
		wait     time.Duration
		mention  string
	}{
		{code: codes.InvalidArgument, details: details{badField}, want: verdict{failure.InvalidRequest, true}, mention: "amount: negative"},
		{code: codes.FailedPrecondition, want: verdict{failure.Permanent, true}},
		{code: codes.FailedPrecondition, details: details{badField}, want: verdict{failure.InvalidRequest, true}},
		{code: codes.NotFound, want: verdict{failure.Permanent, true}, mention: "NOT_FOUND: sorry"},
		{code: codes.Unauthenticated, want: verdict{failure.Auth, true}},
		{code: codes.Unimplemented, want: passedOver},
		{code: codes.ResourceExhausted, details: details{retry, quota("CallsPerMinute")}, want: verdict{failure.RateLimited, true}, wait: 1500 * time.Millisecond},
		{code: codes.ResourceExhausted, details: details{quota("CallsPerDay")}, want: verdict{failure.Quota, true}},
		{code: codes.ResourceExhausted, pushback: "-1", want: verdict{failure.Quota, true}},
		{code: codes.Unavailable, want: inDoubt},
		{code: codes.Unavailable, pushback: "250", want: inDoubt, wait: 250 * time.Millisecond},
		{code: codes.Unavailable, pushback: "never", want: verdict{failure.Quota, false}},
		{code: codes.DeadlineExceeded, want: inDoubt},
		{code: codes.Aborted, want: inDoubt},
		{code: codes.Unknown, want: inDoubt},
		{code: codes.Internal, want: verdict{failure.Refused, false}}, // by the rule below
	} {
		t.Run(test.code.String(), func(t *testing.T) {
			t.Parallel()
			s := &service{handle: func(ctx context.Context, _ *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
				if test.pushback != "" {
					_ = sdk.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", test.pushback))
				}
				detailed, _ := status.New(test.code, "sorry").WithDetails(test.details...)
				return nil, detailed.Err()
			}}
			r := s.route(t, grpc.Config{DialOptions: []sdk.DialOption{sdk.WithDefaultServiceConfig(`{"methodConfig":[{"name":[{}],"retryPolicy":
				{"maxAttempts":3,"initialBackoff":"0.001s","maxBackoff":"0.001s","backoffMultiplier":1,"retryableStatusCodes":["UNAVAILABLE"]}}]}`)}})
			_, err := r.Call(t.Context(), route.Call{Rules: []failure.Rule{when("error.status", `"INTERNAL"`, failure.Refused)}})
			failed := test.want.check(t, err, test.mention)
			if failed.RetryAfter != test.wait || (failed.Status == 404) != (test.code == codes.NotFound) || s.calls.Load() != 1 {
				t.Errorf("%+v after %d calls", failed, s.calls.Load())
			}
		})
	}
}

func TestOnlyAnOversizedRequestHasNotRun(t *testing.T) {
	t.Parallel()
	sized := func(_ context.Context, in *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
		return &testpb.SimpleResponse{Username: strings.Repeat("x", int(in.GetResponseSize()))}, nil
	}
	strict := &service{handle: sized, options: []sdk.ServerOption{sdk.MaxRecvMsgSize(1000), sdk.MaxSendMsgSize(1000)}}
	r := strict.route(t, grpc.Config{DescriptorSet: descriptorSet(t)})
	verdict{failure.InvalidRequest, true}.check(t, call(t.Context(), r, `{"payload":{"body":"`+strings.Repeat("AAAA", 1000)+`"}}`), "larger")
	verdict{failure.Permanent, false}.check(t, call(t.Context(), r, `{"response_size":2000}`), "larger")
	if n := strict.calls.Load(); n != 1 {
		t.Errorf("the server saw %d calls, want 1", n)
	}
	r = (&service{handle: sized}).route(t, grpc.Config{})
	verdict{failure.Permanent, false}.check(t, call(t.Context(), r, fmt.Sprintf(`{"response_size":%d}`, httpx.MaxBody)), "larger")
}

// holding returns a service that holds each call with a response_size until it
// is cancelled or released, and the channel that tells of each.
func holding(release <-chan struct{}) (*service, <-chan struct{}) {
	arrived := make(chan struct{}, 8)
	return &service{handle: func(ctx context.Context, in *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
		if in.GetResponseSize() > 0 {
			arrived <- struct{}{}
			select {
			case <-release:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		return &testpb.SimpleResponse{}, nil
	}}, arrived
}

func hold(ctx context.Context, r route.Route, arrived <-chan struct{}) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call(ctx, r, `{"response_size":1}`) }()
	<-arrived
	return done
}

func TestAServerThatStopsAndComesBack(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"", descriptorSet(t)} {
		s, arrived := holding(nil)
		r := s.route(t, grpc.Config{DescriptorSet: file})
		held := hold(t.Context(), r, arrived)
		s.stop()
		inDoubt.check(t, <-held, "")
		passedOver.check(t, r.Ping(t.Context()), "UNAVAILABLE")
		for range 5 {
			passedOver.check(t, call(t.Context(), r, "{}"), "refused")
		}
		s.start(t)
		if err := call(t.Context(), r, "{}"); err != nil || s.calls.Load() != 2 {
			t.Errorf("the first call after the restart: %v; the server saw %d, want 2", err, s.calls.Load())
		}
	}
}

func TestACallOutlivesItsNeighboursFailures(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	s, arrived := holding(release)
	r := s.route(t, grpc.Config{})
	held := hold(t.Context(), r, arrived)

	ctx, cancel := context.WithCancel(t.Context())
	abandoned := hold(ctx, r, arrived)
	cancel()
	inDoubt.check(t, <-abandoned, "CANCELLED")
	passedOver.check(t, call(ctx, r, "{}"), "CANCELLED")

	s.address.Store(nil)
	go s.server.GracefulStop()
	served := int32(2)
	for refused := 0; refused < 3; {
		if err := call(t.Context(), r, "{}"); err == nil {
			served++
		} else {
			passedOver.check(t, err, "")
			refused++
		}
	}
	close(release)
	if err := <-held; err != nil || s.calls.Load() != served {
		t.Errorf("the call in flight: %v; the server saw %d calls, want %d", err, s.calls.Load(), served)
	}
}

func TestARouteThatCannotServeLetsAnotherTry(t *testing.T) {
	t.Parallel()
	for mention, config := range map[string]grpc.Config{
		"no gRPC service": {Method: "grpc.testing.Absent/Call"},
		"UnaryCall":       {Method: "grpc.testing.TestService/Absent"},
		"name a unary":    {Method: "grpc.testing.TestService/FullDuplexCall"},
		"protoc":          {DescriptorSet: filepath.Join(t.TempDir(), "absent")},
		"no reflection":   {},
	} {
		r := (&service{withoutReflection: mention == "no reflection"}).route(t, config)
		if failed := passedOver.check(t, call(t.Context(), r, "{}"), mention); failed.Status != 0 {
			t.Errorf("status = %d", failed.Status)
		}
		passedOver.check(t, r.Ping(t.Context()), mention)
	}

	s := new(service)
	r := s.route(t, grpc.Config{})
	passedOver.check(t, newRoute(t, grpc.Config{Address: *s.address.Load(), Method: unaryCall}).Ping(t.Context()), "set plaintext")
	r.Close()
	passedOver.check(t, call(t.Context(), r, "{}"), "closed")
}

func TestBadConfigurationsAreRefused(t *testing.T) {
	t.Parallel()
	const address = "pay.example:443"
	for want, config := range map[string]grpc.Config{
		"host:port":      {Address: "https://pay.example", Method: unaryCall},
		"Service/Method": {Address: address, Method: "Charge"},
		"key header":     {Address: address, Method: unaryCall, KeyHeader: "my key"},
		"line break":     {Address: address, Method: unaryCall, Metadata: map[string]string{"token": "hunter2\n"}},
	} {
		if _, err := grpc.New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error = %v, want one that says %q and no secret", err, want)
		}
	}
}
