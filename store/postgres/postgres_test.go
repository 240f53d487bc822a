package postgres

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/journal"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestManyProcessesCreateOneStore(t *testing.T) {
	t.Parallel()
	db := testkit.SharedPostgres(t)
	for _, url := range []string{db.URL(), db.URL() + "&default_transaction_isolation=serializable", testkit.PgBouncer(t, db).URL()} {
		var processes errgroup.Group
		for i := range 16 {
			processes.Go(func() error {
				store, err := Open(t.Context(), url)
				if err != nil {
					return err
				}
				return errors.Join(store.Append(t.Context(), batchFor(strconv.Itoa(i), 0)), store.Close())
			})
		}
		check(t, processes.Wait())
		if heads, err := open(t, url).List(t.Context(), journal.Query{Kind: "run"}); err != nil || len(heads) != 16 {
			t.Errorf("got %d logs, %v", len(heads), err)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	url := testkit.SharedPostgres(t).URL()
	running := open(t, url)
	check(t, query(t.Context(), url, `UPDATE {schema}.format SET version = version + 1`))
	_, err := Open(t.Context(), url)
	for _, err := range []error{err, running.Append(t.Context(), batchFor("a", 0))} {
		if wantError(t, err, "upgrade Belay"); !errors.Is(err, journal.ErrNewerFormat) {
			t.Errorf("%v is not ErrNewerFormat", err)
		}
	}
}

func TestAnUnfitDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	db := testkit.SharedPostgres(t)
	for _, table := range []string{"logs", "format"} {
		url := db.URL()
		check(t, query(t.Context(), url, `CREATE SCHEMA {schema}; CREATE TABLE {schema}.`+table+` (theirs text)`))
		_, err := Open(t.Context(), url)
		wantError(t, err, "?schema=")
	}
	_, err := Open(t.Context(), db.URL()+"&default_transaction_read_only=on")
	wantError(t, err, "primary")
}

func TestOwningTheSchemaIsEnough(t *testing.T) {
	t.Parallel()
	admin := testkit.SharedPostgres(t).URL()
	_, role, _ := strings.Cut(admin, "schema=")
	url := strings.Replace(admin, "belay:", role+":", 1)
	check(t, query(t.Context(), admin, `CREATE ROLE {schema} LOGIN PASSWORD '`+testkit.Password+`'`))
	_, err := Open(t.Context(), url)
	wantError(t, err, "owner of the schema")

	check(t, query(t.Context(), admin, `CREATE SCHEMA {schema} AUTHORIZATION {schema}`))
	store := open(t, url)
	check(t, store.Append(t.Context(), batchFor("a", 0)))
	if warnings := journal.Warnings(t.Context(), store); len(warnings) > 0 {
		t.Errorf("a sound server has the warnings %q", warnings)
	}
}

func TestWarnsWithoutSynchronousCommit(t *testing.T) {
	t.Parallel()
	warnings := journal.Warnings(t.Context(), open(t, testkit.SharedPostgres(t).URL()+"&synchronous_commit=off"))
	if len(warnings) != 1 || !strings.Contains(warnings[0], "synchronous_commit off") {
		t.Errorf("got %q", warnings)
	}
}

// The groups go straight to the server, since the store would repeat one that
// deadlocked and so hide it.
func TestGroupsOverTheSameLogsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	url := testkit.SharedPostgres(t).URL()
	open(t, url)
	address, err := storekit.ParseAddress(url, "postgres")
	check(t, err)
	var processes errgroup.Group
	for seed := range uint64(4) {
		s, err := newServer(url, address)
		check(t, err)
		t.Cleanup(s.Close)
		processes.Go(func() (err error) {
			random := rand.New(rand.NewPCG(seed, 0))
			for round := 0; round < 25 && err == nil; round++ {
				var group []*storekit.Write
				ops := [][]storekit.Op{{storekit.Append}, {storekit.Renew}, {storekit.Acquire, storekit.Release, storekit.Delete}}[random.IntN(3)]
				for _, name := range random.Perm(40) {
					op := ops[random.IntN(len(ops))]
					group = append(group, &storekit.Write{Op: op, Log: journal.Log{Kind: strconv.Itoa(round), Name: strconv.Itoa(name)},
						Batch: storekit.Batch{ID: strconv.Itoa(random.Int()), Stop: 1, Packed: []byte{0}}})
				}
				err = s.Apply(t.Context(), group)
			}
			return err
		})
	}
	check(t, processes.Wait())
}

func TestAFrozenClientLosesItsLocks(t *testing.T) {
	t.Parallel()
	db := testkit.SharedPostgres(t)
	url, proxy := db.URL(), testkit.NewProxy(t, db)
	frozen, other := open(t, proxy.Via(url)), open(t, url)
	check(t, other.Append(t.Context(), batchFor("contested", 0)))
	proxy.Spoil(testkit.Stall, "contested")
	stuck := make(chan error, 1)
	go func() { stuck <- frozen.Append(t.Context(), batchFor("contested", 1)) }()
	for locked := false; !locked; {
		check(t, query(t.Context(), url, `SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE query LIKE '%{schema}".append_one(%' AND backend_xid IS NOT NULL AND wait_event = 'ClientRead')`, &locked))
	}

	_, err := other.Acquire(t.Context(), batchFor("contested", 0).Log)
	check(t, err)
	check(t, <-stuck)
}

func TestNothingIsLeftOfALogThatNeverWas(t *testing.T) {
	t.Parallel()
	url := testkit.SharedPostgres(t).URL()
	store := open(t, url)
	lease, err := store.Acquire(t.Context(), batchFor("a", 0).Log)
	check(t, errors.Join(err, store.Append(t.Context(), batchFor("a", 0)), store.Delete(t.Context(), lease), store.Release(t.Context(), lease)))
	_, err = store.Renew(t.Context(), lease)
	wantError(t, err, journal.ErrFenced.Error())
	wantError(t, store.Append(t.Context(), batchFor("b", 1)), journal.ErrConflict.Error())

	var rows int
	check(t, query(t.Context(), url, `SELECT (SELECT count(*) FROM {schema}.logs) + (SELECT count(*) FROM {schema}.batches)`, &rows))
	if rows != 0 {
		t.Errorf("%d rows are left", rows)
	}
}

func TestAMissingRecordStopsTheReading(t *testing.T) {
	t.Parallel()
	url := testkit.SharedPostgres(t).URL()
	store := open(t, url)
	for length := range 3 {
		check(t, store.Append(t.Context(), batchFor("a", length)))
	}
	check(t, query(t.Context(), url, `DELETE FROM {schema}.batches WHERE start = 1`))
	var errs []error
	for _, err := range store.Read(t.Context(), batchFor("a", 0).Log, 0) {
		errs = append(errs, err)
	}
	if wantError(t, errors.Join(errs...), `record 1 of run "a" is missing`); len(errs) != 2 {
		t.Errorf("got %v, want one record and then the error", errs)
	}
}
