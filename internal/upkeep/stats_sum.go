package upkeep

import (
	"cmp"
	"slices"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/internal/upkeep/stats"
)

const (
	maxStatsRows    = 200
	maxStatsRoutes  = 20
	maxStatsBuckets = 64
	otherName       = "(other)"
)

// bucketWidths are round, and each is a multiple of the one before, so that buckets
// can be merged as the window grows. After the last they double.
var bucketWidths = []time.Duration{time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute,
	15 * time.Minute, 30 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour}

// statsSum is a [Stats] to which runs are being added.
type statsSum struct {
	belaytype.Stats
	// cutoff is the time before which nothing counts.
	cutoff        time.Time
	width         time.Duration
	tools, models map[string]*rowSum
	total         *rowSum
}

type rowSum struct {
	belaytype.StatsRow
	routes     map[string]*belaytype.StatsRoute
	buckets    map[time.Time]belaytype.StatsBucket
	recoveries []time.Duration
	cost       money.Sum
}

func newStatsSum(since, now time.Time) *statsSum {
	s := &statsSum{cutoff: since, width: bucketWidths[0], tools: map[string]*rowSum{}, models: map[string]*rowSum{}, total: newRowSum(),
		Stats: belaytype.Stats{Since: now.UTC(), Until: now.UTC(), Statuses: map[belaytype.Status]int{}, Unreadable: []string{}}}
	if since.Unix() > 0 {
		s.cover(since)
	}
	return s
}

func newRowSum() *rowSum {
	return &rowSum{StatsRow: belaytype.StatsRow{Classes: map[failure.Class]int{}, PreventedBy: map[string]int{}},
		routes: map[string]*belaytype.StatsRoute{}, buckets: map[time.Time]belaytype.StatsBucket{}}
}

// entry returns the value for a name, or the one that names beyond the limit share.
func entry[V any](values map[string]*V, name string, limit int, fresh func() *V) *V {
	if values[name] == nil && len(values) >= limit {
		name = otherName
	}
	if values[name] == nil {
		values[name] = fresh()
	}
	return values[name]
}

func (s *statsSum) counts(at time.Time) bool { return !at.IsZero() && !at.Before(s.cutoff) }

// cover widens the window to include a time, and the buckets to span the window.
func (s *statsSum) cover(at time.Time) {
	switch {
	case at.Before(s.Since):
		s.Since = at.UTC()
	case at.After(s.Until):
		s.Until = at.UTC()
	}
	for s.Until.Sub(s.Since.Truncate(s.width))/s.width >= maxStatsBuckets {
		if i, _ := slices.BinarySearch(bucketWidths, s.width+1); i < len(bucketWidths) {
			s.width = bucketWidths[i]
		} else {
			s.width *= 2
		}
		s.total.rebucket(s.width)
		for _, rows := range []map[string]*rowSum{s.tools, s.models} {
			for _, row := range rows {
				row.rebucket(s.width)
			}
		}
	}
}

func (s *statsSum) addRun(run *state.Run, reader *stats.Reader) {
	s.Runs++
	s.Statuses[belaytype.Status(run.Status)]++
	if s.counts(run.Created) {
		s.cover(run.Created)
	}
	for _, at := range reader.Crashes {
		if s.counts(at) {
			s.Crashes++
		}
	}
	for _, call := range reader.Calls(run) {
		if !s.counts(call.At) && !s.counts(call.Replayed) {
			continue
		}
		s.addCall(s.total, call)
		if call.Undid != "" && s.counts(call.At) {
			s.total.Undone++
			entry(s.tools, call.Undid, maxStatsRows, newRowSum).Undone++
		}
		if call.Tool != "" {
			s.addCall(entry(s.tools, call.Tool, maxStatsRows, newRowSum), call)
			continue
		}
		for _, id := range call.Routes() {
			s.addCall(entry(s.models, id, maxStatsRows, newRowSum), call.Share(id))
		}
		if call.Cause != "" && s.counts(call.At) {
			entry(s.tools, call.Cause, maxStatsRows, newRowSum).RecoveryTokens += call.Tokens()
		}
	}
	for _, expense := range reader.Expenses(run) {
		s.addExpense(expense)
	}
}

func (s *statsSum) addExpense(e stats.Expense) {
	if s.counts(e.At) {
		e.AddTo(&s.total.cost)
		e.AddTo(&entry(s.models, e.Route, maxStatsRows, newRowSum).cost)
		if e.Cause != "" {
			e.AddTo(&entry(s.tools, e.Cause, maxStatsRows, newRowSum).cost)
		}
	}
	if s.counts(e.Replayed) {
		e.AddSavingTo(&s.total.cost)
		e.AddSavingTo(&entry(s.models, e.Route, maxStatsRows, newRowSum).cost)
	}
}

func (s *statsSum) addCall(row *rowSum, call stats.Call) {
	for _, attempt := range call.Attempts {
		if s.counts(attempt.Ended) {
			s.cover(attempt.Ended)
			row.addAttempt(attempt, s.width)
		}
	}
	if s.counts(call.Replayed) {
		row.SavedTokens += call.Tokens()
		// A write that was confirmed is one repeat prevented, however the run went on.
		if call.Tool != "" && call.Prevented == "" {
			row.addRepeat(stats.Replayed)
		}
	}
	if s.counts(call.At) {
		row.addOutcome(call)
	}
}

func (r *rowSum) addAttempt(attempt stats.Attempt, width time.Duration) {
	failures := 0
	if attempt.Class != failure.OK {
		failures = 1
		r.Classes[attempt.Class]++
	}
	route := entry(r.routes, attempt.Route, maxStatsRoutes, func() *belaytype.StatsRoute { return new(belaytype.StatsRoute) })
	r.Attempts, r.Failures = r.Attempts+1, r.Failures+failures
	route.Attempts, route.Failures = route.Attempts+1, route.Failures+failures
	r.Usage = r.Usage.Plus(attempt.Usage)
	r.addBucket(belaytype.StatsBucket{Start: attempt.Ended, Attempts: 1, Failures: failures}, width)
}

func (r *rowSum) addBucket(b belaytype.StatsBucket, width time.Duration) {
	start := b.Start.UTC().Truncate(width)
	r.buckets[start] = belaytype.StatsBucket{Start: start, Attempts: r.buckets[start].Attempts + b.Attempts, Failures: r.buckets[start].Failures + b.Failures}
}

func (r *rowSum) rebucket(width time.Duration) {
	narrow := r.buckets
	r.buckets = map[time.Time]belaytype.StatsBucket{}
	for _, b := range narrow {
		r.addBucket(b, width)
	}
}

func (r *rowSum) addRepeat(how string) {
	r.RepeatsPrevented++
	r.PreventedBy[how]++
}

func (r *rowSum) addOutcome(call stats.Call) {
	r.Calls++
	r.Usage = r.Usage.Plus(call.Usage)
	if call.ForRecovery {
		r.RecoveryTokens += call.Tokens()
	}
	if call.Corrected {
		r.Corrections++
	}
	if call.Degraded {
		r.Degraded++
	}
	if call.Repaired {
		r.Repaired++
	}
	if call.Prevented != "" {
		r.addRepeat(call.Prevented)
	}
	switch {
	case call.Failed.IsZero():
	case !call.Recovered.IsZero():
		r.Recovered++
		r.recoveries = append(r.recoveries, max(0, call.Recovered.Sub(call.Failed)))
	case call.Recovering:
		r.Recovering++
	default:
		r.Unrecovered++
	}
}

func (s *statsSum) finish() *belaytype.Stats {
	clear(s.total.routes)
	done := s.Stats
	done.BucketMS, done.Total = s.width.Milliseconds(), s.finishRow("", s.total)
	done.Tools, done.Models = s.finishRows(s.tools), s.finishRows(s.models)
	return &done
}

func (s *statsSum) finishRows(sums map[string]*rowSum) []belaytype.StatsRow {
	rows := make([]belaytype.StatsRow, 0, len(sums))
	for name, sum := range sums {
		rows = append(rows, s.finishRow(name, sum))
	}
	slices.SortFunc(rows, func(a, b belaytype.StatsRow) int { return cmp.Or(b.Calls-a.Calls, cmp.Compare(a.Name, b.Name)) })
	return rows
}

func (s *statsSum) finishRow(name string, sum *rowSum) belaytype.StatsRow {
	row := sum.StatsRow
	row.Name, row.Routes, row.Cost = name, []belaytype.StatsRoute{}, sum.cost.Report()
	if ended := row.Recovered + row.Unrecovered; ended > 0 {
		row.RecoveryRate = new(float64(row.Recovered) / float64(ended))
	}
	if n := len(sum.recoveries); n > 0 {
		slices.Sort(sum.recoveries)
		nearestRank := func(percent int) int64 { return sum.recoveries[(n*percent+99)/100-1].Milliseconds() }
		row.RecoveryMedianMS, row.RecoveryP95MS = nearestRank(50), nearestRank(95)
	}
	for id, route := range sum.routes {
		row.Routes = append(row.Routes, belaytype.StatsRoute{Route: id, Attempts: route.Attempts, Failures: route.Failures})
	}
	slices.SortFunc(row.Routes, func(a, b belaytype.StatsRoute) int {
		return cmp.Or(b.Attempts-a.Attempts, cmp.Compare(a.Route, b.Route))
	})
	for start := s.Since.Truncate(s.width); !start.After(s.Until); start = start.Add(s.width) {
		row.History = append(row.History, belaytype.StatsBucket{Start: start, Attempts: sum.buckets[start].Attempts, Failures: sum.buckets[start].Failures})
	}
	return row
}
