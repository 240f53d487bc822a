package failure

import (
	"regexp"
	"strings"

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
		documentation documentationurl docs docurl moreinfo help links servedby`)
	// recordNames show that an object is a thing that was read or made.
	recordNames = names(`id uuid sid name url state count line level valid createdat created updatedat startedat
		finishedat completedat duration durationms exitcode lastseen firstseen occurredat`)

	truthWords = names(`true false 0 1`)
	goodWords  = names(`ok success successful succeeded none noerror noerrors null false 0 200`)
	badWords   = names(`error err fail failure ko nok notok`)
	codeLike   = regexp.MustCompile(`^\w+_\w+$`)
	// badCode is a state that can only describe the request, such as REQUEST_DENIED.
	badCode = regexp.MustCompile(`^(over\w+limit|requestdenied|invalidrequest|unknownerror|max\w+exceeded)$`)
)

// envelope is a tally of the members of an object that a tool returned.
type envelope struct {
	affirmed bool // a flag or a state says that the call succeeded
	denied   bool // one says that it failed
	erred    bool // there is an error member
	hinted   bool // a state or a code may mean failure
	// explained is set if there is a message, and coded if there is an HTTP error status.
	explained, coded bool
	payload          []string // the members that a mere error would not have
	record           bool
}

// inEnvelope finds an object that is an error rather than a result that holds
// one. A failed job or payment has members of its own, such as an id.
func inEnvelope(object gjson.Result) *report {
	var e envelope
	e.tally(object, 0)
	failed := e.denied || e.erred || e.coded && e.explained
	if e.affirmed || e.record || !failed && !e.hinted {
		return nil
	}
	bare := len(e.payload) == 0
	emphatic := e.denied && e.erred && hasErrorCode(object)
	inData := e.denied && len(e.payload) == 1 && resultNames[e.payload[0]] && !isRecord(object.Get(e.payload[0]))
	if !bare && !emphatic && !inData {
		return nil
	}
	found := describeJSON(object)
	found.tentative = !failed || inData && !e.erred
	found.inDoubt = !bare
	return found
}

func (e *envelope) tally(object gjson.Result, depth int) {
	object.ForEach(func(key, value gjson.Result) bool {
		name := plain(key.Str)
		switch {
		case isEmpty(value):
		case flagNames[name] && value.Type != gjson.JSON && (value.Type != gjson.String || truthWords[plain(value.Str)]):
			e.flag(value)
		case errorNames[name]:
			e.error(name, value)
		case nestNames[name] && value.IsObject() && depth == 0:
			e.tally(value, depth+1)
		case (stateNames[name] || codeNames[name]) && value.Type != gjson.JSON:
			e.state(name, value)
		case messageNames[name]:
			e.denied = e.denied || value.Str == "NOTOK"
			e.explained = e.explained || name != "description" && name != "info"
		case !sideNames[name]:
			e.payload = append(e.payload, name)
			e.record = e.record || isRecordName(key.Str)
		}
		return !e.affirmed && !e.record
	})
}

func (e *envelope) flag(value gjson.Result) {
	switch {
	case value.Bool():
		e.affirmed = true
	case value.Type == gjson.Number: // It may be a count.
		e.hinted = true
	default:
		e.denied = true
	}
}

func (e *envelope) error(name string, value gjson.Result) {
	switch {
	case value.Type == gjson.True:
		e.denied = true
	case value.Type == gjson.False, isBenign(value):
	case value.Type == gjson.Number && (name == "error" || name == "errors"): // It may be a measurement.
		e.hinted = true
	case value.IsArray() && isRecord(value.Get("0")): // It is a list of logged errors.
		e.record = true
	default:
		e.erred = true
	}
}

func (e *envelope) state(name string, value gjson.Result) {
	word, number := plain(value.String()), value.Int()
	switch {
	case badWords[word], badCode.MatchString(word):
		e.denied = true
	case word == "failed": // Jobs and payments end so too.
		e.hinted = true
	case word == "ok", word == "success", word == "true":
		e.affirmed = true
	case word == "false": // It is an answer, unless an error comes with it.
	case !codeNames[name]:
		e.payload = append(e.payload, name)
	case number >= 400 && number <= 599:
		e.coded = true
	case number < 0, number > 599:
		e.hinted = true
	case name == "status" && value.Type == gjson.String && number == 0 && word != "0":
		e.payload = append(e.payload, name)
	}
}

// hasErrorCode tells an API's own error from the prose that a failed test or job
// leaves behind.
func hasErrorCode(object gjson.Result) bool {
	return codeLike.MatchString(object.Get("error").Str) || len(object.Get("[error.code,errors.0.code,error_code,errorCode]").Array()) > 0
}

// isBenign reports an error member that says there was none.
func isBenign(value gjson.Result) bool {
	if !value.IsObject() {
		return !value.IsArray() && goodWords[plain(value.String())]
	}
	said := false
	leaves(value, func(name string, leaf gjson.Result) {
		said = said || leaf.Type == gjson.String && !isBenign(leaf) || codeNames[name] && !isBenign(leaf)
	})
	code := value.Get("code")
	return !said || code.Exists() && isBenign(code)
}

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
	return recordNames[plain(name)] || strings.HasSuffix(name, "_id") || strings.HasSuffix(name, "Id") || strings.HasSuffix(name, "ID")
}
