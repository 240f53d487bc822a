//go:build unix

package search

import (
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/testkit"
)

// contents returns, in lower case, the bytes of a SQLite store's files, or the entries in a server.
func (r *rig) contents() string {
	ctx := r.Context()
	address, err := url.Parse(r.address)
	r.ok(err)
	var all any
	switch address.Scheme {
	case "postgres":
		table := address.Query().Get("schema") + ".entries"
		address.RawQuery = "sslmode=disable"
		conn, err := pgx.Connect(ctx, address.String())
		r.ok(err)
		defer conn.Close(ctx)
		r.ok(conn.QueryRow(ctx, `SELECT string_agg(brief || text, ' ') FROM `+table).Scan(&all))
	case "redis":
		all, err = testkit.SharedRedis(r).Do(ctx, "EVAL", `local all = {}
			for i, key in ipairs(redis.call('KEYS', ARGV[1])) do all[i] = redis.call('HGETALL', key) end
			return all`, 0, "*"+address.Query().Get("prefix")+"*search")
	default: // Another process reads the files, since closing one here would drop SQLite's locks on it.
		all, err = exec.CommandContext(ctx, "cat", r.address, r.address+"-wal", r.address+"-shm").Output()
	}
	r.ok(err)
	return strings.ToLower(fmt.Sprintf("%s", all))
}

func (r *rig) holds(want bool, texts ...string) {
	r.Helper()
	contents := r.contents()
	for _, text := range texts {
		if strings.Contains(contents, text) != want {
			r.Errorf("that the store holds %q is %v", text, !want)
		}
	}
}

// withCustomer makes runs whose prompts, writes and metadata name a customer. Some fill several of SQLite's pages.
func (r *rig) withCustomer(name string, want belay.Status, tool string) {
	for i := range 6 {
		r.run(belay.Input{RunID: fmt.Sprint(name[:1], i), Scope: name[:1], Prompt: strings.Repeat("Bill "+name+". ", 1+i*i*40), Metadata: map[string]string{"for": name}},
			want, belaytest.Call(tool, args{"payee": name}))
	}
}

func TestForgottenAndPrunedTextIsGone(t *testing.T) {
	onEach(t, durableStores, belay.Config{}, func(r *rig) {
		r.withCustomer("Lovelace", belay.StatusSucceeded, "charge")
		r.withCustomer("Hopper", belay.StatusPaused, "refund")
		r.withCustomer("Turing", belay.StatusSucceeded, "charge")
		r.holds(true, "lovelace", "hopper", "turing")

		_, err := r.Forget(r.Context(), belay.ForgetOptions{Scope: "L"})
		r.ok(err)
		r.holds(false, "lovelace")
		r.finds("lovelace")

		_, err = r.Prune(r.Context(), belay.PruneOptions{})
		r.ok(err)
		r.holds(false, "turing")
		r.holds(true, "hopper")
		r.finds("bill", "H5", "H4", "H3", "H2", "H1", "H0")
	})
}

func TestWhatSearchKeepsOfASealedStoreIsSealed(t *testing.T) {
	onEach(t, durableStores, belay.Config{}, func(r *rig) {
		r.run(belay.Input{RunID: "older", Prompt: "Bill Hopper."}, belay.StatusPaused, belaytest.Call("refund", args{}))
		r = r.through(r.store, belay.Config{SealKeys: sealKeys})
		r.ok(r.ApproveWith(r.Context(), "older", "1.0", []byte(`{"payee": "Lovelace"}`)))
		r.withCustomer("Lovelace", belay.StatusSucceeded, "charge")
		r.holds(true, "hopper")
		r.finds("lovelace", "L5", "L4", "L3", "L2", "L1", "L0", "older")
		r.finds("hopper", "older")
		r.holds(false, "lovelace")
	})
}
