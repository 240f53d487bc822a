package turn

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

const (
	longestCycle  = 8
	warnAtRepeats = 3
)

// cycle recognises turns that go round in circles. Its unit is the turn, since
// equal calls in one answer are one decision of the model.
type cycle struct {
	recent [][]made
	// matches[n-1] counts the latest turns that each equal the one n before.
	matches [longestCycle]int
}

// made is a call with its result. The digest stands for its tool and its arguments.
type made struct {
	digest, text string
	media        []model.Media
}

// add returns how often the turn has completed a cycle, or 0 if it is in the
// middle of one.
func (c *cycle) add(t state.Turn, rules Rules) (repeats int) {
	if polls(t, rules) || len(t.Calls) == 0 {
		*c = cycle{}
		return 0
	}
	calls := lists.Map(t.Calls, func(call state.Step) made {
		return made{schema.DigestText(call.Tool, call.Arguments.Text), call.Result.Text, call.Result.Media}
	})
	slices.SortStableFunc(calls, func(a, b made) int { return strings.Compare(a.digest, b.digest) })

	for n := 1; n <= len(c.recent); n++ {
		if !slices.EqualFunc(c.recent[len(c.recent)-n], calls, made.equals) {
			c.matches[n-1] = 0
			continue
		}
		if c.matches[n-1]++; c.matches[n-1]%n == 0 {
			repeats = max(repeats, 1+c.matches[n-1]/n)
		}
	}
	c.recent = append(c.recent[max(0, len(c.recent)-longestCycle+1):], calls)
	return repeats
}

func polls(t state.Turn, rules Rules) bool {
	return slices.ContainsFunc(t.Calls, func(call state.Step) bool { return rules.Tool(call.Tool).Poll })
}

// equals looks at the results only if the calls are equal, so a run that gets on never pays for reading them.
func (m made) equals(other made) bool {
	sameMedia := func(a, b model.Media) bool { return bytes.Equal(a.Data, b.Data) }
	return m.digest == other.digest && slices.EqualFunc(m.media, other.media, sameMedia) &&
		(m.text == other.text || withoutStamps(m.text) == withoutStamps(other.text))
}

// stamp matches what a service makes afresh for each reply although nothing has changed: ids, times
// and timings. Other numbers, such as a count or a balance, are progress and must not match.
var stamp = regexp.MustCompile(strings.Join([]string{
	// A value whose name says that it is a position or an amount is captured, so that it can be kept.
	`(\b(?i:(?:[a-z0-9]+[_-])*(?:(?:last|next|max|cursor|until|up_?to)[a-z_-]*id|(?:bytes|size|count|total|offset|balance|remaining)[a-z_-]*))` +
		`\\?["']?\s*[:=]\s*\\?["']?[\w.-]+)`,
	// A value whose name says that it is one, as in "message_id": "m7", requestId=7 or "id 7".
	`(?:\b(?i:(?:[a-z0-9]+[_-])*(?:u?u?id|guid|sid|pid|ts|timestamp|etag|nonce|receipt|confirmation|time|elapsed|duration|latency|took|ms)|\w+[_-]at)|\b[a-z]\w*(?:Id|ID|At|Time|Timestamp|Ms))` +
		`(?:\\?["']?\s*[:=]\s*\\?["'<]?[\w.:+/@-]+| #?[\w-]*\d[\w.-]*)`,
	// A date with a time of day, or a time of day with seconds.
	`\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-]\d\d:?\d\d)?`, `\b\d\d?:\d\d:\d\d[\d.,]*`,
	// A Unix time, a UUID, a long hexadecimal number, a ULID, and an id with a prefix such as msg_.
	`\b1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b`, `\b(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,})\b`, `\b0[0-9A-HJKMNP-TV-Z]{25}\b`,
	`\b(?:msg|req|request|call|evt|trace|txn)[_-][A-Za-z]*\d[A-Za-z0-9]*\b`, `\b[a-z]{2,6}_[A-Za-z0-9]{0,40}\d[A-Za-z0-9]{7,}\b`,
	// How long something took.
	`\b(?:in|after) \d+(?:\.\d+)? ?(?:ms|s|sec|seconds)\b`,
}, "|"))

var (
	link = regexp.MustCompile(`https?://[^\s"'<>]+`)
	word = regexp.MustCompile(`\w+`)
)

func withoutStamps(text string) string {
	if strings.Contains(text, "://") {
		text = withoutLinkedIDs(text)
	}
	return stamp.ReplaceAllString(text, "\x00$1")
}

// withoutLinkedIDs blanks what a link to a new thing holds: its id once more, or a random token.
func withoutLinkedIDs(text string) string {
	ids := map[string]bool{}
	for _, found := range stamp.FindAllStringSubmatch(text, -1) {
		if words := word.FindAllString(found[0], -1); found[1] == "" && len(words) > 0 {
			ids[words[len(words)-1]] = true
		}
	}
	return link.ReplaceAllStringFunc(text, func(url string) string {
		const shortestToken = 24
		return word.ReplaceAllStringFunc(url, func(part string) string {
			if ids[part] || len(part) >= shortestToken && strings.ContainsAny(part, "0123456789") {
				return "\x00"
			}
			return part
		})
	})
}
