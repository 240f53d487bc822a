package grpc

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

// dialer keeps the connection that a route's calls share.
type dialer struct {
	address string
	options []grpc.DialOption

	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	current *connection
}

type connection struct {
	*grpc.ClientConn
	users  sync.WaitGroup
	method atomic.Pointer[method]
	// down is set once the server was found out of reach. The connection's own
	// state says so only some time after it has failed the call.
	down atomic.Bool
}

// note returns failed, having learned from it whether the server is out of reach.
func (c *connection) note(failed *failure.Error) *failure.Error {
	if failed.NotRun && status.Code(failed.Err) == codes.Unavailable {
		c.down.Store(true)
	}
	return failed
}

func (c *connection) release() { c.users.Done() }

func newDialer(config Config) (*dialer, error) {
	security := credentials.NewTLS(nil)
	if config.Plaintext {
		security = insecure.NewCredentials()
	}
	d := &dialer{address: config.Address, options: append([]grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithDisableRetry(),
		grpc.WithDisableServiceConfig(),
		grpc.WithStatsHandler(tripRecorder{}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(httpx.MaxBody)),
	}, config.DialOptions...)}
	if err := d.replace(); err != nil {
		return nil, err
	}
	d.life, d.end = context.WithCancel(context.Background())
	return d, nil
}

// acquire returns a connection, which the caller must release.
//
// One that has failed to connect is replaced. It would fail each call at once
// until its own backoff, of up to two minutes, had passed; but when to try again
// is for the runtime to say.
func (d *dialer) acquire() (*connection, *failure.Error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.life.Err() != nil {
		return nil, unusable("the gRPC route has been closed")
	}
	if old := d.current; old.down.Load() || old.GetState() == connectivity.TransientFailure {
		if err := d.replace(); err != nil {
			return nil, unusable("%v", err)
		}
		// A server that is shutting down may still be finishing calls on it.
		stop := context.AfterFunc(d.life, func() { _ = old.Close() })
		go func() {
			old.users.Wait()
			stop()
			_ = old.Close()
		}()
	}
	d.current.users.Add(1)
	return d.current, nil
}

func (d *dialer) replace() error {
	conn, err := grpc.NewClient(d.address, d.options...)
	if err == nil {
		d.current = &connection{ClientConn: conn}
	}
	return err
}

func (d *dialer) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.end()
	_ = d.current.Close() // it fails only the second time
}
