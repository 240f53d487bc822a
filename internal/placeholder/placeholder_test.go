package placeholder_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/placeholder"
)

// FuzzParse checks that parsing loses nothing but the marks of an escape.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"{a}/{$key}", "{{a}}", `{"a":{b}}`, "{{.ID}} {} {", "{$result.a[0]} {{$run}} {$$run}"} {
		f.Add(seed)
	}
	unbraced := strings.NewReplacer("{", "", "}", "", "$", "").Replace
	f.Fuzz(func(t *testing.T, text string) {
		var rebuilt strings.Builder
		for _, part := range placeholder.All.Parse(text) {
			rebuilt.WriteString(part.Text)
			if part.Name != "" {
				rebuilt.WriteString("{" + part.Name + "}")
			}
		}
		if got := rebuilt.String(); unbraced(got) != unbraced(text) || got != text && !strings.Contains(text, "{{") && !strings.Contains(text, "{$$") {
			t.Errorf("%q became %q", text, got)
		}
	})
}

func TestIsCredential(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]bool{
		"Authorization": true, "X-Api-Key": true, "apikey": true, "DB_PASSWORD": true, "sig": true,
		"author": false, "keyword": false, "Content-Type": false,
	} {
		if placeholder.IsCredential(name) != want {
			t.Errorf("IsCredential(%q) = %v", name, !want)
		}
	}
}
