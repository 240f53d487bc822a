package failure

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// This file reads the 2xx bodies whose shape does not decide, so that their message must.

const (
	maxSaid     = 500
	maxDoubtful = 4 << 10
	// maxBesideCode is how many unknown members make an object with only a code a record.
	maxBesideCode = 3
)

var (
	// turnsAway is what a service says of the request itself. No write's confirmation reads so,
	// as one may that only names a limit or a key.
	turnsAway = phrases(`too many (\w+ )?(requests|calls)`, `(rate|requests?|calls?|api|usage|daily|monthly) (limit|quota) (\w+ ){0,2}`+exceeded, `quota exceeded`,
		`(exceeded|reached) (the|your) ~ (limit|quota)`, `our standard api`, `premium (endpoint|feature)`, `higher api call`,
		`(invalid|missing) api ?key`, `api ?key is (invalid|missing|required)`, `(service|server|api) (is )?(temporarily|currently) unavailable`, `try again later`)
	admitsFailure = phrases(`fail(ed|ure|s)?`, `error`, `denied`, `deny`, `rejected`, `refused`, `unable to`, `could not`, `cannot`, `illegal`, `not available`, `went wrong`)
)

// withoutResult finds a failure in an object that has no result, whatever else it has: a flag or
// a code with a message that tells of one, or a notice alone. Neither proves that the call did not run.
func (e *envelope) withoutResult(object gjson.Result) *report {
	if e.affirmed || e.record || e.announced || e.said == "" || slices.ContainsFunc(e.members, e.isResult) {
		return nil
	}
	words := withGlosses(fold(withoutEchoes(e.said)))
	found := describeJSON(object)
	found.inDoubt = true
	switch {
	case e.denied && !e.typed, e.numbered && !e.cleared && !e.ended && len(e.members) <= maxBesideCode:
		// The rules read the message alone, since the other members may hold anything.
		told := &report{Response: Response{Status: 200}, words: words}
		if told.decide().name != unrecognised || admitsFailure(words) {
			return found
		}
	case len(e.members) == 0 && !e.cleared && len(e.said) <= maxSaid && turnsAway(words):
		return found
	}
	return nil
}

type member struct {
	name  string
	value gjson.Result
}

// isResult reports whether a member may be what the call was for.
func (e *envelope) isResult(m member) bool {
	return resultNames[m.name] || outputNames[m.name] || subjectNames[m.name] || m.value.IsArray() || m.value.IsObject() && (!e.denied || isRecord(m.value))
}

var (
	outputNames = names(`results output stdout stderr content text body value answer`)
	// subjectNames show that the failure is that of something which was asked about.
	subjectNames = names(`job task test step check payment transaction order reference amount starttime endtime latency severity`)
)

// Doubtful reports whether a tool's response that [Classify] takes for a success has a sign of
// failure all the same, such as a false flag beside an id. Only a reader who knows the service can
// tell the record of a failed job from a failed call. A response that one of the rules matches,
// or of over 4 KiB, is not doubtful.
func Doubtful(r Response, rules ...Rule) bool {
	if r.From == Model || r.Status/100 != 2 || len(r.Body) > maxDoubtful || strings.HasPrefix(header(r.Header, "Content-Disposition"), "attachment") {
		return false
	}
	body := trim(string(r.Body))
	var e envelope
	if object := parse(body); object.IsObject() {
		e.tally(object, 0)
	} else if !object.Exists() && len(body) <= maxSaid {
		e.said = body
	}
	signs := e.denied || e.erred || e.worded && !e.cleared || e.coded
	if !signs && e.said != "" && !e.announced {
		words := withGlosses(fold(e.said))
		signs = e.hinted || e.numbered || turnsAway(words) || len(e.members) == 0 && admitsFailure(words)
	}
	if !signs || e.affirmed {
		return false
	}
	_, matched := match(r, rules)
	return !matched && Classify(r) == nil
}
