package redis

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/journal/journaltest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testkit.Main(m)
}

func TestConforms(t *testing.T) {
	t.Parallel()
	conform(t, testkit.SharedRedis(t))
}

func TestConformsOnACluster(t *testing.T) {
	t.Parallel()
	conform(t, testkit.RedisCluster(t, 3)[0])
}

func conform(t *testing.T, db *testkit.Server) {
	journaltest.Run(t, func(t *testing.T) journaltest.Backend {
		url := db.URL()
		return journaltest.Backend{
			Open:   func() (journal.Store, error) { return Open(t.Context(), url) },
			Lapse:  func() error { return beside(t, url).age(t.Context(), 10*time.Second) },
			Elapse: func() error { return beside(t, url).age(t.Context(), 6*time.Second) },
			Damage: func(log journal.Log, index int) error {
				s := beside(t, url)
				return s.client.XDel(t.Context(), s.streamKey(log), strconv.Itoa(index+1)+"-0").Err()
			},
		}
	})
}

// beside connects to a store's keys.
func beside(t *testing.T, url string) *server {
	t.Helper()
	address, err := storekit.ParseAddress(url, "redis")
	must(t, err)
	s, err := newServer(address)
	must(t, err)
	t.Cleanup(s.Close)
	must(t, s.connect(t.Context()))
	return s
}

// age makes every lease older.
func (s *server) age(ctx context.Context, by time.Duration) (err error) {
	script := redis.NewScript(commonSource + `
		for _, log in ipairs(redis.call('HKEYS', leases)) do
			local epoch, expiry, rest = string.match(redis.call('HGET', leases, log), '^(%d+)%z(%d+)%z(.*)$')
			redis.call('HSET', leases, log, join(epoch, digits(expiry - ARGV[1]), rest))
		end
		return 0`)
	for shard := range shards {
		err = errors.Join(err, script.Run(ctx, s.client, s.shardKeys(shard), by.Milliseconds()).Err())
	}
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
