package search

import (
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/belay/belay/internal/mask"
)

var (
	folder = cases.Fold()
	// Unicode's folding leaves the Turkish İ and ı apart from i, because their case depends on the language.
	turkish = strings.NewReplacer("i\u0307", "i", "ı", "i")
)

// fold makes texts equal that differ only in case, in white space or in how Unicode composes them.
func fold(text string) string {
	if !utf8.ValidString(text) || utf8.RuneCountInString(text) < len(text) {
		text = turkish.Replace(norm.NFC.String(folder.String(norm.NFKD.String(strings.ToValidUTF8(text, "\ufffd")))))
		text = strings.Join(strings.FieldsFunc(text, isBlank), " ")
	}
	// Every prompt passes through here, and this is several times quicker than taking it apart into words.
	folded := []byte(strings.ToLower(text))
	n := 0
	for _, c := range folded {
		if c > ' ' && c != unicode.MaxASCII {
			folded[n], n = c, n+1
		} else if n > 0 && folded[n-1] != ' ' {
			folded[n], n = ' ', n+1
		}
	}
	return strings.TrimSuffix(string(folded[:n]), " ")
}

func isBlank(r rune) bool { return r <= ' ' || r > '~' && (unicode.IsSpace(r) || unicode.IsControl(r)) }

// unescape spells out the strings of a JSON text, so that "M\u00fcller" reads as Müller. The JSON may
// be an object that follows other words. Any other text is left alone.
func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var plain strings.Builder
	if !json.Valid([]byte(text)) {
		brace := strings.IndexByte(text, '{')
		if brace < 0 || !json.Valid([]byte(text[brace:])) {
			return text
		}
		plain.WriteString(text[:brace])
		text = text[brace:]
	}
	for {
		before, rest, found := strings.Cut(text, `"`)
		if plain.WriteString(before); !found {
			return plain.String()
		}
		end := 0
		for ; rest[end] != '"'; end++ {
			if rest[end] == '\\' {
				end++
			}
		}
		var value string
		_ = json.Unmarshal([]byte(`"`+rest[:end+1]), &value) // The text is valid.
		plain.WriteString(`"` + value + `"`)
		text = rest[end+1:]
	}
}

// maxExcerpt is the length of an excerpt, in characters.
const maxExcerpt = 200

// Excerpt returns the start of a prompt on one line, which ends in an ellipsis if it is cut.
func Excerpt(prompt string) string {
	excerpt := make([]rune, 0, maxExcerpt+2)
	for word := range strings.FieldsFuncSeq(unescape(prompt), isBlank) {
		if len(excerpt) > 0 {
			excerpt = append(excerpt, ' ')
		}
		for _, r := range word {
			if excerpt = append(excerpt, r); len(excerpt) > maxExcerpt {
				return mask.OneLine(string(excerpt[:maxExcerpt-1])) + "…"
			}
		}
	}
	return mask.OneLine(string(excerpt))
}
