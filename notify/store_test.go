package notify

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/redis"
	"github.com/belay/belay/store/sqlite"
)

func TestProcessesAtOnceOnRealStores(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (journal.Store, error){
		"sqlite": func(t *testing.T) (journal.Store, error) {
			return sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
		},
		"postgres": func(t *testing.T) (journal.Store, error) {
			return postgres.Open(t.Context(), testkit.Postgres(t).URL())
		},
		"redis": func(t *testing.T) (journal.Store, error) { return redis.Open(t.Context(), testkit.Redis(t).URL()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			store, err := open(t)
			w.must(err)
			t.Cleanup(func() { _ = store.Close() })
			server := httptest.NewServer(&w.receiver)
			t.Cleanup(server.Close)
			w.store, w.config = store, Config{URL: server.URL, Secret: secret, Interval: time.Hour}

			var processes sync.WaitGroup
			for i := range 12 {
				p := w.start().pause(fmt.Sprint("p", i)).fail(fmt.Sprint("f", i))
				processes.Go(func() { _ = p.notifier.Close(t.Context()) })
			}
			processes.Wait()
			w.config.Interval = time.Nanosecond
			w.must(w.start().notifier.Close(t.Context()))
			for _, event := range []Event{RunPaused, RunFailed} {
				if got, alerts := w.got(event); alerts != 12 || len(got) > 2+maxEarly {
					t.Errorf("got %d messages of %s with %d alerts, want a few with 12", len(got), event, alerts)
				}
			}

			rt := w.silent()
			w.must(rt.Cancel(t.Context(), "p0"))
			_, err = rt.Prune(t.Context(), belay.PruneOptions{})
			w.must(err)
			b := newStateLog(store, digest(server.URL))
			w.must(b.refresh(t.Context()))
			w.must(b.rewrite(t.Context()))
			w.must(b.rewrite(t.Context()))
			before := len(w.attempts())
			w.must(w.start().notifier.Close(t.Context()))
			if w.must(b.refresh(t.Context())); len(b.receipts) != 11 || len(w.attempts()) != before {
				t.Errorf("pruning and rewriting left %d receipts, and led to %d messages", len(b.receipts), len(w.attempts())-before)
			}
		})
	}
}

func TestAnImportedPauseKeepsItsAlertsID(t *testing.T) {
	inBubble(t, func(w *world) {
		w.must(w.start().pause("r").close())
		var file bytes.Buffer
		_, err := w.silent().Export(w.Context(), &file)
		w.must(err)
		w.store = journal.NewMemory()
		_, err = w.silent().Import(w.Context(), bytes.NewReader(file.Bytes()))
		w.must(err)
		w.must(w.start().close())
		if got := w.want(RunPaused, 2, 2); got[0].id() != got[1].id() {
			w.Errorf("%s became %s", got[0].id(), got[1].id())
		}
	})
}

// metered counts the heads and the logs of runs that are read.
type metered struct {
	journal.Store
	heads, runs atomic.Int64
}

func (m *metered) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	heads, err := m.Store.List(ctx, query)
	if query.Kind == step.RunKind {
		m.heads.Add(int64(len(heads)))
	}
	return heads, err
}

func (m *metered) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	if log.Kind == step.RunKind {
		m.runs.Add(1)
	}
	return m.Store.Read(ctx, log, from)
}

// clone adds copies of a run, which is quicker than making runs.
func (w *world) clone(runID string, copies int) {
	head, err := w.store.Head(w.Context(), step.LogOf(runID))
	w.must(err)
	batch := journal.Batch{ID: "copy", Summary: head.Summary}
	for record, err := range w.store.Read(w.Context(), head.Log, 0) {
		w.must(err)
		batch.Records = append(batch.Records, record)
	}
	for i := range copies {
		batch.Log = step.LogOf(fmt.Sprint(runID, i))
		w.must(w.store.Append(w.Context(), batch))
	}
}

func TestSweepsOfTenThousandPausedRunsAreBoundedAndMissNone(t *testing.T) {
	inBubble(t, func(w *world) {
		old := charging(belay.Write, context.DeadlineExceeded)
		w.silent().run(old, "old", belay.StatusPaused).pause("r")
		w.clone("r", 9998)
		w.must(w.start().close())
		w.want(RunPaused, 1, maxReads)
		w.must(w.start().close())
		w.want(RunPaused, 2, 10_000)

		time.Sleep(time.Hour)
		w.must(w.silent().ResolveNotRun(w.Context(), "old", "1.0", 0))
		w.silent().run(old, "old", belay.StatusPaused)
		meter := &metered{Store: w.store}
		w.store = meter
		w.must(w.start().close())
		if heads, runs := meter.heads.Load(), meter.runs.Load(); heads > 2*pageSize || runs > 0 {
			w.Errorf("a short process listed %d runs and read %d", heads, runs)
		}
		w.start()
		time.Sleep(3 * sweepEvery)
		w.want(RunPaused, 3, 10_001)
	})
}

func TestWhatIsStoredIsBounded(t *testing.T) {
	inBubble(t, func(w *world) {
		p := w.start()
		for i := range 300 {
			id := fmt.Sprint(i)
			p.pause(id).fail("f" + id)
			time.Sleep(20 * time.Second)
			w.must(p.Cancel(w.Context(), id))
		}
		time.Sleep(2 * time.Minute)
		w.must(p.close())
		size := 0
		for _, part := range []string{"a", "b"} {
			for record := range w.store.Read(w.Context(), p.notifier.sender.state.log(part), 0) {
				size += len(record)
			}
		}
		if receipts := len(p.notifier.sender.state.receipts); size == 0 || size > 2*maxGrowth+16<<10 || receipts > 0 {
			w.Errorf("%d bytes and %d receipts are left", size, receipts)
		}

		for i := range 2 * maxLogs {
			w.config.URL = fmt.Sprint(hookURL, i)
			w.must(w.start().fail(fmt.Sprint("rotated", i)).close())
			time.Sleep(time.Second)
		}
		if heads, err := w.store.List(w.Context(), journal.Query{Kind: stateKind}); err != nil || len(heads) > maxLogs {
			w.Errorf("got %d logs and %v", len(heads), err)
		}
	})
}

// flaky refuses to append alerts while it is down.
type flaky struct {
	journal.Store
	down atomic.Bool
}

func (f *flaky) Append(ctx context.Context, batch journal.Batch) error {
	if batch.Log.Kind == stateKind && f.down.Load() {
		return journal.ErrUnavailable
	}
	return f.Store.Append(ctx, batch)
}

func TestAlertsOutlastAnOutageOfTheStore(t *testing.T) {
	inBubble(t, func(w *world) {
		store := &flaky{Store: w.store}
		store.down.Store(true)
		w.store = store
		p := w.start().fail("1").pause("p")
		time.Sleep(time.Minute)
		p.fail("2")
		time.Sleep(time.Minute)
		store.down.Store(false)
		time.Sleep(time.Minute)
		w.want(RunFailed, 1, 2)
		if w.want(RunPaused, 1, 1); len(p.reports) != 1 {
			w.Errorf("got %d reports, want 1", len(p.reports))
		}
	})
}

func FuzzReceipts(f *testing.F) {
	f.Add("7:4 0123456789;8:;")
	f.Add("x;;")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second receipts
		if first.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, _ := first.MarshalText()
		if err := second.UnmarshalText(written); err != nil || !maps.Equal(first, second) {
			t.Errorf("%q was read as %v, and then as %v with %v", text, first, second, err)
		}
	})
}
