package failure

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// maxRead is how much of each end of a text the rules read.
const maxRead = 2 << 10

func ends(text string) string {
	if len(text) <= 2*maxRead {
		return text
	}
	return text[:maxRead] + "\n" + text[len(text)-maxRead:]
}

var (
	// quoted is a name or a value that a message repeats from the request.
	quoted = regexp.MustCompile("(^|[\\s(=])('[^'\n]{1,80}'|\"[^\"\n]{1,80}\"|`[^`\n]{1,80}`)")
	link   = regexp.MustCompile(`https?://[^\s"']+`)
	// frame is a line of a stack trace that shows code, not the cause.
	frame      = regexp.MustCompile(`(?m)^[ \t]+at .*$|^  File ".*(\n    .*)*`)
	statusText = regexp.MustCompile(`(?i)\b(?:http(?:/[\d.]+)?|status(?:[ _]?code)?|error(?: code)?|returned|responded with)[ :=("']+([45]\d\d)\b` +
		`|\b([45]\d\d)[ :]+(?:client error|server error|bad |unauthori|forbidden|not found|too many|internal|service|gateway|payment required)`)
)

func describeText(text string) *report {
	return &report{message: text, words: fold(withoutEchoes(text)), inner: statusIn(text)}
}

// withoutEchoes removes what is not the service's own account, so that a column
// named "timeout" is no timeout.
func withoutEchoes(text string) string {
	text = link.ReplaceAllString(frame.ReplaceAllString(ends(text), ""), " ")
	if strings.Contains(text, `{"`) || strings.Contains(text, "{'") || strings.Contains(text, "{\n") {
		return text // It passes on another service's JSON, all of which is quoted.
	}
	return quoted.ReplaceAllString(text, "$1")
}

// statusIn returns the last HTTP status that a text mentions, or 0.
func statusIn(text string) int {
	mentions := statusText.FindAllStringSubmatch(ends(text), -1)
	if mentions == nil {
		return 0
	}
	last := mentions[len(mentions)-1]
	status, _ := strconv.Atoi(last[1] + last[2])
	return status
}

// fold reduces prose and codes alike to lower-case words, so that one phrase
// matches "Rate limit", RATE_LIMIT and rateLimit. Each text ends in a semicolon.
func fold(text string) string {
	var out strings.Builder
	runes := []rune(" " + text + " ")
	for i := 1; i < len(runes)-1; i++ {
		before, c, after := runes[i-1], runes[i], runes[i+1]
		switch {
		case c == '\'' || c == '’':
		case c == '-' && before == ' ' && unicode.IsDigit(after):
			out.WriteRune(c)
		case unicode.IsUpper(c) && (unicode.IsLower(before) || unicode.IsUpper(before) && unicode.IsLower(after)):
			out.WriteByte(' ')
			out.WriteRune(unicode.ToLower(c))
		case unicode.IsLetter(c) || unicode.IsDigit(c):
			out.WriteRune(unicode.ToLower(c))
		default:
			out.WriteByte(' ')
		}
	}
	return strings.Join(strings.Fields(out.String()), " ") + " ; "
}

// phrases returns a test for any of the patterns, as whole words of folded text.
// In a pattern, " ~ " stands for up to six words.
func phrases(patterns ...string) func(words string) bool {
	return matcher(`\b(?:` + strings.ReplaceAll(strings.Join(patterns, "|"), " ~ ", ` (?:\w+ ){0,6}`) + `)\b`)
}

// whole returns a test for a folded text that is one of the patterns and no more.
func whole(patterns ...string) func(words string) bool {
	return matcher(`^(?:` + strings.Join(patterns, "|") + `) ; $`)
}

// matcher compiles on first use, so a program that meets no failure never does.
func matcher(pattern string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(words string) bool { return compiled().MatchString(words) }
}
