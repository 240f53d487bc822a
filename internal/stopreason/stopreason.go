// Package stopreason knows which of the providers' reasons for ending an answer mean
// that the answer must be discarded, and that none of its calls may run.
//
// One table serves every format, because proxies such as OpenRouter and LiteLLM pass
// one provider's reasons on in another's format.
package stopreason

import "strings"

// Kind is what a reason says about an answer.
type Kind int

// The kinds of reason.
const (
	// Usable is every reason that is not listed. Servers have many words for an
	// ordinary end, and an answer that reached its output limit is usable too.
	Usable Kind = iota
	// Refused means that the model or a filter refused the content.
	Refused
	// MalformedCall means that the server could not accept a call that the model wrote.
	MalformedCall
	// SchemaMismatch means that the output broke a schema that the server was to enforce.
	SchemaMismatch
	// ContextFull means that the answer reached the end of the context window.
	ContextFull
	// Abandoned means that the server gave up on the answer.
	Abandoned
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Of returns the kind of a reason, ignoring its case and the separators in it.
func Of(reason string) Kind {
	reason = separators.Replace(strings.ToLower(reason))
	// Gemini's Chat Completions joins two reasons, as in "content_filter: OTHER".
	switch {
	case strings.Contains(reason, "malformedfunctioncall"):
		return MalformedCall
	case strings.HasPrefix(reason, "contentfilter"):
		return Refused
	}
	switch reason {
	case "refusal", "safety", "recitation", "language", "blocklist", "prohibitedcontent", "spii", "modelarmor", "escalation",
		"imagesafety", "imageprohibitedcontent", "imagerecitation", "sensitive", "guardrailintervened", "errortoxic":
		return Refused
	case "unexpectedtoolcall", "toomanytoolcalls", "malformedtooluse", "malformedmodeloutput", "toolusefailed":
		return MalformedCall
	case "schemaenforcementfailed":
		return SchemaMismatch
	case "modelcontextwindowexceeded", "errorlimit":
		return ContextFull
	case "error", "abort", "aborted", "cancelled", "canceled", "timeout", "servertimeout", "networkerror",
		"insufficientsystemresource", "malformedresponse":
		return Abandoned
	}
	return Usable
}
