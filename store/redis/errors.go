package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/journal"
)

// passingCodes start the replies of a server that is starting, busy, failing over
// or moving a slot, or that can't write to its disk or its replicas.
var passingCodes = []string{"LOADING", "BUSY", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "MISCONF", "NOREPLICAS"}

func (s *server) Diagnose(err error) (passing bool, explained error) {
	code, _, _ := strings.Cut(err.Error(), " ")
	switch {
	case !errors.As(err, new(redis.Error)):
		if cluster, ok := s.client.(*redis.ClusterClient); ok {
			cluster.ReloadState(context.Background()) // A replica may have taken over.
		}
		return true, fmt.Errorf("%w; check the host, the port and the scheme (rediss:// for TLS), and that the server is running", err)
	case slices.Contains(passingCodes, code), redis.IsMaxClientsError(err):
		return true, err
	case strings.Contains(err.Error(), "OOM command not allowed"):
		return true, errors.New("the server has reached its maxmemory; raise it")
	case code == "NEWERFORMAT":
		return false, fmt.Errorf("it has been %w; upgrade Belay", journal.ErrNewerFormat)
	case redis.IsAuthError(err):
		return false, fmt.Errorf("%w; check the user and the password, in the URL or in REDISCLI_AUTH", err)
	case redis.IsPermissionError(err):
		return false, fmt.Errorf("%w; let this user run scripts on the keys %s:*", err, s.prefix)
	case code == "WRONGTYPE":
		return false, fmt.Errorf("other data has the keys %s:*; choose others with ?prefix=NAME", s.prefix)
	}
	return false, err
}
