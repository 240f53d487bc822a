package failure

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// longestWait bounds a stated wait. It covers a monthly limit.
const longestWait = 31 * 24 * time.Hour

// statedWait returns the wait that the service asked for, from the most exact
// place that has one.
func (r *report) statedWait() time.Duration {
	for _, name := range []string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if wait, ok := r.parseWait(header(r.Header, name), time.Millisecond); ok {
			return wait
		}
	}
	if wait, ok := r.retryAfter(); ok {
		return wait
	}
	return cmp.Or(r.waitInFields(), r.waitInProse())
}

func (r *report) retryAfter() (time.Duration, bool) {
	return r.parseWait(header(r.Header, "Retry-After"), time.Second)
}

// waitFields are the plain names of members that hold a wait, with their units.
var waitFields = map[string]time.Duration{
	"retryafter": time.Second, "retryafterseconds": time.Second, "retryaftersecs": time.Second, "retrydelay": time.Second,
	"retryin": time.Second, "waitseconds": time.Second, "backoff": time.Second, "estimatedtime": time.Second,
	"resetsinseconds": time.Second, "retryat": time.Second, "resetsat": time.Second, "resetat": time.Second,
	"retryafterms": time.Millisecond, "retryaftermillis": time.Millisecond, "retryinms": time.Millisecond,
}

func (r *report) waitInFields() (longest time.Duration) {
	leaves(r.detail, func(name string, leaf gjson.Result) {
		if unit, ok := waitFields[name]; ok {
			wait, _ := r.parseWait(leaf.String(), unit)
			longest = max(longest, wait)
		}
	})
	// RetryInfo as some gateways write it.
	delay := r.detail.Get("error.details.#.retryDelay|0")
	return max(longest, clamp(delay.Get("seconds").Float()+delay.Get("nanos").Float()/1e9, time.Second))
}

const spanPattern = `(\d+(?:\.\d+)?|\ban?\b|\bone\b) ?(milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d)`

var (
	span      = regexp.MustCompile(spanPattern)
	waitProse = regexp.MustCompile(`(?:(?:again|retry|retried|resets?|available|come back)(?: [a-z]+){0,3}? (?:in|after)|wait(?: for)?|retry-after):? ` +
		`(?:about |approximately |at least |~)?((?:` + spanPattern + `(?:,? (?:and )?)?)+)\b`)
	timeProse = regexp.MustCompile(`(?i)(?:again|retry|resets?) (?:at|after|on) (\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))`)
	spanUnits = map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}
)

// waitInProse reads "try again in 1m30s", "wait 2 minutes" and the like.
func (r *report) waitInProse() time.Duration {
	text := ends(r.message)
	if at := timeProse.FindStringSubmatch(text); at != nil {
		wait, _ := r.parseWait(at[1], time.Second)
		return wait
	}
	phrase := waitProse.FindStringSubmatch(strings.ToLower(text))
	if phrase == nil {
		return 0
	}
	var total time.Duration
	for _, part := range span.FindAllStringSubmatch(phrase[1], -1) {
		count, unit := 1.0, spanUnits[part[2][0]]
		if part[1][0] <= '9' {
			count, _ = strconv.ParseFloat(part[1], 64)
		}
		if part[2] == "ms" || strings.HasPrefix(part[2], "milli") {
			unit = time.Millisecond
		}
		total = min(total+clamp(count, unit), longestWait)
	}
	return total
}

// rateLimitField is the reset in a RateLimit header with nothing remaining, in
// either of the drafts' syntaxes.
var rateLimitField = regexp.MustCompile(`\b(?:r|remaining)=0 ?[;,] ?(?:t|reset)=(\d+)`)

// resetWait returns the time until every exhausted limit in the headers is
// renewed. Such headers come with any response, so they count only for a rate
// limit.
func (r *report) resetWait() (longest time.Duration) {
	if wait, ok := r.parseWait(header(r.Header, "X-Ratelimit-Reset-After"), time.Second); ok {
		return wait
	}
	for name, values := range r.Header {
		name = strings.ToLower(name)
		if !strings.Contains(plain(name), "ratelimit") || len(values) == 0 {
			continue
		}
		for _, field := range rateLimitField.FindAllStringSubmatch(strings.Join(values, ","), -1) {
			wait, _ := r.parseWait(field[1], time.Second)
			longest = max(longest, wait)
		}
		remaining := header(r.Header, strings.Replace(name, "reset", "remaining", 1))
		if left, _ := strconv.ParseFloat(remaining, 64); strings.Contains(name, "reset") && left < 1 {
			wait, _ := r.parseWait(values[0], time.Second)
			longest = max(longest, wait)
		}
	}
	return longest
}

// parseWait reads a number of units, a duration such as 1m30s, a Unix time in
// seconds or milliseconds, or a date. A time is measured against the response's
// Date, since the two clocks may differ.
func (r *report) parseWait(text string, unit time.Duration) (time.Duration, bool) {
	now, err := http.ParseTime(header(r.Header, "Date"))
	if err != nil {
		now = time.Now()
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil || math.IsInf(number, 1) {
		switch {
		case number >= 1e12 && number < 1e13:
			number, unit = number-float64(now.UnixMilli()), time.Millisecond
		case number >= 1e9 && number < 1e10 && unit == time.Second:
			number -= float64(now.Unix())
		case !(number >= 0):
			return 0, false
		}
		return clamp(number, unit), true
	}
	if wait, err := time.ParseDuration(text); err == nil {
		return clamp(float64(wait), 1), wait >= 0
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.RFC1123, time.RFC1123Z, time.RFC850, time.ANSIC} {
		if at, err := time.Parse(layout, text); err == nil {
			return clamp(float64(at.Sub(now)), 1), true
		}
	}
	return 0, false
}

func clamp(count float64, unit time.Duration) time.Duration {
	if !(count > 0) {
		return 0
	}
	return time.Duration(math.Round(min(count*float64(unit), float64(longestWait))))
}
