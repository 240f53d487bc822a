package engine

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
)

// failedUndo returns the rule that Belay adds for the reply to an undo, given the result of the call that is
// taken back. It finds the record of an undo that has failed, which the built-in rules take for a success.
// A model would read such a record, but nobody reads the reply to an undo. The class leaves the outcome unknown.
func failedUndo(undone string) failure.Rule {
	return failure.Rule{Name: "failed-undo", Class: failure.Transient, When: func(r failure.Response) bool {
		// A service may answer with the thing that it took back, which may have read so all along.
		if r.Status/100 != 2 || !readsAsFailed(string(r.Body)) || readsAsFailed(undone) {
			return false
		}
		// The built-in rules know better, but they read only a success that came by HTTP, with headers.
		return len(r.Header) == 0 || failure.Classify(r) == nil
	}}
}

func readsAsFailed(text string) bool {
	if !gjson.Valid(text) {
		return false
	}
	isFalse := func(flag gjson.Result) bool { return flag.Type == gjson.False }
	isFailed := func(state gjson.Result) bool {
		return slices.Contains([]string{"failed", "failure", "error"}, strings.ToLower(state.Str))
	}
	return slices.ContainsFunc(gjson.Get(text, "[success,ok,data.success]").Array(), isFalse) ||
		slices.ContainsFunc(gjson.Get(text, "[status,state,data.status]").Array(), isFailed)
}
