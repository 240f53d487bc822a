package failure

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A response is read in two steps. First its status and shape decide whether it is a
// failure, and yield a report. Then the rules read the words of that report to choose
// a class. A success that merely mentions errors is thus never taken for a failure.

// report is what a response says about a failure.
type report struct {
	Response
	// message is for people and models, and words is for the rules.
	message, words string
	// detail is the part of a JSON body that describes the failure.
	detail gjson.Result
	// code is the service's own name for the failure, if it gave one.
	code string
	// inner is a status that the body states or implies, or 0.
	inner int
	// wait is what the service asked for, or 0.
	wait time.Duration
	// settled is set if the shape alone gives the class.
	settled *verdict
	// inDoubt is set if the shape shows that some of the work may have been done.
	inDoubt bool
	// started is set if the shape shows that the service began the work. Only
	// words that the rules know can then make it a rejection.
	started bool
	// tentative is set for a shape that a success can have too. It is a failure only
	// if its words blame the caller, and it never proves that the call did not run.
	tentative bool
}

// verdict is a class with the name of the rule that chose it.
type verdict struct {
	name      string
	class     Class
	inDoubt   bool // the call may have had an effect, whatever the status
	badOutput bool
	rejected  Part
}

func (v verdict) blamesCaller() bool {
	return v.class == Auth || v.class == Quota || v.class == RateLimited || v.class == InvalidRequest
}

// examine returns nil for a success.
func examine(r Response) *report {
	var found *report
	switch r.Status / 100 {
	case 2:
		found = hidden(r)
	case 3:
		found = redirect(r)
	default:
		found = describe(string(r.Body))
	}
	if found == nil {
		return nil
	}
	return found.of(r)
}

// hidden finds a failure in the body of a 2xx.
func hidden(r Response) *report {
	body := trim(string(r.Body))
	declared := strings.ToLower(header(r.Header, "Content-Type"))
	switch {
	case header(r.Header, "Cf-Mitigated") != "", header(r.Header, "X-Amzn-Waf-Action") != "":
		return settle(challenge, describe(body).message)
	case r.Status == http.StatusPartialContent, r.Status == http.StatusMultiStatus:
		return nil
	case r.From != Model && strings.HasPrefix(header(r.Header, "Content-Disposition"), "attachment"):
		return nil // A file may hold anything.
	case body == "" && r.From == Model:
		return settle(garbled, "the reply is empty")
	case body == "":
		return nil
	case body[0] == '{', body[0] == '[':
		return inJSON(r.From, body, declared)
	case strings.Contains(declared, "event-stream"), r.From == Model && looksLikeEvents(body):
		return inEvents(r.From, serverSentEvents(body))
	case isHTML(body, declared):
		return inPage(r.From, readPage(body))
	case body[0] == '<':
		return inXML(body)
	case r.From == Model:
		return settle(garbled, body)
	}
	return nil
}

// describe reads a body that is known to report a failure.
func describe(body string) *report {
	body = trim(body)
	switch value := parse(body); {
	case value.Exists():
		return describeJSON(value)
	case isHTML(body, ""):
		return readPage(body).report()
	case looksLikeEvents(body):
		if events := serverSentEvents(body); len(events) > 0 && events[len(events)-1].value.Exists() {
			return describeJSON(events[len(events)-1].value)
		}
	case strings.HasPrefix(body, "<"):
		if found := describeXML(body); found != nil {
			return found
		}
	}
	return describeText(body)
}

func redirect(r Response) *report {
	location, _, _ := strings.Cut(header(r.Header, "Location"), "?")
	switch {
	case loginPath.MatchString(location):
		return settle(loginPage, "redirected to a login page, "+location)
	case r.From != Model && (r.Status == http.StatusSeeOther || r.Status == http.StatusNotModified):
		return nil
	}
	return settle(verdict{name: "redirect", class: Permanent},
		fmt.Sprintf("the redirect to %s was not followed; if the service has moved, configure its new address", cmp.Or(location, "another address")))
}

func settle(v verdict, message string) *report { return &report{settled: &v, message: message} }

// of completes a report with the response that it came from.
func (r *report) of(response Response) *report {
	r.Response = response
	if code := header(r.Header, "X-Amzn-Errortype"); code != "" {
		code, _, _ = strings.Cut(code, ":")
		r.words += fold(code)
		if r.code == "" && isCode(code) {
			r.code = code
		}
	}
	r.words = withGlosses(r.words)
	r.wait = r.statedWait()
	if len(r.Body) > maxWhole && strings.Contains(r.message, gap) {
		r.message = string(r.Body) // A gap may have halved a secret, which could then not be masked.
	}
	return r
}

// status is the HTTP status or, for a failure inside a 2xx, the one in the body.
// It is 0 if neither tells.
func (r *report) status() int {
	if r.Status/100 == 2 {
		return r.inner
	}
	return r.Status
}

func (r *report) decide() verdict {
	if r.settled != nil {
		return *r.settled
	}
	for _, rule := range builtin {
		if rule.when(r) {
			return r.withRejected(rule.verdict)
		}
	}
	if r.From == Model && r.status()/100 != 4 {
		return verdict{name: unrecognised, class: Transient}
	}
	return verdict{name: unrecognised, class: Permanent}
}

func (r *report) failure(v verdict) *Error {
	e := &Error{
		Class: v.class, Rule: v.name, Guessed: v.name == unrecognised, BadOutput: v.badOutput, Rejected: v.rejected,
		Status: r.Status, Code: r.code, NotRun: r.provesNotRun(v),
		Message: strings.ToValidUTF8(r.message, "\ufffd"),
	}
	switch {
	case r.Status/100 != 2:
		e.Message = fmt.Sprintf("HTTP %d: %s", r.Status, cmp.Or(e.Message, http.StatusText(r.Status), noReason))
	case e.Message == "":
		e.Message = noReason
	}
	if v.name == badArgumentsRule && workFailed(r) {
		e.Class, e.Rule = Permanent, "work-failed"
	}
	switch v.class {
	case RateLimited:
		e.RetryAfter = cmp.Or(r.wait, r.resetWait())
	case Transient:
		e.RetryAfter = r.wait
	}
	return e
}

const noReason = "the service reported a failure and gave no reason"

func (r *report) provesNotRun(v verdict) bool {
	switch {
	case v.inDoubt, r.inDoubt, r.tentative, replayed(r), partlyDone(r):
		return false
	case r.Status/100 == 2:
		return r.isRejection(v)
	case r.Status == http.StatusServiceUnavailable:
		_, stated := r.retryAfter()
		return stated
	}
	return r.Status/100 == 4
}

// isRejection tells a service that turned a call down inside a 2xx from one that
// failed while at work. A 201 or 202 says that it took the call.
func (r *report) isRejection(v verdict) bool {
	if r.Status != http.StatusOK || v.class == Transient || r.inner >= 500 || len(r.Body) > maxWhole {
		return false
	}
	if v.name == unrecognised && (r.started || noCause(r) || saysNothing(r.words)) {
		return false
	}
	return !either(lostContact, badUpstream, diedInWork, brokenTool, badResult)(r)
}

// saysNothing reports words that state a failure and no more.
func saysNothing(words string) bool {
	for word := range strings.FieldsSeq(words) {
		if word != ";" && word != "failed" && !badWords[word] {
			return false
		}
	}
	return true
}

func trim(body string) string { return strings.TrimSpace(strings.TrimPrefix(body, "\ufeff")) }

// header is [http.Header.Get] for a header whose keys need not be canonical.
func header(h http.Header, name string) string {
	for key, values := range h {
		if len(values) > 0 && strings.EqualFold(key, name) {
			return strings.TrimSpace(values[0])
		}
	}
	return ""
}
