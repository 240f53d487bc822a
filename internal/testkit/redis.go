package testkit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Redis starts a Redis for this test alone. It syncs every write, unless the
// settings, which are lines of redis.conf, say otherwise.
func Redis(t testing.TB, settings ...string) *Server {
	t.Helper()
	return own(t, redisServer(t, settings))
}

// SharedRedis returns the package's Redis, which no test may stop or change. It
// needs [Main].
func SharedRedis(t testing.TB) *Server {
	t.Helper()
	return share(t, "redis", redisServer(t, nil))
}

func redisServer(t testing.TB, settings []string) func(*Server, string) error {
	t.Helper()
	program := find(t, "redis-server", "redis-server")
	return func(s *Server, port string) error {
		s.url = "redis://:" + Password + "@%s/0?prefix=%s"
		s.command = []string{program, "./redis.conf"}
		s.ping = func(ctx context.Context) error {
			// The client would log a refused connection.
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
			if err != nil {
				return err
			}
			_, err = s.Do(ctx, "PING")
			return errors.Join(err, conn.Close())
		}
		defaults := []string{"bind 127.0.0.1", "port " + port, "requirepass " + Password, "masterauth " + Password,
			`save ""`, "appendonly yes", "appendfsync always"}
		return s.writeFile("redis.conf", strings.Join(append(defaults, settings...), "\n"))
	}
}

// Do sends one command to a Redis.
func (s *Server) Do(ctx context.Context, command ...any) (any, error) {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Password: Password, Protocol: 2})
	defer client.Close()
	return client.Do(ctx, command...).Result()
}

// RedisCluster starts a cluster of primaries. The URL of any node names them all.
func RedisCluster(t testing.TB, size int) []*Server {
	t.Helper()
	const slots = 16384
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	nodes := make([]*Server, size)
	for i := range nodes {
		bus, err := freePort()
		must(nil, err)
		nodes[i] = Redis(t, "cluster-enabled yes", "cluster-port "+bus)
		must(nodes[i].Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", i*slots/size, (i+1)*slots/size-1))
		must(nodes[i].Do(t.Context(), "CLUSTER", "SET-CONFIG-EPOCH", i+1))
		host, port, _ := net.SplitHostPort(nodes[i].Addr)
		for _, earlier := range nodes[:i] {
			must(earlier.Do(t.Context(), "CLUSTER", "MEET", host, port, bus))
		}
	}
	for _, node := range nodes {
		must(nil, Await(node.exited, func(ctx context.Context) error {
			if info, err := node.Do(ctx, "CLUSTER", "INFO"); !strings.Contains(fmt.Sprint(info), "cluster_state:ok") {
				return errors.Join(fmt.Errorf("the cluster has not formed: %v", info), err)
			}
			return nil
		}))
	}
	return nodes
}
