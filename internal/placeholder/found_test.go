package placeholder

import "testing"

func TestAnUndoReadsTheOneThingThatASearchFound(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{
		`[{"id":"c1"}]`: `"c1"`,
		`{"object":"list","has_more":false,"data":[{"id":"c1"}]}`: `"c1"`,
		`{"total_count":1,"orders":[{"id":7}]}`:                   `7`,
		`{"id":"o1","items":[{"id":"line"}]}`:                     `"o1"`,
		`[{"id":"c1"},{"id":"c2"}]`:                               "",
		`{"reference":"A1","items":[{"id":"line"}]}`:              "",
		`{"id":"search-9","data":[{"id":"c1"}]}`:                  "",
	} {
		if got, _ := (Facts{Result: answer, Found: true}).Value("$result.id"); string(got) != want {
			t.Errorf("%s: got %s, want %s", answer, got, want)
		}
	}
	if got, err := (Facts{Result: `{"items":[{"id":"line"}]}`}).Value("$result.id"); err == nil {
		t.Errorf("a write's own result was read as a search, and gave %s", got)
	}
}
