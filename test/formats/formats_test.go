package formats

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/redis"
	"github.com/belay/belay/store/sqlite"
)

// openers put a version's fixture in place and open it.
var openers = map[string]func(t *testing.T, dir string) (journal.Store, error){
	"sqlite": func(t *testing.T, dir string) (journal.Store, error) {
		file := filepath.Join(t.TempDir(), "belay.db")
		must(t, os.WriteFile(file, read(t, dir, "sqlite.db"), 0o600))
		return sqlite.Open(t.Context(), file)
	},
	"postgres": func(t *testing.T, dir string) (journal.Store, error) {
		url := urlOf(testkit.Postgres(t))
		conn, err := pgx.Connect(t.Context(), url)
		must(t, err)
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), string(read(t, dir, "postgres.sql")))
		must(t, err)
		return postgres.Open(t.Context(), url)
	},
	"redis": func(t *testing.T, dir string) (journal.Store, error) {
		server := testkit.Redis(t)
		var dumps map[string][]byte
		must(t, json.Unmarshal(read(t, dir, "redis.dump"), &dumps))
		for key, value := range dumps {
			_, err := server.Do(t.Context(), "RESTORE", key, 0, value)
			must(t, err)
		}
		return redis.Open(t.Context(), urlOf(server))
	},
	"export": func(t *testing.T, dir string) (journal.Store, error) {
		store := journal.NewMemory()
		_, err := newWorld(t, store).Import(t.Context(), bytes.NewReader(read(t, dir, "export.belay")))
		return store, err
	},
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return data
}

func TestEveryFormatOpensWholeAndContinues(t *testing.T) {
	versions, err := os.ReadDir("testdata")
	must(t, err)
	if len(versions) != event.Format {
		t.Fatalf("there are fixtures of %d formats, and this version writes format %d; see the package's documentation", len(versions), event.Format)
	}
	for _, version := range versions {
		for name, open := range openers {
			t.Run(version.Name()+"/"+name, func(t *testing.T) {
				t.Parallel()
				dir := filepath.Join("testdata", version.Name())
				store, err := open(t, dir)
				must(t, err)
				defer store.Close()
				var then record
				must(t, json.Unmarshal(read(t, dir, name+".json"), &then))

				w := newWorld(t, store)
				if diff := cmp.Diff(then.Timelines, w.timelines(), laterFields); diff != "" {
					t.Fatalf("the runs (-then +now):\n%s", diff)
				}
				w.findAll()
				if w.continueAll(then); version.Name() != "v1" {
					w.continueOrders(then)
				}
			})
		}
	}
}

// laterFields lets a later version add to a timeline's JSON.
var laterFields = cmp.FilterPath(func(path cmp.Path) bool {
	entry, ok := path.Last().(cmp.MapIndex)
	if !ok {
		return false
	}
	then, _ := entry.Values()
	return !then.IsValid()
}, cmp.Ignore())

// timelines returns every run's, as JSON values.
func (w *world) timelines() (all map[string]any) {
	timelines := map[string]*belay.Timeline{}
	for run, err := range w.Runs(w.Context(), belay.RunFilter{}) {
		must(w.T, err)
		timelines[run.RunID], err = w.Show(w.Context(), run.RunID)
		must(w.T, err)
	}
	data, err := json.Marshal(timelines)
	must(w.T, err)
	must(w.T, json.Unmarshal(data, &all))
	return all
}

// findAll searches twice: first by reading the runs, and then by the entries which that has made.
func (w *world) findAll() {
	for range 2 {
		for text, want := range map[string]string{"FOR «half-done»": "half-done", `"invoice":"6"`: "in-flight", "zoë": "flow", "books": "finished", "gatew": "gateway", secret: ""} {
			var found []string
			for run, err := range w.Runs(w.Context(), belay.RunFilter{Search: text}) {
				must(w.T, err)
				found = append(found, run.RunID)
			}
			if strings.Join(found, " ") != want {
				w.Errorf("a search for %s found %q, want %q", text, found, want)
			}
		}
	}
}

func (w *world) continueAll(then record) {
	ctx, succeeds := w.Context(), w.wantStatus(belay.StatusSucceeded)
	succeeds(w.run("finished"))
	w.wantError(belay.ErrCancelled)(w.run("cancelled"))
	w.wantError(belay.ErrNotFound)(w.run("pruned"))

	if pending := w.wantStatus(belay.StatusPaused)(w.run("unknown")).Pending; pending[0].Key != then.Keys["charge 2"] {
		w.Errorf("the write in doubt is %+v, and was sent with the key %s", pending, then.Keys["charge 2"])
	}
	must(w.T, w.ResolveDone(ctx, "unknown", "1.0", "receipt"))
	must(w.T, w.Approve(ctx, "approval", "1.0"))
	for _, id := range []string{"unknown", "approval", "half-done", "in-flight", "failed"} {
		succeeds(w.run(id))
	}
	if output := succeeds(w.flow()).Output; output != "receipt for pay 10.5;receipt for pay 11;" {
		w.Errorf("the flow's output is %q", output)
	}
	if reply := w.chat(chatFirst, true); !strings.Contains(reply, "Done.") {
		w.Errorf("the program behind the gateway was not taken past its charge: %s", reply)
	}

	// A new run meets the session's state, and the claims of a finished run and a pruned one.
	agent := w.agent(call("settle", "1"), call("settle", "9"), call("settle", "10"))
	succeeds(w.Runtime.Run(ctx, agent, belay.Input{Prompt: "Settle."}))
	var count int
	if must(w.T, w.SessionState(ctx, "books", &count)); count != 1 {
		w.Errorf("the session's state is %d, want 1", count)
	}

	want := []string{"refund 3 " + secret, "charge 5", "transfer 6", "pay 11", "settle 10"}
	if then.Timelines["scoped"] != nil { // Format 1 had no scopes.
		succeeds(w.scoped(false))
		if want = append(want, "ship 13"); then.Keys["ship 13"] != w.keys["ship 13"] {
			w.Errorf("the scope's step was sent with the key %s, and now with %s", then.Keys["ship 13"], w.keys["ship 13"])
		}
	}
	if diff := cmp.Diff(want, w.ledger); diff != "" {
		w.Errorf("the calls that reached a service (-want +got):\n%s", diff)
	}
	if was, is := then.Keys["transfer 6"], w.keys["transfer 6"]; was != is {
		w.Errorf("the transfer in flight was sent with the key %s, and now with %s", was, is)
	}
}

func TestEveryFormatCanBeSealedAndForgotten(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join("testdata", version)
			store, err := openers["sqlite"](t, dir)
			must(t, err)
			defer store.Close()
			var then record
			must(t, json.Unmarshal(read(t, dir, "sqlite.json"), &then))
			w := newWorld(t, store, strings.Repeat("1a", 32))
			w.continueAll(then)

			for _, options := range []belay.ForgetOptions{{Session: "books"}, {RunID: "pruned"}} {
				_, err := w.Forget(t.Context(), options)
				must(t, err)
			}
			w.wantError(belay.ErrNotFound)(w.run("finished"))
			w.wantError(belay.ErrNotFound)(w.run("pruned"))
			w.ledger = nil
			w.wantStatus(belay.StatusSucceeded)(w.Runtime.Run(t.Context(), w.agent(call("settle", "1"), call("settle", "9")), belay.Input{Prompt: "Settle."}))
			if w.ledger != nil {
				t.Errorf("these writes were made again: %q", w.ledger)
			}
			runs := w.timelines()
			delete(runs, "tenant") // It has settled the same invoice in a scope of its own.
			left, _ := json.Marshal(runs)
			for _, text := range []string{"«finished»", "receipt for settle 1\"", "receipt for settle 9"} {
				if bytes.Contains(left, []byte(text)) {
					t.Errorf("a run still holds %s", text)
				}
			}
		})
	}
}
