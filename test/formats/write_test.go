package formats

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/redis"
	"github.com/belay/belay/store/sqlite"
)

var write = flag.String("write", "", "write this version's stores to a new `folder` of testdata")

// record is what the version that wrote a store showed of it.
type record struct {
	Timelines map[string]any `json:"timelines"`
	// Keys are those that the services were sent.
	Keys map[string]string `json:"keys"`
}

func TestWrite(t *testing.T) {
	if *write == "" {
		return
	}
	dir := filepath.Join("testdata", *write)
	must(t, os.Mkdir(dir, 0o755)) // It fails for a folder that exists.
	save := func(name string, data []byte) { must(t, os.WriteFile(filepath.Join(dir, name), data, 0o644)) }
	saveJSON := func(name string, value any) {
		data, err := json.Marshal(value)
		must(t, err)
		save(name, append(data, '\n'))
	}
	fillAndClose := func(name string, store journal.Store, err error) {
		must(t, err)
		saveJSON(name+".json", fill(t, store))
		must(t, store.Close())
	}

	file := filepath.Join(t.TempDir(), "belay.db")
	store, err := sqlite.Open(t.Context(), file)
	fillAndClose("sqlite", store, err)
	save("sqlite.db", read(t, file))

	url := urlOf(testkit.Postgres(t))
	store, err = postgres.Open(t.Context(), url)
	fillAndClose("postgres", store, err)
	dump, err := exec.Command("pg_dump", "--inserts", "--no-owner", "--no-comments", url).Output()
	must(t, err)
	save("postgres.sql", regexp.MustCompile(`(?m)^(\\|--).*\n+`).ReplaceAll(dump, nil))

	server := testkit.Redis(t)
	store, err = redis.Open(t.Context(), urlOf(server))
	fillAndClose("redis", store, err)
	keys, err := server.Do(t.Context(), "KEYS", "*")
	must(t, err)
	dumps := map[string][]byte{}
	for _, key := range keys.([]any) {
		value, err := server.Do(t.Context(), "DUMP", key)
		must(t, err)
		dumps[key.(string)] = []byte(value.(string))
	}
	saveJSON("redis.dump", dumps)

	memory := journal.NewMemory()
	then, exporter := fill(t, releasing{memory}), newWorld(t, memory)
	var exported bytes.Buffer
	_, err = exporter.Export(t.Context(), &exported)
	must(t, err)
	save("export.belay", exported.Bytes())
	then.Timelines = exporter.timelines() // Exporting records the crashes.
	saveJSON("export.json", then)
}

// urlOf is the address of a server's default store.
func urlOf(server *testkit.Server) string {
	url := server.URL()
	return url[:strings.LastIndexAny(url, "?&")]
}

// dead leaves its leases in the store, as a process does that is killed.
type dead struct{ journal.Store }

func (dead) Release(context.Context, journal.Lease) error { return nil }

// releasing marks a store whose leases would never end by themselves.
type releasing struct{ journal.Store }

// fill makes runs that end, pause and stop half-way.
func fill(t *testing.T, store journal.Store) record {
	w := newWorld(t, store)
	w.wantStatus(belay.StatusSucceeded)(w.run("pruned"))
	for pruned := 0; pruned == 0; { // The store's clock must have moved on.
		report, err := w.Prune(t.Context(), belay.PruneOptions{})
		must(t, err)
		pruned = len(report.Pruned)
	}

	agent := w.agent(plots["finished"]...)
	agent.Models = append([]model.Model{belaytest.Turns(belaytest.Failure(failure.Quota)).Named("spent")}, agent.Models...)
	agent.Tools[2] = belaytest.Inject(agent.Tools[2], belaytest.Unreachable)
	w.wantStatus(belay.StatusSucceeded)(w.Runtime.Run(t.Context(), agent, input("finished")))

	agent = w.agent(plots["unknown"]...)
	agent.Tools[0] = belaytest.Inject(agent.Tools[0], belaytest.LostReply)
	w.wantStatus(belay.StatusPaused)(w.Runtime.Run(t.Context(), agent, input("unknown")))
	w.wantStatus(belay.StatusPaused)(w.run("approval"))
	w.wantStatus(belay.StatusPaused)(w.run("cancelled"))
	must(t, w.Cancel(belay.WithSource(t.Context(), "operations"), "cancelled"))
	w.wantStatus(belay.StatusFailed)(w.Runtime.Run(t.Context(), w.agent(plots["failed"][0], belaytest.Failure(failure.Permanent)), input("failed")))
	// This run meets a once_by value with other arguments.
	mismatch := belaytest.Call("settle", order{Invoice: "1", Card: secret})
	if result := w.wantStatus(belay.StatusSucceeded)(w.Runtime.Run(t.Context(), w.agent(mismatch), input("mismatch"))); len(result.Warnings) != 1 {
		t.Fatalf("got the warnings %q, want one", result.Warnings)
	}
	w.chat(chatFirst, true)
	w.chat(chatSecond, false)
	w.wantStatus(belay.StatusFailed)(w.scoped(true))

	dying := func(n int) *world {
		crashing := belaytest.CrashBefore(store, n)
		if _, ok := store.(releasing); !ok {
			crashing = dead{crashing}
		}
		doomed := newWorld(t, crashing)
		doomed.keys = w.keys
		return doomed
	}
	// The appends are the start, then an answer, an intent and a result.
	for id, appends := range map[string]int{"half-done": 4, "in-flight": 3, "flow": 3} {
		if doomed := dying(appends + 1); id == "flow" {
			w.wantError(belaytest.ErrCrashed)(doomed.flow())
		} else {
			w.wantError(belaytest.ErrCrashed)(doomed.run(id))
		}
	}
	w.fillOrders(dying)
	return record{Timelines: w.timelines(), Keys: w.keys}
}
