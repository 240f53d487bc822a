package grpc

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
)

// trip records how far a call got. Its status does not say: the client makes up
// the same codes that a server sends.
type trip struct {
	// streams counts those that were opened and may have been processed.
	streams atomic.Int32
	// open is set while the latest attempt has a stream.
	open atomic.Bool
	// began is set once the server has begun a response, and ended once it has
	// sent a status.
	began, ended atomic.Bool
	trailer      metadata.MD
}

type tripKey struct{}

func (t *trip) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, tripKey{}, t)
}

// tripRecorder is the [stats.Handler] that fills in trips.
type tripRecorder struct{}

func (tripRecorder) HandleRPC(ctx context.Context, event stats.RPCStats) {
	t, ok := ctx.Value(tripKey{}).(*trip)
	if !ok {
		return
	}
	switch event := event.(type) {
	case *stats.Begin:
		// gRPC moves a call to another connection only on proof that the server
		// did not see it.
		if t.open.Swap(false) && event.IsTransparentRetryAttempt {
			t.streams.Add(-1)
		}
	case *stats.OutHeader:
		t.open.Store(true)
		t.streams.Add(1)
	case *stats.InHeader:
		t.began.Store(true)
	case *stats.InTrailer:
		t.ended.Store(true)
	}
}

func (tripRecorder) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (tripRecorder) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (tripRecorder) HandleConn(context.Context, stats.ConnStats)                       {}
