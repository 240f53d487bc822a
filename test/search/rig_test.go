package search

import (
	"context"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/redis"
	"github.com/belay/belay/store/sqlite"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type args = map[string]any

var (
	durableStores = []string{"sqlite", "postgres", "redis"}
	sealKeys      = []string{strings.Repeat("1a", 32)}
)

// rig is a runtime on a new store.
type rig struct {
	testing.TB
	*belay.Runtime
	store journal.Store
	// address is the store's URL or file.
	address string
	config  belay.Config
}

func newRig(t testing.TB, kind string, config belay.Config) *rig {
	r := &rig{TB: t}
	var err error
	switch kind {
	case "memory":
		r.store = journal.NewMemory()
	case "third-party":
		r.store = withoutSearch{journal.NewMemory()}
	case "sqlite":
		r.address = filepath.Join(t.TempDir(), "belay.db")
		r.store, err = sqlite.Open(t.Context(), r.address)
	case "postgres":
		r.address = testkit.SharedPostgres(t).URL()
		r.store, err = postgres.Open(t.Context(), r.address)
	case "redis":
		r.address = testkit.SharedRedis(t).URL()
		r.store, err = redis.Open(t.Context(), r.address)
	}
	r.ok(err)
	t.Cleanup(func() { r.store.Close() })
	return r.through(r.store, config)
}

// through returns the rig of another process, which sees the store through a wrapper.
func (r *rig) through(store journal.Store, config belay.Config) *rig {
	other := *r
	var err error
	config.Store, other.config = store, config
	other.Runtime, err = belay.New(config)
	r.ok(err)
	return &other
}

// withoutSearch hides a store's optional methods.
type withoutSearch struct{ journal.Store }

// counted counts the readings of runs, the commits and the calls of Index.
type counted struct {
	journal.Store
	journal.Searcher
	reads, appends, indexings atomic.Int64
}

func countedOf(store journal.Store) *counted {
	return &counted{Store: store, Searcher: store.(journal.Searcher)}
}

func (c *counted) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	if log.Kind == "run" {
		c.reads.Add(1)
	}
	return c.Store.Read(ctx, log, from)
}

func (c *counted) Append(ctx context.Context, batch journal.Batch) error {
	c.appends.Add(1)
	return c.Store.Append(ctx, batch)
}

func (c *counted) Index(ctx context.Context, logs []journal.Indexed) error {
	c.indexings.Add(1)
	return c.Searcher.Index(ctx, logs)
}

func onEach(t *testing.T, kinds []string, config belay.Config, test func(*rig)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, kind, config))
		})
	}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func receipt(context.Context, args) (string, error) { return "receipt-1", nil }

// run makes a run in which the model asks for these calls. A refund needs approval.
func (r *rig) run(in belay.Input, want belay.Status, calls ...belaytest.Reply) {
	r.Helper()
	refund := belay.NewTool("refund", "Refund.", belay.Write, receipt)
	refund.NeedsApproval = belay.Always
	agent := &belay.Agent{Name: "billing", Models: []model.Model{belaytest.Turns(append(calls, belaytest.Say("All settled."))...)},
		Tools: []*belay.Tool{refund, belay.NewTool("charge", "Charge.", belay.Write, receipt), belay.NewTool("look", "Look.", belay.Read, receipt)}}
	if result, err := r.Run(r.Context(), agent, in); result == nil || result.Status != want {
		r.Fatalf("got %+v and the error %v, want a run that is %s", result, err, want)
	}
}

// flow makes a run that writes each input, and calls meanwhile before it ends.
func (r *rig) flow(runID string, inputs []args, meanwhile func()) {
	r.Helper()
	agent := &belay.Agent{Name: "payouts", Limits: belay.Limits{Turns: len(inputs)}}
	_, err := r.RunFlow(r.Context(), agent, belay.Input{RunID: runID}, func(ctx context.Context, flow *belay.Flow) (string, error) {
		for _, in := range inputs {
			if _, err := belay.Do(ctx, flow, belay.Task{Name: "wire", Effect: belay.Write}, in, receipt); err != nil {
				return "", err
			}
		}
		meanwhile()
		return "", nil
	})
	r.ok(err)
}

func (r *rig) rows(filter belay.RunFilter) (rows []belay.RunSummary) {
	r.Helper()
	for row, err := range r.Runs(r.Context(), filter) {
		r.ok(err)
		rows = append(rows, row)
	}
	return rows
}

func (r *rig) lists(filter belay.RunFilter, want ...string) {
	r.Helper()
	var got []string
	for _, row := range r.rows(filter) {
		got = append(got, row.RunID)
	}
	if !slices.Equal(got, want) {
		r.Errorf("%+v: got %q, want %q", filter, got, want)
	}
}

func (r *rig) finds(text string, want ...string) {
	r.Helper()
	r.lists(belay.RunFilter{Search: text}, want...)
}
