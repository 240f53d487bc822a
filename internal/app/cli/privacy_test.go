//go:build unix

package cli

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/internal/testkit"
)

// rawStores start a store, and return its address and a function that reads all it has without Belay.
var rawStores = map[string]func(*folder) (string, func() string){
	"sqlite": func(f *folder) (string, func() string) {
		return "store.db", func() (all string) {
			files, _ := filepath.Glob(filepath.Join(f.dir, "store.db*"))
			for _, file := range files {
				data, _ := os.ReadFile(file) // One of them may be a folder.
				all += string(data)
			}
			return all
		}
	},
	"postgres": func(f *folder) (string, func() string) {
		url := testkit.Postgres(f.T, "bytea_output=escape").URL()
		database, schema, _ := strings.Cut(url, "&schema=")
		return url, func() (all string) {
			conn := must(pgx.Connect(f.Context(), database))(f)
			defer conn.Close(f.Context())
			texts := func(query string, args ...any) []string {
				rows, _ := conn.Query(f.Context(), query, args...)
				return must(pgx.CollectRows(rows, pgx.RowTo[string]))(f)
			}
			for _, table := range texts("SELECT tablename FROM pg_tables WHERE schemaname = $1", schema) {
				all += fmt.Sprint(texts("SELECT t::text FROM " + pgx.Identifier{schema, table}.Sanitize() + " t"))
			}
			return all
		}
	},
	"redis": func(f *folder) (string, func() string) {
		server := testkit.Redis(f.T, "rdbcompression no")
		return server.URL(), func() (all string) {
			for _, key := range must(server.Do(f.Context(), "KEYS", "*"))(f).([]any) {
				all += fmt.Sprint(key, must(server.Do(f.Context(), "DUMP", key))(f))
			}
			return all
		}
	},
}

func must[T any](value T, err error) func(*folder) T {
	return func(f *folder) T {
		if f.Helper(); err != nil {
			f.Fatal(err)
		}
		return value
	}
}

// exported returns an export with its records decoded.
func (f *folder) exported() (all string) {
	for line := range strings.Lines(f.belay(0, "export").out.String()) {
		record, _ := base64.StdEncoding.DecodeString(line)
		all += line + string(record)
	}
	return all
}

// adasShop is a store in which runs of every kind have met the name Lovelace. Their ids begin with "ada-".
type adasShop struct {
	*folder
	server served
	model  *scriptedModel
	pay    *service
	raw    func() string
}

func newAdasShop(t *testing.T, open func(*folder) (string, func() string), env ...string) *adasShop {
	named := reply{text: "Noted, Lovelace."}
	s := &adasShop{pay: newService(t), model: newModel(t,
		reply{text: "Hello."},
		reply{tool: "charge", arguments: `{"invoice":"17","note":"Lovelace"}`}, reply{tool: "audit", arguments: `{"prompt":"Lovelace"}`}, named, named,
		named, named,
		reply{tool: "look", arguments: `{"id":"bad"}`}, reply{tool: "look", arguments: `{"id":"GOOD"}`}, reply{status: http.StatusUnauthorized},
		named,
		done)}
	look := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("id") == "bad" {
			http.Error(w, "Lovelace wants the id in capitals", http.StatusUnprocessableEntity)
		}
	})
	down := listen(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	s.folder = newFolder(t)
	address, raw := open(s.folder)
	s.raw, s.env = raw, env
	s.write("belay.yaml", fmt.Sprintf(`store: %q
models: [{provider: openai, model: scripted, base_url: %q}]
lessons: true
notify: {url: %q, format: slack}
agents: {auditor: {description: Audits.}}
tools:
  charge: {routes: [{http: {url: %q}}], once_by: [invoice]}
  look: {routes: [{http: {url: %q, method: GET}}], effect: read}
  audit: {routes: [{agent: auditor}]}
`, address, s.model.url, down, s.pay.url, look))

	s.server = s.serve()
	s.chats("before", "Hello.")
	s.chats("ada-1", "Charge Lovelace.")
	s.chats("ada-2", "Thanks.")
	s.chats("ada-3", "Goodbye.")
	s.belay(1, "run", "--run-id", "ada-failed", "--scope", "ada-ltd", "--metadata", "name=Lovelace", "Look Lovelace up.")
	wantInOrder(t, fetch(t, s.server.url+"/runs/ada-gateway/v1/chat/completions", strings.Replace(askCharge, " it", " Lovelace", 1)), "200", "Lovelace")
	wantInOrder(t, s.belay(0, "lessons").out, "Lovelace")
	return s
}

// chats has the server, which keeps a session's history in memory, make a run of the session.
func (s *adasShop) chats(id, prompt string) {
	s.Helper()
	wantInOrder(s.T, fetch(s.T, s.server.url+"/api/runs", fmt.Sprintf(`{"run_id": %q, "session": "chat", "prompt": %q}`, id, prompt)), "20")
	wantInOrder(s.T, fetch(s.T, s.server.url+"/api/runs/"+id+"/events", ""), "event: end", `"succeeded"`)
}

func (s *adasShop) stopServer() {
	_ = s.server.Process.Signal(syscall.SIGTERM)
	_ = s.server.Wait()
}

func wantNone(t *testing.T, where, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%s holds %q: %q", where, part, text[max(0, at-100):min(len(text), at+100)])
		}
	}
}

func TestASealedStoreHoldsNoPlaintext(t *testing.T) {
	for name, open := range rawStores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const key = "AQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyA="
			notepad := newFolder(t)
			notepad.write("key", "\uFEFF"+key+"\r\n")
			s := newAdasShop(t, open, "BELAY_SEAL_KEY_FILE="+filepath.Join(notepad.dir, "key"))
			wantInOrder(t, s.belay(0, "show", "ada-1").out, "Lovelace", "rcpt-1")
			s.stopServer()
			before := s.raw()
			wantInOrder(t, before, "ada-1")
			wantNone(t, "the store", before, "Lovelace", "lovelace", "rcpt-1", "ada-ltd", key)
			wantNone(t, "the export", s.exported(), "Lovelace", "rcpt-1", "ada-", key)

			requests := s.model.lastRequest()
			for want, env := range map[string][]string{"no key is configured": nil, "not among those configured": {"BELAY_SEAL_KEY=" + strings.Repeat("1a", 32)}} {
				s.env = env
				for _, command := range [][]string{{"run", "Hello."}, {"exec", "--run-id", "new", "true"}, {"serve", "--listen", "127.0.0.1:0"}, {"runs"}, {"forget", "ada-1"}} {
					wantInOrder(t, s.belay(2, command...).err, want)
				}
			}
			wantExactly(t, s.model.lastRequest(), requests)

			s.env = []string{"BELAY_SEAL_KEY=" + strings.Repeat("1a", 32) + "," + key}
			wantNone(t, "a program's environment", s.belay(0, "exec", "--run-id", "env", "env").out.String(), key)
			wantInOrder(t, s.belay(0, "show", "ada-1").out, "Lovelace")
		})
	}
}

func TestForgettingLeavesNoPlaintext(t *testing.T) {
	for name, open := range rawStores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newAdasShop(t, open)
			wantInOrder(t, s.raw(), "Lovelace")
			wantExactly(t, s.belay(0, "forget", "ada-1", "--dry-run").out, "ada-1\nada-2\nada-3\n")
			wantInOrder(t, s.belay(0, "forget", "ada-1").err, "Forgot 3 runs", "1 session", "1 reservation")
			wantInOrder(t, s.belay(0, "forget", "--scope", "ada-ltd").err, "Forgot 1 run", "1 lesson", "1 alert")
			wantInOrder(t, fetch(t, s.server.url+"/api/forget", `{"run_id": "ada-gateway"}`), "200", "ada-gateway")
			wantNone(t, "the store", s.raw(), "Lovelace", "lovelace", "rcpt-1", "ada-")
			wantNone(t, "the export", s.exported(), "Lovelace", "rcpt-1", "ada-")

			// Other processes make the session as long as the server has last seen it.
			for range 3 {
				s.belay(0, "run", "--session", "chat", "More.")
			}
			s.chats("after", "Who am I?")
			wantInOrder(t, s.model.lastRequest(), "Hello.", "More.", "Who am I?")
			wantAbsent(t, s.model.lastRequest(), "Lovelace")
			wantInOrder(t, fetch(t, s.server.url+"/runs/ada-gateway/v1/chat/completions", askCharge), "400", "has been forgotten")
			wantInOrder(t, s.belay(2, "exec", "--run-id", "ada-1", "true").err, "has been forgotten")
			s.stopServer()
			wantNone(t, "the store, at last,", s.raw(), "Lovelace")
			s.pay.wantCharges(t, 1)
		})
	}
}
