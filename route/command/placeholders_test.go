//go:build unix

package command_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/route"
	"github.com/belay/belay/route/command"
)

func TestFactsAreTextExceptInAnUndoOrWhenAskedFor(t *testing.T) {
	t.Parallel()
	plain := []string{"sh", "-c", `echo "$1 $NOTE"`, "sh", "{$run}"}
	asCode := []string{"sh", "-c", "echo '{$run}'"}
	for _, test := range []struct {
		command   []string
		all, undo bool
		want      string
	}{
		{plain, false, false, "{$run} {$$run} k"}, {plain, true, false, "r {$run} k"}, {plain, false, true, "r {$run} k"},
		{asCode, false, false, "{$run}"}, {asCode, false, true, "as code"},
	} {
		r, err := command.New(command.Config{Command: test.command, Env: map[string]string{"NOTE": "{$$run} {$key}"}, AllPlaceholders: test.all})
		if err != nil {
			t.Fatal(err)
		}
		got, err := r.Call(t.Context(), route.Call{Key: "k", Run: route.RunInfo{ID: "r"}, IsUndo: test.undo})
		if strings.TrimSpace(got.Text) != test.want && (err == nil || !strings.Contains(err.Error(), test.want)) {
			t.Errorf("%+v: got %q, %v", test, got.Text, err)
		}
	}
}
