package mask

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
)

var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

// formsOf returns a secret as services echo it: plain, in URLs, and in JSON as
// the common encoders write it, also when that JSON is inside a JSON string.
func formsOf(secret string) []string {
	query := url.QueryEscape(secret)
	forms := []string{secret}
	if query == secret { // It has only letters, digits and "-_.~", as most keys do, and nobody escapes those.
		return forms
	}
	for _, form := range []string{query, strings.ReplaceAll(query, "+", "%20"), url.PathEscape(secret),
		strings.NewReplacer("+", "%20", "%2F", "/").Replace(query)} {
		forms = append(forms, form, percentEscape.ReplaceAllStringFunc(form, strings.ToLower))
	}
	for _, style := range []jsonStyle{{}, {ascii: true}, {also: "<>&"}, {also: "<>&='"},
		{slash: true}, {slash: true, ascii: true}, {also: "<>&'+`", ascii: true, upper: true}} {
		once := style.escape(secret)
		forms = append(forms, once, jsonStyle{}.escape(once))
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// jsonStyle is what an encoder escapes beyond what JSON requires.
type jsonStyle struct {
	also                string
	ascii, slash, upper bool
}

func (s jsonStyle) escape(text string) string {
	const short, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	unit := `\u%04x`
	if s.upper {
		unit = `\u%04X`
	}
	var out strings.Builder
	for _, r := range text {
		switch i := strings.IndexRune(short, r); {
		case i >= 0:
			out.WriteString(`\` + letters[i:i+1])
		case r == '/' && s.slash:
			out.WriteString(`\/`)
		case r < ' ' || r > '~' && s.ascii || strings.ContainsRune(s.also, r):
			for _, u := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, unit, u)
			}
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// tokenShapes each start with two or more literal bytes, which let a search skip ahead.
var tokenShapes = []*regexp.Regexp{
	regexp.MustCompile(`sk-(?:[a-z0-9]+-){0,2}[A-Za-z0-9_]{20}[\w-]*`), // OpenAI, OpenRouter, DeepSeek
	regexp.MustCompile(`sk-(?:ant|proj|svcacct|admin)-[\w-]{20,}`),
	regexp.MustCompile(`sk_(?:live|test)_[A-Za-z0-9]{16,}`), // Stripe
	regexp.MustCompile(`rk_(?:live|test)_[A-Za-z0-9]{16,}`),
	regexp.MustCompile(`whsec_[A-Za-z0-9]{24,}`),
	regexp.MustCompile(`gh[pousr]_[A-Za-z0-9]{30,}`), // GitHub
	regexp.MustCompile(`github_pat_\w{30,}`),
	regexp.MustCompile(`glpat-[\w-]{20,}`),              // GitLab
	regexp.MustCompile(`xox[abeprs]-[A-Za-z0-9-]{10,}`), // Slack
	regexp.MustCompile(`AKIA[A-Z0-9]{16}\b`),            // AWS
	regexp.MustCompile(`ASIA[A-Z0-9]{16}\b`),
	regexp.MustCompile(`AIza[\w-]{35}`), // Google
	regexp.MustCompile(`ya29\.[\w.-]{20,}`),
	regexp.MustCompile(`hf_[A-Za-z0-9]{30,}`),                   // Hugging Face
	regexp.MustCompile(`gsk_[A-Za-z0-9]{40,}`),                  // Groq
	regexp.MustCompile(`npm_[A-Za-z0-9]{36}`),                   // npm
	regexp.MustCompile(`eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{8,}`), // JSON Web Tokens
	regexp.MustCompile(`Bearer [\w.~+/-]{20,}=*`),
	regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----[^"]*?-----END [A-Z ]*PRIVATE KEY-----`),
}

// begins[0][a]&begins[1][b] has a bit for each shape that begins with the bytes a and b,
// which is enough to pass over most text.
var begins = func() (bits [2][256]uint32) {
	for n, shape := range tokenShapes {
		prefix, _ := shape.LiteralPrefix()
		bits[0][prefix[0]] |= 1 << (n % 32)
		bits[1][prefix[1]] |= 1 << (n % 32)
	}
	return bits
}()

// candidates returns a bit for each shape whose literal prefix starts a word of the text.
func candidates(text string) (shapes uint64) {
	first, second := &begins[0], &begins[1]
	for i := 0; i+1 < len(text); i++ {
		if first[text[i]]&second[text[i+1]] == 0 || !startsWord(text, i) {
			continue
		}
		for n, shape := range tokenShapes {
			if prefix, _ := shape.LiteralPrefix(); strings.HasPrefix(text[i:], prefix) {
				shapes |= 1 << n
			}
		}
	}
	return shapes
}

func findTokens(text string) []span {
	var spans []span
	shapes := candidates(text)
	for n, shape := range tokenShapes {
		if shapes&(1<<n) == 0 {
			continue
		}
		for _, at := range shape.FindAllStringIndex(text, -1) {
			// A match that begins inside a word may have swallowed a token, as in "task-17-sk-…".
			prefix, _ := shape.LiteralPrefix()
			start, end := at[0], at[1]
			for start < end && (!strings.HasPrefix(text[start:end], prefix) || !startsWord(text, start)) {
				start++
			}
			if start == at[0] || shape.MatchString(text[start:end]) {
				spans = append(spans, span{start: start, end: end})
			}
		}
	}
	return spans
}

// startsWord tells "key=sk-…", `\nsk-…` and "%3Dsk-…" from "task-…".
func startsWord(text string, i int) bool {
	if i == 0 || i >= 2 && text[i-2] == '\\' || i >= 3 && text[i-3] == '%' {
		return true
	}
	c := text[i-1] | 0x20
	return c < 'a' || c > 'z'
}
