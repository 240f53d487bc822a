package schema

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestValidationIsExact(t *testing.T) {
	t.Parallel()
	s, err := Compile([]byte(`{"properties":{"n":{"maximum":9007199254740992},"mail":{"pattern":"^(?!\\.)\\S+$"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		`{"n":9007199254740992}`: true, `{"n":9007199254740993}`: false, `{"mail":"a@b"}`: true, `{"mail":".a@b"}`: false,
	} {
		value, _ := Parse(text)
		if err := s.Validate(value); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// Digests are stored, so a change of method would let a once_by write run again.
func TestTheDigestIsFixed(t *testing.T) {
	t.Parallel()
	const want = "e12e7451001cac6215bb80fea6bac5fa"
	for _, text := range []string{`{"a":[1.50,"x",null],"b":true}`, `{ "b": true, "a": [15e-1, "\u0078", null] }`} {
		if got := DigestText("tool", text); got != want {
			t.Errorf("%s has the digest %s", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.5e3,{"b":null}]}`, `{"a":1,"a":2}`, `[1,]`, `{"a"}`, `1 2`, `-0e-0999`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := Parse(text)
		if err != nil {
			return
		}
		var standard any
		if !json.Valid([]byte(text)) || Unmarshal([]byte(text), &standard) != nil || !reflect.DeepEqual(value, standard) {
			t.Fatalf("accepted as %#v", value)
		}
		again, _ := json.Marshal(value)
		if len(again) <= MaxBytes && DigestText("", string(again)) != DigestText("", text) {
			t.Fatalf("%s has another digest", again)
		}
	})
}
