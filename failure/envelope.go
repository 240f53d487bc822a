package failure

import (
	"cmp"
	"regexp"

	"github.com/tidwall/gjson"
)

var (
	flagNames  = names(`ok success succeeded successful issuccess issuccessful`)
	errorNames = names(`error errors err errormessage errormessages errormsg errmsg errordescription errorcode errorcodes
		errcode errno fault iserror haserror haserrors`)
	stateNames = names(`status stat result resultcode outcome ack response type object`)
	// nestNames may hold an envelope of their own.
	nestNames = names(`meta status response messages header baseresp responsestatus`)
	// resultNames hold the result, or in some envelopes the reason why there is none.
	resultNames = names(`data result`)
	// sideNames may accompany an error without being a result.
	sideNames = names(`title reason details hint param parameter parameters field needed provided warning warnings
		extensions metadata responsemetadata errortype errordetail errordetails errorid errorname erroruri
		requestid reqid traceid correlationid logid timestamp time version apiversion retryafter retryable
		documentation documentationurl docs docurl moreinfo help links servedby t tid`)
	// noticeNames hold a message that is not called one.
	noticeNames = names(`reason note notice information`)
	// otherMessage and otherCode match the names that services coin, such as retMsg and resultCode.
	otherMessage = regexp.MustCompile(`^(ret|return|res|resp|response|result|api)(msg|message|desc)$|^mensa(gem|je)`)
	otherCode    = regexp.MustCompile(`^(ret|res|resp|result|info|sub|api)code$|^ret$|^codigo(retorno)?$`)
	// requestID matches the names under which services identify a request.
	requestID = regexp.MustCompile(`(request|req|trace|span|ray|correlation|debug)(uu)?id$`)
	// recordNames show that an object is a thing that was read or made.
	recordNames = names(`id uuid sid name url state count line level valid isvalid passed checked created started
		finished attempts duration durationms exitcode lastseen firstseen`)
	// recordSuffix ends the name of an identifier or of a time.
	recordSuffix = regexp.MustCompile(`(_id|Id|ID|_at|At)$`)

	truthWords = names(`true false 0 1`)
	badWords   = names(`error err fail failure ko nok notok`)
	// noError is a plain value that stands for no error.
	noError  = regexp.MustCompile(`^(ok|success(ful)?|succeeded|no|none|nil|null|n/a|false|0*|200|noerrors?(found|occurred)?\.?)$`)
	quantity = regexp.MustCompile(`^[-±]?[\d.]+(e-?\d+)?%?$`)
	codeLike = regexp.MustCompile(`^\w+_\w+$`)
	// badCode is a state that can only describe the request, such as REQUEST_DENIED.
	badCode = regexp.MustCompile(`^(over\w+limit|requestdenied|invalidrequest|unknownerror|max\w+exceeded)$`)
)

// envelope is a tally of the members of an object that a tool returned.
type envelope struct {
	affirmed bool // a flag or a state says that the call succeeded
	denied   bool // one says that it failed
	flagged  bool // it was a flag, since a job or a payment has a state too
	erred    bool // there is an error member
	// cleared is set if a code says that there was no error, and worded if there
	// is an error message, which some services fill on success too.
	cleared, worded bool
	// announced is set if the message tells of work done.
	announced bool
	hinted    bool // a state or a code may mean failure
	// explained is set if there is a message, and coded if there is an HTTP error status.
	explained, coded bool
	payload          []string // the members that a mere error would not have
	record           bool
	// members are those of the payload that are neither a state nor a notice.
	members []member
	// numbered is set if there is a code that is not a usual one for success, or a status of false.
	numbered bool
	// typed is set if the object calls itself an error, as an alert does too, and ended if
	// its status is that of a failed job.
	typed, ended bool
	// said is the text of all messages.
	said string
	// addressed is set if one of them is not called an error, as a record's would be.
	addressed bool
}

// inEnvelope finds an object that is an error rather than a result that holds
// one. A failed job or payment has members of its own, such as an id.
func inEnvelope(object gjson.Result) *report {
	var e envelope
	e.tally(object, 0)
	e.erred = e.erred || e.worded && (e.denied || !e.cleared)
	found := e.byShape(object)
	if found == nil || found.tentative {
		return cmp.Or(e.withoutResult(object), found, e.inData(object))
	}
	return found
}

func (e *envelope) byShape(object gjson.Result) *report {
	failed := e.denied || e.erred || e.coded && e.explained
	if e.affirmed || e.record || !failed && !e.hinted {
		return nil
	}
	// Errors beside warnings are a checker's findings, and those in pages a listing.
	listed := object.Get("errors").IsArray() && (object.Get("warnings").IsArray() || object.Get("links.next").Exists())
	if !e.denied && !e.coded && (e.announced || listed) {
		return nil
	}
	bare := len(e.payload) == 0
	emphatic := e.denied && e.erred && hasErrorCode(object)
	inData := e.denied && len(e.payload) == 1 && resultNames[e.payload[0]] && !isRecord(object.Get(e.payload[0]))
	if !bare && !emphatic && !inData {
		return nil
	}
	found := describeJSON(object)
	found.tentative = !failed || !bare && (!inData || !e.erred)
	found.inDoubt = !bare
	return found
}

func (e *envelope) tally(object gjson.Result, depth int) {
	object.ForEach(func(key, value gjson.Result) bool {
		name := plain(key.Str)
		e.listen(name, value)
		switch {
		case isEmpty(value):
		case otherCode.MatchString(name) && !stateNames[name] && value.Type != gjson.JSON:
		case flagNames[name] && value.Type != gjson.JSON && (value.Type != gjson.String || truthWords[plain(value.Str)]):
			e.flag(value)
		case errorNames[name]:
			e.error(name, value)
		case nestNames[name] && value.IsObject() && depth == 0:
			e.tally(value, depth+1)
		case (stateNames[name] || codeNames[name]) && value.Type != gjson.JSON:
			e.state(name, value)
		case messageNames[name], otherMessage.MatchString(name):
			e.denied = e.denied || value.Str == "NOTOK"
			e.announced = e.announced || announcesSuccess(value.Str)
			e.explained = e.explained || name != "description" && name != "info"
		case !sideNames[name]:
			e.payload = append(e.payload, name)
			if !noticeNames[name] || value.Type != gjson.String {
				e.members = append(e.members, member{name, value})
			}
			e.record = e.record || isRecordName(key.Str) && !requestID.MatchString(name)
		}
		return !e.affirmed && (!e.record || len(object.Raw) <= maxDoubtful)
	})
}

// listen notes what a member says, if it is a message or a code.
func (e *envelope) listen(name string, value gjson.Result) {
	switch {
	case isEmpty(value), value.IsArray():
	case value.IsObject():
		if errorNames[name] {
			for key, inner := range value.ForEach {
				if inner.Type != gjson.JSON {
					addressed := e.addressed
					e.listen(plain(key.Str), inner)
					e.addressed = addressed
				}
			}
		}
	case codeNames[name] && (name != "status" || value.Type == gjson.Number) || otherCode.MatchString(name):
		e.numbered = e.numbered || !isBenign(value) && value.Int()/100 != 2
	case value.Type != gjson.String, name == "description", len(e.said) > maxRead:
	case messageNames[name], errorNames[name], noticeNames[name], otherMessage.MatchString(name):
		e.said += ends(value.Str) + "\n"
		e.addressed = e.addressed || !errorNames[name]
	}
}

func (e *envelope) flag(value gjson.Result) {
	switch {
	case value.Bool():
		e.affirmed = true
	case value.Type == gjson.Number: // It may be a count.
		e.hinted = true
	default:
		e.denied, e.flagged = true, true
	}
}

func (e *envelope) error(name string, value gjson.Result) {
	switch {
	case value.Type == gjson.True:
		e.denied, e.flagged = true, true
	case value.Type == gjson.False, isBenign(value):
		e.cleared = true
	case messageNames[name]:
		e.worded = e.worded || !announcesSuccess(value.Str)
	case (name == "error" || name == "errors") && quantity.MatchString(value.String()): // It may be a measurement.
		e.hinted = true
	case value.IsArray() && isRecord(value.Get("0")), isCatalogue(value): // It lists errors that were logged or can occur.
		e.record = true
	default:
		e.erred = true
	}
}

func (e *envelope) state(name string, value gjson.Result) {
	word, number := plain(value.String()), value.Int()
	e.typed = e.typed || (name == "type" || name == "object") && badWords[word]
	e.ended = e.ended || word == "failed" && name == "status"
	switch {
	case word == "failed", word == "failure" && name != "status": // Jobs and payments end so too.
		e.hinted = true
	case badWords[word], badCode.MatchString(word):
		e.denied = true
	case word == "ok", word == "success", word == "true":
		e.affirmed = true
	case word == "false": // It is an answer, unless an error comes with it.
		e.numbered = e.numbered || name == "status"
	case !codeNames[name]:
		e.payload = append(e.payload, name)
	case name == "code" && word == "0", number/100 == 2:
		e.cleared = true
	case number >= 400 && number <= 599:
		e.coded = true
	case number < 0, number > 599:
		e.hinted = true
	case name == "status" && value.Type == gjson.String && number == 0 && word != "0":
		e.payload = append(e.payload, name)
	}
}

var (
	workDone = phrases(`success(ful(ly)?)?`, `succeeded`, `no errors?`, `ok`, `created`, `added`, `updated`, `deleted`, `saved`, `sent`, `placed`, `paid`, `queued`, `imported`, `accepted`, `approved`, `completed`)
	notDone  = phrases(`not`, `couldnt`, `cant`, `cannot`, `wasnt`, `unable`, `never`, `nothing`, `already`, `only`, `must`, `be`, `too`, `fail\w*`, `invalid`, `with errors?`, `^no \w+ (was|were)`)
)

func announcesSuccess(message string) bool {
	if len(message) > 200 {
		return false
	}
	words := fold(message)
	return workDone(words) && !notDone(words) || doneAbroad(words)
}

// hasErrorCode tells an API's own error from the prose that a failed test or job
// leaves behind.
func hasErrorCode(object gjson.Result) bool {
	return codeLike.MatchString(object.Get("error").Str) || len(object.Get("[error.code,errors.0.code,error_code,errorCode]").Array()) > 0
}

// isBenign reports an error member that says there was none.
func isBenign(value gjson.Result) bool {
	if value.IsArray() {
		return value.Get("#").Int() == 1 && value.Get("0").Type == gjson.String && isBenign(value.Get("0"))
	}
	if !value.IsObject() {
		return noError.MatchString(plain(value.String()))
	}
	said := false
	leaves(value, func(name string, leaf gjson.Result) {
		said = said || leaf.Type == gjson.String && !isBenign(leaf) || codeNames[name] && !isBenign(leaf)
	})
	code := value.Get("code")
	return !said || code.Exists() && isBenign(code)
}

// isCatalogue reports an object with several members that are named by status.
func isCatalogue(value gjson.Result) bool {
	statuses := 0
	value.ForEach(func(key, _ gjson.Result) bool {
		if len(key.Str) == 3 && impliedStatus(key.Int()) != 0 {
			statuses++
		}
		return statuses < 2
	})
	return statuses == 2
}

// isRecord reports whether a value is a thing that was read or made, going by members
// such as an id or a time.
func isRecord(value gjson.Result) (record bool) {
	if value.IsObject() {
		value.ForEach(func(key, _ gjson.Result) bool {
			record = isRecordName(key.Str) || key.Str == "timestamp"
			return !record
		})
	}
	return record
}

func isRecordName(name string) bool {
	return recordNames[plain(name)] || recordSuffix.MatchString(name[max(0, len(name)-3):])
}
