package redis

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
)

func opened(t *testing.T, url string) journal.Store {
	t.Helper()
	store, err := Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func firstBatch(name string) journal.Batch {
	return journal.Batch{Log: journal.Log{Kind: "run", Name: name}, ID: rand.Text(), Records: [][]byte{[]byte(name)}}
}

func do(t *testing.T, node *testkit.Server, command ...any) any {
	t.Helper()
	reply, err := node.Do(t.Context(), command...)
	must(t, err)
	return reply
}

func TestAClusterSharesTheLogsAndOutlastsANodesCrash(t *testing.T) {
	t.Parallel()
	nodes := testkit.RedisCluster(t, 3)
	url := "redis://:" + testkit.Password + "@" + nodes[0].Addr + "?addr=" + nodes[1].Addr
	nodes[0].Stop()
	restarted := make(chan error)
	store := opened(t, url+"&prefix="+prefixOn(t, nodes[1]))
	time.AfterFunc(time.Second, func() { restarted <- nodes[0].Restart() })
	for i := range 100 {
		must(t, store.Append(t.Context(), firstBatch(strconv.Itoa(i))))
	}
	must(t, <-restarted)

	if heads, err := store.List(t.Context(), journal.Query{Kind: "run"}); err != nil || len(heads) != 100 || heads[0].Log.Name != "99" {
		t.Errorf("got %d logs, %v", len(heads), err)
	}
	for _, node := range nodes {
		if keys := do(t, node, "KEYS", "*:log:*").([]any); len(keys) < 10 {
			t.Errorf("%s has only %d of the logs", node.Addr, len(keys))
		}
	}

	do(t, nodes[2], "CONFIG", "SET", "appendfsync", "no")
	if warnings := journal.Warnings(t.Context(), store); len(warnings) != 1 {
		t.Errorf("one node's setting gave the warnings %q", warnings)
	}
	if _, err := Open(t.Context(), "redis://:"+testkit.Password+"@"+nodes[0].Addr+"/1"); !strings.Contains(fmt.Sprint(err), "?prefix=") {
		t.Errorf("a database on a cluster gave %v", err)
	}
}

// prefixOn returns a prefix whose store can be opened with only this node up.
func prefixOn(t *testing.T, node *testkit.Server) string {
	for i := 0; ; i++ {
		s := server{prefix: defaultPrefix + strconv.Itoa(i)}
		if _, err := node.Do(t.Context(), "EXISTS", s.storeKey()); err == nil {
			return s.prefix
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	url := testkit.SharedRedis(t).URL()
	running, s, batch := opened(t, url), beside(t, url), firstBatch("a")
	for _, key := range []string{s.storeKey(), s.key(shardOf(batch.Log), "state")} {
		must(t, s.client.HSet(t.Context(), key, "format", format+1).Err())
	}
	if _, err := Open(t.Context(), url); !errors.Is(err, journal.ErrNewerFormat) {
		t.Errorf("Open gave %v", err)
	}
	if err := running.Append(t.Context(), batch); !errors.Is(err, journal.ErrNewerFormat) {
		t.Errorf("Append gave %v", err)
	}
}

func TestWarnsOfEachWayToLoseACommit(t *testing.T) {
	t.Parallel()
	for want, settings := range map[string][]string{
		"":                             {"maxmemory-policy volatile-lru"},
		"appendonly off":               {"appendonly no"},
		"appendfsync everysec":         {"appendfsync everysec"},
		"no-appendfsync-on-rewrite":    {"no-appendfsync-on-rewrite yes"},
		"does not show its settings":   {`rename-command CONFIG ""`},
		"check them with its operator": {`rename-command INFO ""`},
		"allkeys-lru":                  {"maxmemory-policy allkeys-lru"},
	} {
		warnings := journal.Warnings(t.Context(), opened(t, testkit.Redis(t, settings...).URL()))
		if len(warnings) != min(len(want), 1) || !strings.Contains(strings.Join(warnings, ""), want) {
			t.Errorf("%q gave %q, want %q", settings, warnings, want)
		}
	}
}

func TestAReplicaIsRefusedAndWarnedOf(t *testing.T) {
	t.Parallel()
	primary := testkit.Redis(t, "repl-diskless-sync-delay 0")
	replica := testkit.Redis(t, "replicaof "+strings.Replace(primary.Addr, ":", " ", 1))
	if _, err := Open(t.Context(), replica.URL()); !strings.Contains(fmt.Sprint(err), "name its primary") {
		t.Errorf("Open gave %v", err)
	}
	do(t, primary, "WAIT", 1, 0)
	if warnings := journal.Warnings(t.Context(), opened(t, primary.URL())); len(warnings) != 1 || !strings.Contains(warnings[0], "failover") {
		t.Errorf("got %q", warnings)
	}
}

func TestAnAppendWaitsForMemory(t *testing.T) {
	t.Parallel()
	node := testkit.Redis(t)
	store, batch := opened(t, node.URL()), firstBatch("a")
	must(t, store.Append(t.Context(), batch))
	do(t, node, "CONFIG", "SET", "maxmemory", 1)
	var cause error
	store.(*storekit.Remote).OnOutage(func(err error) {
		if head, _ := store.Head(t.Context(), batch.Log); head.Length == 1 {
			cause = err
		}
		do(t, node, "CONFIG", "SET", "maxmemory", 0)
	})
	batch.ID, batch.Length = "second", 1
	if err := store.Append(t.Context(), batch); err != nil || !strings.Contains(fmt.Sprint(cause), "maxmemory; raise it") {
		t.Errorf("got %v after waiting for %v", err, cause)
	}
}

func TestEpochsRiseAfterRedisLosesItsData(t *testing.T) {
	t.Parallel()
	node := testkit.Redis(t, "appendonly no")
	store, batch := opened(t, node.URL()), firstBatch("a")
	old, err := store.Acquire(t.Context(), batch.Log)
	must(t, errors.Join(err, node.Restart()))
	_, err = store.Acquire(t.Context(), batch.Log)
	must(t, err)
	batch.Epoch = old.Epoch
	if err := store.Append(t.Context(), batch); !errors.Is(err, journal.ErrFenced) {
		t.Errorf("the earlier owner's append gave %v", err)
	}
}
