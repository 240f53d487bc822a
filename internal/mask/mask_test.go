package mask

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEveryFormIsMasked(t *testing.T) {
	t.Parallel()
	var m Masker
	m.Add(`a/b c"é<+`)
	for _, form := range []string{
		`a/b c"é<+`, `a%2Fb+c%22%C3%A9%3C%2B`, `a%2fb%20c%22%c3%a9%3c%2b`, `a/b%20c%22%C3%A9%3C%2B`,
		`a/b c\"é<+`, `a/b c\"\u00e9<+`, `a/b c\"é\u003c+`, `a\/b c\"\u00e9<+`, `a/b c\\\"\\u00e9<+`,
	} {
		if got := m.Known("(" + form + ")"); got != "([masked])" {
			t.Errorf("%s became %s", form, got)
		}
	}
}

func TestTokenShapes(t *testing.T) {
	t.Parallel()
	var m Masker
	tail := strings.Repeat("aB3", 14)
	for _, token := range []string{"sk-" + tail, "sk-proj-x_y-" + tail, "sk_live_" + tail, "ghp_" + tail, "AKIA" + strings.Repeat("A1", 8),
		"Bearer " + tail, "eyJ" + tail + ".eyJ" + tail + "." + tail, "-----BEGIN RSA PRIVATE KEY-----\n" + tail + "\n-----END RSA PRIVATE KEY-----"} {
		if got := m.All(`"\n` + token + `"`); got != `"\n[masked]"` {
			t.Errorf("%s became %s", token, got)
		}
		if m.Known(token) != token {
			t.Errorf("%s was masked where only known secrets are", token)
		}
	}
	if got := m.All("task-17-sk-" + tail); got != "task-17-[masked]" {
		t.Errorf("a token after a word that ends as it begins became %s", got)
	}
	for _, text := range []string{"task-" + tail, "sk-learn-is-a-library-for-machine-learning", "Bearer of bad news", "9f86d081884c7d659a2feaa0c55ad015"} {
		if got := m.All(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func FuzzMask(f *testing.F) {
	f.Add("abcd", "cdef", "x abcdef [masked] abcd", 3)
	f.Add("aa", "a", "aaaaa", 1)
	f.Add("pass word", "é", "pass+word pass word é", 7)
	f.Fuzz(func(t *testing.T, first, second, text string, piece int) {
		if !utf8.ValidString(first) || !utf8.ValidString(second) || !utf8.ValidString(text) || piece < 1 {
			return
		}
		var m Masker
		m.Add(first, second)
		sealed := m.Seal(text, "salt")
		if restored, err := m.Unseal(sealed, "salt"); restored != text || err != nil {
			t.Fatalf("restored %q, %v", restored, err)
		}

		stream, streamed := Stream{Masker: &m}, ""
		for runes := []rune(text); len(runes) > 0; runes = runes[min(piece, len(runes)):] {
			streamed += stream.Next(string(runes[:min(piece, len(runes))]))
		}
		for _, out := range []string{sealed.Text, streamed + stream.Rest()} {
			for between := range strings.SplitSeq(out, Placeholder) {
				if first != "" && strings.Contains(between, first) || second != "" && strings.Contains(between, second) {
					t.Fatalf("a secret is left in %q", out)
				}
			}
		}
		if limit := 40 + piece%100; len(Cut(text, limit)) > limit || !utf8.ValidString(Cut(text, limit)) {
			t.Fatalf("cut to %q", Cut(text, limit))
		}
	})
}
