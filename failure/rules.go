package failure

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	unrecognised     = "unrecognised"
	badArgumentsRule = "bad-arguments"
)

var badOutput = verdict{name: "bad-output", class: InvalidRequest, badOutput: true}

// builtin gives a class to a failure. The first rule that holds decides. Words
// come before statuses, because one status covers many kinds of failure: 429 is
// also spent credit, and 400 also a bad key.
var builtin = []struct {
	verdict
	when test
}{
	// Something other than the service, or than this request, has answered.
	{is("challenge", Permanent), either(hasHeader("Cf-Mitigated"), hasHeader("X-Amzn-Waf-Action"))},
	{doubt("key-in-use", Transient), all(not(serverSide), stillRunning)},
	{doubt("key-reused", Permanent), all(not(serverSide), keyReused)},
	{is("replayed-error", Permanent), all(replayed, serverSide)},

	// The request's size or content.
	{is("larger-than-limit", ContextOverflow), largerThanLimit},
	{is("context-window", ContextOverflow), all(not(status(429)), not(shortLimit), either(contextFull, all(fromModel, not(throttled), promptTooLong)))},
	{is("too-large", ContextOverflow), all(not(status(429)), not(throttled), tooLarge)},
	{badOutput, all(fromModel, unreadableOutput)},
	{is("content-policy", Refused), againstPolicy},
	{is("declined", Permanent), all(not(fromModel), not(status(401, 429)), not(serverSide), declined)},

	// The account and its limits.
	{is("anonymous", Auth), anonymous},
	{is("no-credit", Quota), either(neverRefills, all(status(429), says(`limit 0`)))},
	{is("limit-with-wait", RateLimited), all(either(status(402), longLimit, outOfCredit, overQuota), usableWait)},
	{is("long-limit", Quota), longLimit},
	{is("short-limit", RateLimited), shortLimit},
	{is("no-credit", Quota), outOfCredit},
	{is("busy", Transient), busy},
	{is("throttled", RateLimited), throttled},
	{is("quota", Quota), overQuota},
	{is("throttled", RateLimited), either(status(420, 429), all(status(418), hasHeader("Retry-After")), all(status(403), either(hasHeader("Retry-After"), noneRemaining)))},
	{is("bad-key", Auth), either(badKey, func(r *report) bool { return badToken(r.words) })},
	{is("region", Permanent), wrongRegion},
	{is("credentials", Auth), either(status(401, 407, 511), all(not(serverSide), not(status(404)), not(outOfBounds), notAllowed))},

	// What the service lacks, or says about retrying.
	{is("unsupported", Permanent), either(all(fromModel, noSuchModel), noSuchOperation, all(serverSide, notSupported))},
	{is("told-to-retry", Transient), toldToRetry("true")},
	{is("told-not-to-retry", Permanent), all(serverSide, toldToRetry("false"))},
	{is("client-fault", InvalidRequest), either(says(`client fault`), all(fromModel, badHistory))},
	{is("outage", Transient), either(all(not(status(403, 404)), not(serverSide), outage), all(status(403), plainOutage))},
	{is("wrong-state", Permanent), all(not(fromModel), not(serverSide), wrongState)},

	// The status.
	{is("payment-required", Quota), status(402, 507)},
	{is("forbidden", Auth), either(status(403), all(status(0), says(`forbidden`)))},
	{is("too-large", ContextOverflow), status(413, 414, 431)},
	{is("not-found", Permanent), all(fromModel, status(404))},
	{is("not-found", InvalidRequest), status(404)},
	{is("bad-request", InvalidRequest), status(400, 416, 422)},
	{is("try-again", Transient), status(408, 421, 423, 425, 498)},
	{doubt("cancelled", Transient), status(499)},
	{is("unusable", Permanent), status(405, 406, 410, 411, 412, 415, 426, 428, 451, 501, 505, 508, 525, 526)},
	{is("server-error", Transient), serverSide},

	// Words that say little, for failures whose status says less.
	{is("try-again", Transient), either(hasHeader("Retry-After"), all(status(409), says(`try again`, `retry`, `concurrent\w*`, `aborted`, `locked`)))},
	{is("broken-tool", Permanent), brokenTool},
	{is("outage", Transient), badUpstream},
	{is(badArgumentsRule, InvalidRequest), badArguments},
	{is("outage", Transient), says(`time ?outs?`, `unavailable`, `internal`, `unexpected error`, `unknown error`, `fatal error`, `try again`, `retry`)},
}

type test func(*report) bool

func is(name string, class Class) verdict { return verdict{name: name, class: class} }

func doubt(name string, class Class) verdict { return verdict{name: name, class: class, inDoubt: true} }

func says(patterns ...string) test {
	matches := phrases(patterns...)
	return func(r *report) bool { return matches(r.words) }
}

func status(codes ...int) test {
	return func(r *report) bool { return slices.Contains(codes, r.status()) }
}

func hasHeader(name string) test {
	return func(r *report) bool { return header(r.Header, name) != "" }
}

func not(t test) test { return func(r *report) bool { return !t(r) } }

func all(tests ...test) test {
	return func(r *report) bool { return !slices.ContainsFunc(tests, func(t test) bool { return !t(r) }) }
}

func either(tests ...test) test {
	return func(r *report) bool { return slices.ContainsFunc(tests, func(t test) bool { return t(r) }) }
}

func fromModel(r *report) bool { return r.From == Model }

func serverSide(r *report) bool { return r.status() >= 500 }

func noneRemaining(r *report) bool { return header(r.Header, "X-Ratelimit-Remaining") == "0" }

// replayed holds for the stored outcome of an earlier request with the same key.
func replayed(r *report) bool {
	return slices.ContainsFunc([]string{"Idempotent-Replayed", "Idempotency-Replayed", "X-Idempotent-Replayed"},
		func(name string) bool { return strings.EqualFold(header(r.Header, name), "true") })
}

func toldToRetry(answer string) test {
	return func(r *report) bool {
		told := slices.ContainsFunc([]string{"X-Should-Retry", "Stripe-Should-Retry", "Transient-Error"},
			func(name string) bool { return strings.EqualFold(header(r.Header, name), answer) })
		leaves(r.detail, func(name string, leaf gjson.Result) {
			told = told || leaf.Raw == answer && (name == "retryable" || name == "retriable" || name == "istransient" && answer == "true")
		})
		return told
	}
}

// usableWait holds if waiting as told would clear the limit. Google states the
// same few seconds for a spent day as for a spent minute.
func usableWait(r *report) bool {
	if strings.Contains(r.words, "quota failure") && longLimit(r) {
		return false
	}
	return r.wait > 0 || noneRemaining(r) && r.resetWait() > 0
}

var limitAndRequest = regexp.MustCompile(`limit (\d+) (?:used \d+ )?requested (\d+)`)

// largerThanLimit holds for a request that exceeds a rate limit all by itself.
func largerThanLimit(r *report) bool {
	m := limitAndRequest.FindStringSubmatch(r.words)
	if m == nil {
		return false
	}
	limit, _ := strconv.ParseFloat(m[1], 64)
	requested, _ := strconv.ParseFloat(m[2], 64)
	return limit > 0 && requested > limit
}
