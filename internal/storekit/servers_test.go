package storekit_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/redis"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testkit.Main(m)
}

// backend is a kind of store on a real server.
type backend struct {
	name   string
	open   func(context.Context, string) (journal.Store, error)
	shared func(testing.TB) *testkit.Server
	own    func(testing.TB, ...string) *testkit.Server
}

var backends = []backend{
	{"postgres", postgres.Open, testkit.SharedPostgres, testkit.Postgres},
	{"redis", redis.Open, testkit.SharedRedis, testkit.Redis},
}

func onEach(t *testing.T, test func(*testing.T, backend)) {
	t.Parallel()
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

func (b backend) mustOpen(t testing.TB, url string) journal.Store {
	t.Helper()
	store, err := b.open(t.Context(), url)
	noError(t, err)
	t.Cleanup(func() { noError(t, store.Close()) })
	return store
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(name any) journal.Log { return journal.Log{Kind: "run", Name: fmt.Sprint(name)} }

func batchOf(lease journal.Lease, length int, record string) journal.Batch {
	return journal.Batch{Log: lease.Log, ID: rand.Text(), Epoch: lease.Epoch, Length: length, Records: [][]byte{[]byte(record)}}
}

func TestOpenFailsAtOnceAndHidesThePassword(t *testing.T) {
	onEach(t, func(t *testing.T, b backend) {
		server := b.shared(t)
		var nowhere string
		t.Run("a port that closes", func(t *testing.T) { nowhere = testkit.NewProxy(t, server).Via(server.URL()) })
		change := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(server.URL()) }
		for url, want := range map[string]string{
			nowhere: "refused",
			change(testkit.Password, testkit.Password+"-not"):      "check the user and the password",
			change(testkit.Password, testkit.Password+"/"):         "percent-encode",
			change("/postgres?", "/missing?", "/0?", "/99?"):       map[string]string{"postgres": "createdb", "redis": "DB index"}[b.name],
			change("sslmode=disable", "sslmode=no", "/0?", "/no?"): map[string]string{"postgres": "sslmode", "redis": "a number"}[b.name],
			server.URL() + "&colour=red":                           "colour",
			server.URL() + "%7B":                                   "must be at most",
		} {
			_, err := b.open(t.Context(), url)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), testkit.Password) {
				t.Errorf("%s: got %v, want %q and no password", url, err, want)
			}
		}
	})
}

func TestAWriteWhoseReplyIsLostIsAppliedOnce(t *testing.T) {
	onEach(t, func(t *testing.T, b backend) {
		ctx, server := t.Context(), b.shared(t)
		proxy, url := testkit.NewProxy(t, server), server.URL()
		store, direct := b.mustOpen(t, proxy.Via(url)), b.mustOpen(t, url)
		lease, err := store.Acquire(ctx, run("first")) // The server now knows the script.
		noError(t, err)
		losingReply := func(marker any, call func() error) {
			t.Helper()
			lost := proxy.Spoil(testkit.LoseReply, fmt.Sprint(marker))
			noError(t, call())
			<-lost
		}

		losingReply(storekit.Acquire, func() (err error) {
			lease, err = store.Acquire(ctx, run("a"))
			return err
		})
		if lease.Lapsed {
			t.Error("the lease was taken from its own first request")
		}
		for length := range 2 {
			batch := batchOf(lease, length, "x")
			losingReply(batch.ID, func() error { return store.Append(ctx, batch) })
			if head, err := direct.Head(ctx, lease.Log); err != nil || head.Length != length+1 {
				t.Errorf("after %d appends: got %+v, %v", length+1, head, err)
			}
		}
		losingReply(storekit.Delete, func() error { return store.Delete(ctx, lease) })
		losingReply(storekit.Release, func() error { return store.Release(ctx, lease) })
		lease, err = direct.Acquire(ctx, lease.Log)
		noError(t, errors.Join(err, direct.Append(ctx, batchOf(lease, 0, "x"))))
	})
}

func TestTheLongestTextsFit(t *testing.T) {
	onEach(t, func(t *testing.T, b backend) {
		store := b.mustOpen(t, b.shared(t).URL())
		noise := func() string { // It does not compress, which an index entry otherwise would.
			var text strings.Builder
			for text.Len() < 1024 {
				text.WriteString(rand.Text())
			}
			return text.String()[:1024]
		}
		batch := batchOf(journal.Lease{Log: journal.Log{Kind: noise(), Name: noise()}}, 0, "x")
		batch.ID, batch.Summary = noise(), journal.Summary{Status: noise(), Label: noise(), Wake: time.Unix(-1e9, 0)}
		noError(t, store.Append(t.Context(), batch))
		query := journal.Query{Kind: batch.Log.Kind, Status: batch.Summary.Status, Label: batch.Summary.Label, DueBy: time.Unix(0, 0)}
		for _, want := range []int{1, 0, 0} {
			if heads, err := store.List(t.Context(), query); err != nil || len(heads) != want {
				t.Errorf("got %d heads, %v; want %d", len(heads), err, want)
			}
			query.Status = query.Status[:1023] + []string{"\x00", "!"}[want]
		}
	})
}

func TestManyDueLogsArePagedInOrder(t *testing.T) {
	onEach(t, func(t *testing.T, b backend) {
		const count = 5000 // More than one block of Redis's index.
		store := b.mustOpen(t, b.shared(t).URL())
		fill(t, store, count)
		for _, due := range []int{30, 4500} {
			query, seen := journal.Query{Kind: "run", Status: "1", DueBy: noon.Add(time.Duration(due-1) * time.Second), Limit: 40}, 0
			for more := true; more; {
				heads, err := store.List(t.Context(), query)
				noError(t, err)
				for _, head := range heads {
					if head.Status != "1" || head.Wake.After(query.DueBy) || query.Before != 0 && head.Serial >= query.Before {
						t.Fatalf("%+v gave %+v", query, head)
					}
					query.Before, seen = head.Serial, seen+1
				}
				more = len(heads) == query.Limit
			}
			if want := (due + 2) / 4; seen != want {
				t.Errorf("of %d that are due, %d were listed; want %d", due, seen, want)
			}
		}
	})
}

// The server crashes while writes are in flight, and stays down for longer than a
// lease lasts. A second worker waits for every run meanwhile.
func TestRunsOutlastARestartOfTheServer(t *testing.T) {
	onEach(t, func(t *testing.T, b backend) {
		const runs = 20
		server := b.own(t)
		url := server.URL()
		var (
			mu       sync.Mutex
			ledger   = map[string]int{}
			down     bool
			inFlight sync.WaitGroup
			crashed  = make(chan struct{})
		)
		inFlight.Add(runs)
		pay := belay.NewTool("pay", "Pays.", belay.Write, func(ctx context.Context, in struct{ Part int }) (string, error) {
			mu.Lock()
			if ledger[belay.Key(ctx)]++; down {
				t.Error("a call was dispatched during the outage")
			}
			mu.Unlock()
			if in.Part == 1 {
				inFlight.Done()
				<-crashed
			}
			return "paid", nil
		})
		agent := &belay.Agent{Name: "billing", Tools: []*belay.Tool{pay}, Models: []model.Model{belaytest.Turns(
			belaytest.Call("pay", `{"Part": 1}`), belaytest.Call("pay", `{"Part": 2}`), belaytest.Say("done"))}}
		var workers errgroup.Group
		work := func() journal.Store {
			store := b.mustOpen(t, url)
			rt, err := belay.New(belay.Config{Store: store})
			noError(t, err)
			for i := range runs {
				workers.Go(func() error {
					_, err := rt.Run(t.Context(), agent, belay.Input{RunID: strconv.Itoa(i), Prompt: "Pay."})
					return err
				})
			}
			return store
		}
		setDown := func(to bool) {
			mu.Lock()
			defer mu.Unlock()
			down = to
		}

		store := work()
		inFlight.Wait()
		work()
		server.Stop()
		setDown(true)
		close(crashed)
		time.Sleep(storekit.Term + 100*time.Millisecond) // The server's clock can't be moved.
		setDown(false)
		noError(t, server.Restart())
		noError(t, workers.Wait())

		for key, times := range ledger {
			if times != 1 {
				t.Errorf("%s was paid %d times", key, times)
			}
		}
		succeeded, err := store.List(t.Context(), journal.Query{Kind: "run", Status: "succeeded"})
		if err != nil || len(succeeded) != runs || len(ledger) != 2*runs {
			t.Errorf("%d runs succeeded with %d payments, %v; want %d with %d", len(succeeded), len(ledger), err, runs, 2*runs)
		}
	})
}

// Whatever moment a crash picks, each log is whole, and its index entries agree.
func TestAppendsOutlastCrashesInMidCommit(t *testing.T) {
	onEach(t, func(t *testing.T, b backend) {
		const writers = 32
		ctx, server := t.Context(), b.own(t)
		store := b.mustOpen(t, server.URL())
		committed, stop := make(chan struct{}), make(chan struct{})
		lengths := make([]int, writers)
		var group errgroup.Group
		for i := range lengths {
			group.Go(func() error {
				lease, err := store.Acquire(ctx, run(i))
				for err == nil {
					batch := batchOf(lease, lengths[i], strconv.Itoa(lengths[i]))
					lengths[i]++
					batch.Summary.Status = strconv.Itoa(lengths[i])
					err = store.Append(ctx, batch)
					select {
					case <-stop:
						return err
					case committed <- struct{}{}:
					default:
					}
				}
				return err
			})
		}
		for range 3 {
			for range 20 {
				select {
				case <-committed:
				case <-time.After(time.Minute):
					t.Fatal(group.Wait())
				}
			}
			noError(t, server.Restart())
		}
		close(stop)
		noError(t, group.Wait())

		for i, length := range lengths {
			next := 0
			for record, err := range store.Read(ctx, run(i), 0) {
				if err != nil || string(record) != strconv.Itoa(next) {
					t.Fatalf("record %d of log %d is %q, %v", next, i, record, err)
				}
				next++
			}
			listed := func(status int) bool {
				heads, err := store.List(ctx, journal.Query{Kind: "run", Status: strconv.Itoa(status)})
				noError(t, err)
				return slices.ContainsFunc(heads, func(head journal.Head) bool { return head.Log == run(i) })
			}
			if next != length || !listed(length) || listed(length-1) {
				t.Errorf("log %d has %d records of %d, or is listed under the wrong status", i, next, length)
			}
		}
	})
}
