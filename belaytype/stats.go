package belaytype

import (
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// StatsFilter selects what belay.Runtime.Stats counts. A field that is empty matches all.
type StatsFilter struct {
	Agent string
	// Since leaves out what happened before it, also in a run that went on after it.
	Since time.Time
	// Limit is the most runs to read, newest first. The default is 10,000.
	Limit int
	// Scope selects the runs of one scope.
	Scope string
}

// Stats is how tools and models have fared. docs/reference/metrics.md defines each figure.
type Stats struct {
	// Since and Until are the window. Without [StatsFilter.Since] it begins with the
	// oldest run that was read.
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// BucketMS is the length of each [StatsBucket], in milliseconds.
	BucketMS int64 `json:"bucket_ms"`

	// Runs counts those that were read, and Statuses where they stand now.
	Runs     int            `json:"runs"`
	Statuses map[Status]int `json:"statuses"`
	// Truncated is set if more than [StatsFilter.Limit] runs match.
	Truncated bool `json:"truncated"`
	// Unreadable holds the ids of the runs that were left out because they are
	// damaged, or were written by a newer version.
	Unreadable []string `json:"unreadable"`
	// Crashes counts the owners that were replaced, because they died or their lease lapsed.
	Crashes int `json:"crashes"`

	// Tools and Models have the most calls first. Tool names that a model made up
	// share the row "(unknown)", and names beyond 200 of either kind the row "(other)".
	Tools  []StatsRow `json:"tools"`
	Models []StatsRow `json:"models"`
	// Total counts everything once, though it may be in several rows. It has no
	// name and no routes.
	Total StatsRow `json:"total"`
}

// StatsRow holds the figures of a tool or a model.
type StatsRow struct {
	// Name is a tool's name or a model's id.
	Name string `json:"name"`
	// Calls counts steps. A request that went to two models is a call of each.
	Calls int `json:"calls"`
	// Attempts counts sendings that have ended, without checks. Failures counts those
	// that failed, and Classes the same by class.
	Attempts int                   `json:"attempts"`
	Failures int                   `json:"failures"`
	Classes  map[failure.Class]int `json:"classes"`
	// Corrections counts the calls that ended as the model's own mistake, whether or
	// not they were sent, and Degraded those that a stand-in answered.
	Corrections int `json:"corrections"`
	Degraded    int `json:"degraded"`
	// Repaired counts the requests that a model answered once a part that it had rejected was changed.
	Repaired int `json:"repaired"`
	// Undone counts the tool's calls that were taken back, by their undo or by hand. The undos
	// themselves are calls in a row of their own, such as "charge.undo".
	Undone int `json:"undone"`

	// Each call that had a failure is one of these. It is Recovered if it, or a later
	// call of its tool in the run, succeeded; and Recovering if the run is not over.
	Recovered   int `json:"recovered"`
	Unrecovered int `json:"unrecovered"`
	Recovering  int `json:"recovering"`
	// RecoveryRate is Recovered over Recovered plus Unrecovered, or nil if both are zero.
	RecoveryRate *float64 `json:"recovery_rate"`
	// These are of the time from a call's first failure to its recovery, in milliseconds.
	RecoveryMedianMS int64 `json:"recovery_median_ms"`
	RecoveryP95MS    int64 `json:"recovery_p95_ms"`

	// Usage is that of a model's answers and of its failed attempts.
	Usage model.Usage `json:"usage"`
	// Cost is nil unless a model with a price was asked. A tool's is that of the requests that its failures have caused.
	Cost *Cost `json:"cost,omitempty"`
	// RecoveryTokens are those of diagnoses, of verdicts and of turns that follow a
	// correction. They are in the row of the model that spent them, and in that of the
	// tool that failed.
	RecoveryTokens int `json:"recovery_tokens"`
	// SavedTokens are those of answers that were taken from the journal after a crash,
	// an interruption or a failed try, or by a program that came back to the gateway.
	SavedTokens int `json:"saved_tokens"`
	// RepeatsPrevented counts writes that were not made again, and PreventedBy the same by
	// how: "skipped" as equal to an earlier one, "confirmed" as done when in doubt, or
	// "replayed" from the journal.
	RepeatsPrevented int            `json:"repeats_prevented"`
	PreventedBy      map[string]int `json:"prevented_by"`

	// Routes have the most attempts first. Those beyond 20 share the id "(other)".
	Routes []StatsRoute `json:"routes"`
	// History covers the window, oldest first, in at most 64 buckets. They are the
	// same in every row.
	History []StatsBucket `json:"history"`
}

// StatsRoute counts the attempts that a tool or a model made on one route.
type StatsRoute struct {
	Route    string `json:"route"`
	Attempts int    `json:"attempts"`
	Failures int    `json:"failures"`
}

// StatsBucket counts the attempts that ended in one stretch of time.
type StatsBucket struct {
	Start    time.Time `json:"start"`
	Attempts int       `json:"attempts"`
	Failures int       `json:"failures"`
}
