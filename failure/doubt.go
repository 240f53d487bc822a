package failure

import (
	"regexp"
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
	admitsFailure = phrases(`fail(ed|ure|s)?`, `error`, `denied`, `deny`, `rejected`, `refused`, `unable to`, `could not`, `cannot`, `illegal`, `not available`, `went wrong`,
		`unsuccessful`, `insufficient`, `couldnt`, `cant`)
)

// withoutResult finds a failure in an object that has no result, whatever else it has: a flag or
// a code with a message that tells of one, or a notice alone. Neither proves that the call did not run.
func (e *envelope) withoutResult(object gjson.Result) *report {
	said := e.said
	if said == "" && e.flagged {
		said = ends(object.Get(`[errors.0.message,errors.0,description].0`).Str)
	}
	if e.affirmed || said == "" || e.record && (e.ended || len(object.Raw) > maxDoubtful) || slices.ContainsFunc(e.members, e.isResult) {
		return nil
	}
	coded := e.numbered && !e.cleared && !e.ended
	if !e.flagged && (e.announced || !coded && e.record) {
		return nil
	}
	// The rules read the message alone, since the other members may hold anything.
	told := &report{Response: Response{Status: 200}, words: withGlosses(fold(withoutEchoes(said)))}
	var failed bool
	switch identified := slices.ContainsFunc(e.members, member.identifies); {
	case !e.flagged && !coded && (!e.denied || e.typed):
		failed = len(e.members) == 0 && !e.cleared && len(said) <= maxSaid && turnsAway(told.words)
	case identified:
		failed = e.flagged && e.addressed && shutsOut(told)
	case e.said == "", e.announced, e.record && (!e.flagged || !e.addressed), !e.denied && len(e.members) > maxBesideCode:
		// These may be a checker's findings or a record, so not just any failure will do.
		failed = shutsOut(told)
	default:
		failed = (told.decide().name != unrecognised || admitsFailure(told.words)) && (len(e.members) == 0 || !workFailed(told))
	}
	if !failed {
		return nil
	}
	found := describeJSON(object)
	found.inDoubt = true
	return found
}

// shutsOut holds for words about the caller's credentials or limits.
func shutsOut(told *report) bool {
	class := told.decide().class
	return class == Auth || class == Quota || class == RateLimited
}

// inData finds a failure that a service has wrapped in its envelope for a success, in place of the result.
func (e *envelope) inData(object gjson.Result) *report {
	if !e.cleared && !e.affirmed || len(object.Raw) > maxDoubtful {
		return nil
	}
	data := object.Get("[data,result].0")
	if !data.IsObject() {
		return nil
	}
	var inner envelope
	inner.tally(data, 0)
	// A state or an error alone may be that of a job which was asked about.
	if len(inner.payload) > 0 || inner.ended || !inner.flagged && !inner.numbered && (inner.denied || !inner.erred) {
		return nil
	}
	found := inner.withoutResult(data)
	if found == nil {
		return nil
	}
	for key := range object.ForEach {
		if (member{name: plain(key.Str)}).identifies() {
			return nil
		}
	}
	return found
}

type member struct {
	name  string
	value gjson.Result
}

var (
	outputNames = names(`results output stdout stderr content text body value answer`)
	// findingNames belong to something that was stored, examined or looked up, and never to a refusal.
	findingNames = names(`test step check starttime endtime latency severity state line level valid isvalid passed checked
		created started finished attempts duration durationms exitcode lastseen firstseen causes solutions`)
	// pastTime is the name of a time such as created_at, and not of one such as retry_at.
	pastTime = regexp.MustCompile(`(ed|sent|paid|run|ran|attempt|seen)at$`)
	// ownID is the name under which a record identifies itself. A refusal may well repeat the id of an order or a user.
	ownID = regexp.MustCompile(`^(uuid|sid|name|url|(job|task|run|build|execution|payment|charge|attempt|delivery|event|test|check)?id)$`)
)

// isResult reports whether a member may be what the call was for.
func (e *envelope) isResult(m member) bool {
	switch {
	case outputNames[m.name], findingNames[m.name], pastTime.MatchString(m.name):
		return true
	case m.name == "job", m.name == "task":
		return !e.flagged && (e.denied || !e.addressed) || isRecord(m.value)
	case m.value.IsArray():
		return !e.flagged || resultNames[m.name] || isRecord(m.value.Get("0"))
	case m.value.IsObject():
		return isRecord(m.value) || !e.denied || resultNames[m.name] && !e.flagged
	}
	// Some services put a second code where the result would be.
	return resultNames[m.name] && m.value.Type != gjson.False && (!e.erred || !quantity.MatchString(m.value.Str))
}

func (m member) identifies() bool {
	return ownID.MatchString(m.name) && !strings.HasPrefix(m.value.Str, "req")
}

// Doubtful reports whether a tool's response that [Classify] takes for a success has a sign of
// failure all the same, such as a false flag beside an id. Only a reader who knows the service can
// tell the record of a failed job from a failed call. A response that one of the rules matches,
// or of over 4 KiB, is not doubtful. It is for those who write a route, to set route.Result.Doubtful.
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
