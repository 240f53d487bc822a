package wire

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzValidAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{``, ` {"a":[1,-0.5e+3,true,null,"\u00e9\n"]} `, `{"a":01}`, `{"a":-}`, `{"a":1.}`, `[1,]`, `{"a":1,}`, `{} x`, `"\x"`, `"\u12"`,
		"\"\t\"", "\"\xff\"", "{}\x00", `NaN`, strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000), strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := valid(text); got != json.Valid([]byte(text)) {
			t.Errorf("valid(%.100q) is %v", text, got)
		}
	})
}

func TestARareFieldIsFoundHoweverItsNameIsWritten(t *testing.T) {
	for object, want := range map[string]string{`{"error":1}`: "1", `{"\u0065rror":1}`: "1", `{"text":"error"}`: "", `{}`: ""} {
		if got := Rare(gjson.Parse(object), "error").Raw; got != want {
			t.Errorf("%s: got %q, want %q", object, got, want)
		}
	}
}
