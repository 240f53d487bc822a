// Package redis keeps journals in Redis, on one server or on a cluster, which any
// number of machines may share.
//
// An append and the indexes that it changes are one script, so they are never
// seen or saved apart. A lease lasts 10 seconds by the server's clock. While the
// server can't be reached, calls wait for it for up to two minutes.
//
// Redis keeps what it has acknowledged only with appendonly yes, appendfsync
// always and no eviction, and even then a failover can lose the last writes.
// [journal.Warnings] tells where a server falls short.
package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

const (
	format        = 1
	defaultPrefix = "belay"
	poolSize      = 8

	longerThanAnyAttempt = 5 * time.Minute
)

var prefixName = regexp.MustCompile(`^[\w.:-]{1,64}$`)

type server struct {
	prefix  string
	options *redis.UniversalOptions

	// The client is set before any other method is called, but Close may overtake that.
	mu     sync.Mutex
	client redis.UniversalClient
	closed bool
}

// Open connects to the server at a URL such as redis://user:password@host:6379/0,
// or rediss://… for TLS. It fails at once if the server can't be reached. Without
// a password in the URL, it uses the variable REDISCLI_AUTH.
//
// If the server is part of a cluster, the store is spread over the cluster. The
// option addr=HOST:PORT, which may be repeated, names more nodes to start from.
// The option prefix starts the name of every key; the default is belay.
//
// A store from a later version of Belay is refused with [journal.ErrNewerFormat].
func Open(ctx context.Context, url string) (journal.Store, error) {
	address, err := storekit.ParseAddress(url, "redis", "rediss")
	if err != nil {
		return nil, err
	}
	s, err := newServer(address)
	if err != nil {
		return nil, address.Blame(err)
	}
	return storekit.Open(ctx, address, s, s.prepare)
}

func newServer(address storekit.Address) (*server, error) {
	u, query := address.URL, address.URL.Query()
	for name := range query {
		if name != "prefix" && name != "addr" {
			return nil, fmt.Errorf("there is no option %q; the options are prefix and addr", name)
		}
	}
	prefix := cmp.Or(query.Get("prefix"), defaultPrefix)
	if !prefixName.MatchString(prefix) {
		return nil, fmt.Errorf("the prefix %q must be at most 64 letters, digits and _ . : -", prefix)
	}
	db, err := strconv.ParseUint(cmp.Or(strings.Trim(u.Path, "/"), "0"), 10, 31)
	if err != nil {
		return nil, errors.New("the database must be a number, such as /0")
	}
	options := &redis.UniversalOptions{
		Addrs:    append([]string{net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "6379"))}, query["addr"]...),
		DB:       int(db),
		Username: u.User.Username(),
		Password: cmp.Or(address.Password, os.Getenv("REDISCLI_AUTH")),
		PoolSize: poolSize,

		// Waiting and repeating are the caller's business. A cluster's client still
		// follows redirections, and may then send a script twice, which each allows.
		MaxRetries:            -1,
		DialerRetries:         1,
		DialTimeout:           storekit.ConnectTimeout,
		ContextTimeoutEnabled: true,
		ReadTimeout:           longerThanAnyAttempt,
		WriteTimeout:          longerThanAnyAttempt,

		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if u.Scheme == "rediss" {
		options.TLSConfig = &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12}
	}
	return &server{prefix: prefix, options: options}, nil
}

// prepare connects, and checks the store's format, or marks a new store with it.
func (s *server) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*storekit.ConnectTimeout)
	defer cancel()
	if err := s.connect(ctx); err != nil {
		return err
	}
	version, err := s.client.HGet(ctx, s.storeKey(), "format").Int()
	switch {
	case errors.Is(err, redis.Nil):
		return s.client.HSetNX(ctx, s.storeKey(), "format", format).Err()
	case err == nil && version > format:
		return storekit.NewerFormat(version, format)
	}
	return err
}

func (s *server) connect(ctx context.Context) error {
	if len(s.options.Addrs) == 1 {
		s.use(redis.NewClient(s.options.Simple()))
		switch err := s.client.ClusterSlots(ctx).Err(); {
		case err == nil, redis.HasErrorPrefix(err, "SELECT is not allowed in cluster mode"):
		case !errors.As(err, new(redis.Error)), redis.IsAuthError(err), redis.IsLoadingError(err):
			return err
		default: // It is there, and no cluster.
			return s.checkPrimary(ctx)
		}
	}
	if s.options.DB != 0 {
		return storekit.Unusable(errors.New("a cluster has only database 0; tell stores apart with ?prefix=NAME"))
	}
	s.use(redis.NewClusterClient(s.options.Cluster()))
	return nil
}

func (s *server) checkPrimary(ctx context.Context) error {
	if info, _ := s.client.Info(ctx, "replication").Result(); strings.Contains(info, "role:slave") {
		return storekit.Unusable(errors.New("the server is a read-only replica; name its primary"))
	}
	return nil
}

// use replaces the client.
func (s *server) use(client redis.UniversalClient) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		_ = s.client.Close()
	}
	if s.client = client; s.closed {
		_ = client.Close()
	}
}

func (s *server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.client != nil {
		_ = s.client.Close()
	}
}
