package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// slowStore counts the readings of journals, each of which takes a delay, and their records.
type slowStore struct {
	journal.Store
	delay          time.Duration
	reads, records atomic.Int32
}

func (s *slowStore) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	s.reads.Add(1)
	time.Sleep(s.delay)
	return func(yield func([]byte, error) bool) {
		for record, err := range s.Store.Read(ctx, log, from) {
			if s.records.Add(1); !yield(record, err) {
				return
			}
		}
	}
}

// watcher is an API that runs nothing, beside the runtime of another process.
type watcher struct {
	testing.TB
	api   *API
	store *slowStore
	other *belay.Runtime
}

func newWatcher(t testing.TB, delay time.Duration) *watcher {
	w := &watcher{TB: t, store: &slowStore{Store: journal.NewMemory(), delay: delay}}
	own, err := belay.New(belay.Config{Store: w.store})
	if err != nil {
		t.Fatal(err)
	}
	if w.other, err = belay.New(belay.Config{Store: w.store.Store}); err != nil {
		t.Fatal(err)
	}
	w.api = NewAPI(APIConfig{Runtime: own, Store: w.store, Agent: &belay.Agent{Name: "billing"}})
	t.Cleanup(w.api.Close)
	return w
}

// ask returns a reply's status and body. With a body it posts.
func (w *watcher) ask(path, body string, origin ...string) string {
	request, reply := httptest.NewRequest(http.MethodGet, "/api/"+path, strings.NewReader(body)), httptest.NewRecorder()
	if body != "" {
		request.Method, request.Header = http.MethodPost, http.Header{"Content-Type": {"application/json"}, "Origin": origin}
	}
	w.api.ServeHTTP(reply, request)
	return fmt.Sprint(reply.Code, " ", reply.Body)
}

// flow runs n steps that each come to what do returns.
func (w *watcher) flow(runID string, n int, effect belay.Effect, do func() error) {
	agent := &belay.Agent{Name: "payouts", Limits: belay.Limits{Turns: n}}
	_, _ = w.other.RunFlow(w.Context(), agent, belay.Input{RunID: runID}, func(ctx context.Context, f *belay.Flow) (_ string, err error) {
		for i := 0; i < n && err == nil; i++ {
			_, err = belay.Do(ctx, f, belay.Task{Name: "wire", Effect: effect}, map[string]int{"line": i},
				func(context.Context, map[string]int) (string, error) { return "sent", do() })
		}
		return "", err
	})
}

func (w *watcher) doubt(runID string) {
	w.flow(runID, 1, belay.Write, func() error { return errors.New("the reply was lost") })
}

// inbox returns the runs on each page.
func (w *watcher) inbox(query string) (got string) {
	for p := (inboxPage{}); got == "" || p.Next != ""; got += "|" {
		reply := w.ask("inbox?"+query+"&cursor="+p.Next, "")
		p = inboxPage{}
		if err := json.Unmarshal([]byte(strings.TrimPrefix(reply, "200")), &p); err != nil || p.Pending == nil {
			w.Fatal(reply)
		}
		for _, item := range p.Pending {
			got += item.RunID
		}
	}
	return got
}

func TestTheInboxReadsOnlyRunsThatHaveChanged(t *testing.T) {
	t.Parallel()
	w := newWatcher(t, 0)
	for _, id := range []string{"a", "b", "c", "d"} {
		w.doubt(id)
	}
	w.ask("runs/b/cancel", "{}")
	w.ask("runs/c/resolve", `{"step": "1", "done": "seen"}`)
	w.store.reads.Store(0)
	for query, want := range map[string]string{"": "da|", "limit=1": "d||a|", "status=cancelled": "b|", "agent=other": "|"} {
		if got := w.inbox(query); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
	if reads := w.store.reads.Load(); reads != 4 {
		t.Errorf("four runs took %d readings", reads)
	}
	wantParts(t, w.ask("inbox?limit=1", ""), `"door":"flow"`, `"kind":"unknown"`, `"arguments":"{\"line\":0}"`, `"key":`, `"attempts":1`)
	w.ask("runs/d/resolve", `{"step": "1", "not_run": true}`)
	w.doubt("d")
	wantParts(t, w.ask("inbox?limit=1", ""), `"attempts":2`)
}

func TestADamagedRunIsInTheInboxAndHidesNoOther(t *testing.T) {
	t.Parallel()
	w := newWatcher(t, 0)
	w.doubt("a")
	damaged := journal.Batch{Log: step.LogOf("b"), ID: "x", Records: [][]byte{{0}}, Summary: journal.Summary{Status: "paused"}}
	if err := w.store.Append(t.Context(), damaged); err != nil {
		t.Fatal(err)
	}
	wantParts(t, w.ask("inbox", ""), `"run_id":"b"`, `"kind":"unreadable"`, "damaged", `"run_id":"a"`)
}

func TestASlowInboxEndsItsPageEarly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWatcher(t, pagePatience*2/3)
		for _, id := range []string{"a", "b", "c"} {
			w.doubt(id)
		}
		if got := w.inbox(""); got != "cb|a|" {
			t.Errorf("got %s", got)
		}
	})
}

func TestAQueryCanNameAnyRunAndActionsHaveTheirSource(t *testing.T) {
	t.Parallel()
	w := newWatcher(t, 0)
	for _, id := range []string{"..", ".", "/", "a&b=%+ #"} {
		w.doubt(id)
		query := "?run_id=" + url.QueryEscape(id)
		wantParts(t, w.ask("run/resolve"+query, `{"step": "1", "done": "seen"}`), "200")
		wantParts(t, w.ask("run/cancel"+query, "{}", "http://example.com"), "200")
		wantParts(t, w.ask("run"+query, ""), `"source":"api 192.0.2.1"`, `"source":"inspector 192.0.2.1"`)
		wantParts(t, w.ask("run/events"+query, ""), "event: start", `"created"`, "event: end")
	}
	for _, path := range []string{
		"run", "run?run_id=", "run?run_id=a&run_id=b", "run?run_id=%zz", "run/events?run_id=.&follow=yes", "run/events?run_id=.&from=1",
		"inbox?limit=501", "inbox?status=open", "stats?since=yesterday", "stats?since=-1h", "stats?agent=%00", "stats?limit=1",
	} {
		wantParts(t, w.ask(path, ""), "400", "message")
	}
}

func TestAStreamRestsFromALongReadingButNotAtTheEnd(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWatcher(t, 100*time.Millisecond)
		var ended atomic.Int64
		go func() {
			w.flow("r", 210, belay.Read, func() error { time.Sleep(100 * time.Millisecond); return nil })
			ended.Store(time.Now().UnixNano())
		}()
		synctest.Wait()
		wantParts(t, w.ask("runs/r/events", ""), `"step":"210"`, "event: end")
		if reads, late := w.store.reads.Load(), time.Since(time.Unix(0, ended.Load())); reads < 5 || reads > 12 || late > slowestLook+w.store.delay {
			t.Errorf("21 seconds took %d readings, and the end came %v late", reads, late)
		}
	})
}

func TestAFollowedStreamOutlastsItsRunAndReadsNothingMeanwhile(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWatcher(t, 0)
		w.flow("r", 1, belay.Read, func() error { return belay.Stop(errors.New("no funds")) })
		events := make(chan string)
		go func() { events <- w.ask("runs/r/events?follow=true", "") }()
		time.Sleep(time.Minute)
		if reads := w.store.reads.Load(); reads != 1 {
			t.Errorf("a quiet minute took %d readings", reads)
		}
		w.ask("runs/r/cancel", "{}")
		time.Sleep(time.Second)
		w.api.Close()
		wantParts(t, <-events, "event: end", `"status":"failed"`, "keep-alive", `"status":"cancelled"`, "shutting down")
	})
}

func TestStatsAreKeptInProportionToTheirCost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWatcher(t, time.Second)
		w.doubt("a")
		wantParts(t, w.ask("stats?since=1h", ""), `"runs":1,`, `"name":"wire"`, `"failures":1`, `"history"`)
		w.doubt("b")
		wantParts(t, w.ask("stats?since=1h", ""), `"runs":1,`)
		wantParts(t, w.ask("stats?since=1h&agent=other", ""), `"runs":0,`)
		time.Sleep(restFactor * time.Second)
		wantParts(t, w.ask("stats?since=1h", ""), `"runs":2,`)
		wantParts(t, w.ask("server", ""), `{"agent":""}`)
	})
}

func TestHealthListsTheRoutesThatWereUsed(t *testing.T) {
	r := newRig(t, nil)
	wantParts(t, r.get("/../health"), `{"routes":[]}`)
	r.start("r")
	r.follow("r")("")
	wantParts(t, r.get("/../health"), "charge", `"open":false`)
	wantParts(t, r.get("/../server"), `{"agent":"billing"}`)
}

// BenchmarkEvents is what a stream pays for each reading of a run of 5,000 steps.
func BenchmarkEvents(b *testing.B) {
	w := newWatcher(b, 0)
	w.flow("r", 5000, belay.Read, func() error { return nil })
	for b.Loop() {
		w.ask("runs/r/events", "")
	}
}

func TestCancellingADamagedRunTakesItOutOfTheInboxAndTheQueue(t *testing.T) {
	t.Parallel()
	w := newWatcher(t, 0)
	damaged := journal.Batch{Log: step.LogOf("b"), ID: "x", Records: [][]byte{{0}}, Summary: journal.Summary{Status: "paused", Wake: time.Now()}}
	if err := w.store.Append(t.Context(), damaged); err != nil {
		t.Fatal(err)
	}
	wantParts(t, w.ask("runs/b/cancel", "{}"), "200", `"status":"cancelled"`, "damaged")
	wantParts(t, w.ask("runs/b/events", ""), "event: end")
	due, err := w.store.List(t.Context(), journal.Query{Kind: step.RunKind, DueBy: time.Now().Add(time.Hour)})
	if got := w.inbox("") + w.inbox("status=cancelled"); got != "||" || len(due) > 0 || err != nil {
		t.Errorf("the inbox has %s, and these are due: %v, %v", got, due, err)
	}
}
