package failure

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// Part is a kind of content in a request to a model. A provider that rejects one
// rejects every later request that still holds it, so only a repair helps.
type Part string

// The parts that a provider can reject.
const (
	// PartMedia is an image or a document. It is too large, corrupt or of a type that is not
	// supported, or the model takes no more of them, or none at all.
	PartMedia Part = "media"
	// PartReasoning is the model's earlier thinking, or a signature on it. The provider can't
	// verify it, has bound it to another conversation, or misses what belongs with it.
	PartReasoning Part = "reasoning"
	// PartArguments is the arguments of an earlier call, which are too long or not accepted.
	PartArguments Part = "arguments"
	// PartSchema is the JSON Schema of a tool's parameters.
	PartSchema Part = "schema"
)

const (
	media   = `(images?|image url|pictures?|photos?|screenshots?|pdfs?|documents?|audio|videos?|media|attachments?|inline data|file data|vision (input|content)|multi ?modal\w*)`
	mediaIs = `(too (large|big|small|many|long|much)|exceed\w*|invalid|not (a )?valid|unsupported|not (\w+ )?(supported|allowed|enabled|accepted)|only supported|corrupt\w*|truncated|malformed)`
	// undecodable is the complaint of an image library, which local servers pass on with a 500.
	undecodable = `((png|jpeg|gif|webp|image) (invalid|unknown) format|failed to (load|decode) image|(reading|identify) image file|image file is truncated)`
	// inHistory starts a path into a request's messages, in any format.
	inHistory = `(messages|input|contents) \d+`
)

// blames tells the rejected part by the place that a provider names, or by its words. The first
// that holds decides. A tool's schema comes first, since its properties may have any name.
var blames = []struct {
	part  Part
	words func(string) bool
}{
	{PartSchema, phrases(`tools \d+ (\w+ ){0,2}(parameters|input schema)`, `function declarations \d+ parameters`, `invalid function parameters`, `input schema`,
		`(invalid|unsupported) (json )?schema for (function|tool)`, `(tool|function) (\w+ ){0,3}(parameters|schema) ~ (invalid|not (a )?valid|must (be|have)|missing|unsupported|not supported)`,
		`(invalid|unsupported) (\w+ )?(tool|function) (\w+ )?schema`, `function declaration ~ schema`, `tools function parameters`, `tool function \w+ properties`,
		`(array|object) schema missing`, `json schema conversion failed`, `(tool|function) \w+ has invalid (\w+ )?schema`,
		`schema node`, `ref loops?`, `reference to undefined schema`, `requires unspecified property`, `(failed to parse|error parsing) grammar`,
		`schema produces a constraint`, `schema is too complex`, `tools \d+ (function )?description string too long`, `unsupported json schema (fields?|keywords?)`, `request content schema validation failed`)},
	{PartArguments, phrases(`tool calls \d+ function arguments`, `input \d+ arguments`, `tool use input`, `function call args`, `invalid (function|tool call) arguments`,
		`((function|tool calls?) arguments|arguments (to|of|for) (a |the )?tool call) (\w+ ){0,8}(must be|too (long|large)|exceeds?|invalid|not (a )?valid)`)},
	{PartReasoning, phrases(`thinking blocks?`, `thought signatures?`, `thinking signature`, `encrypted (content|reasoning)`, `reasoning items?`, `of type reasoning`, `(item|id) rs \w+`,
		`(reasoning content|reasoning details|thinking) ~ (passed back|preserved|missing)`, `(missing|unsupported|invalid) (the )?reasoning (content|details)`,
		inHistory+` (\w+ ){0,8}(thinking|reasoning|signature)`, `reasoning (content|details) (\w+ ){0,2}(unsupported|not (allowed|permitted|supported))`, `assistant reasoning`,
		`cannot contain (thinking|reasoning)`)},
	{PartMedia, phrases(inHistory+` (\w+ ){0,7}(image|document|pdf|inline data|file data)`, media+` ~ `+mediaIs, mediaIs+` (\w+ ){0,3}`+media,
		`(not|doesnt|dont|cannot|that) (support|accept|take)s? (\w+ ){0,2}(vision|`+media+`)`, `not an? (multi ?modal|vision|vlm)`, `required for image input`, `unknown variant (image url|file)`,
		`(could not|cannot|unable to|failed to|error (while|when)) (process|decode|load|read|identify|download|fetch|pars|open)\w* (\w+ ){0,2}`+media,
		`(at most|up to|maximum of|more than) \d+ (\w+ )?`+media, `image (data )?(\w+ ){0,2}(parse error|dimensions?|must (be|have)|does not (match|represent)|could not be)`, `unsupported mime ?type`,
		`mime ?type ~ not supported`, `document has no pages`, `invalid file`,
		media+` ~ (cannot|could not) be (decoded|processed|read|loaded)`, `image (\w+ ){0,12}(pixels|patches|width and height)`, `data uri`, undecodable,
		// A server that takes only text may not know the word for anything else.
		`only text (\w+ ){0,2}(is|are) supported`, `only supports? text`, `unexpected item type in content`, `messages \d+ content must be a string`)},
}

var isUndecodable = phrases(undecodable)

// aboutASetting matches a complaint about a setting of the request, which may use the words of
// [blames] although no change to the history would help.
var aboutASetting = phrases(`response format`, `response (json )?schema`, `text format`, `output (config|format)`, `param (include|thinking|reasoning|modalities)`,
	`response modalities`, `unsupported media type`, `image generation`, `tools \d+ (\w+ )?(type|name)`, `cache control`)

// aside starts the rest of a text that repeats the request, or lists what would be accepted.
var aside = regexp.MustCompile(`(?is)(['"]input['"]: |input_value=|expected (one of|tags)|supported (values|types) are).*`)

// blamed returns the part of the request that a model's provider objects to, or "".
func (r *report) blamed() Part {
	if r.From != Model {
		return ""
	}
	words := r.complaint()
	if aboutASetting(words) {
		return ""
	}
	for _, blame := range blames {
		if blame.words(words) {
			return blame.part
		}
	}
	return ""
}

// complaint is like the report's words, but keeps the quoted names and the paths that say where the fault is.
func (r *report) complaint() string {
	said := func(text string) string {
		return fold(aside.ReplaceAllString(link.ReplaceAllString(ends(text), " "), ""))
	}
	if !r.detail.Exists() {
		return said(r.message)
	}
	var words strings.Builder
	leaves(r.detail, func(_ string, leaf gjson.Result) {
		if words.Len() <= 2*maxRead {
			words.WriteString(said(leaf.Str))
		}
	})
	for _, path := range []string{"param", "error.param", "detail.0.loc", "message.detail.0.loc"} {
		if place := r.detail.Get(path); !isEmpty(place) {
			words.WriteString(said("param " + place.String()))
		}
	}
	return words.String()
}

// withRejected adds to a verdict the part that the provider has rejected, if there is one.
func (r *report) withRejected(v verdict) verdict {
	status := r.status()
	if v.badOutput || v.class == Refused || v.class == Quota || v.class == RateLimited || status == http.StatusUnauthorized || status == http.StatusForbidden {
		return v
	}
	switch part := r.blamed(); {
	case part == "", v.class == ContextOverflow && (part == PartReasoning || part == PartSchema):
	case v.class == Transient && status != http.StatusBadRequest &&
		(status != http.StatusInternalServerError || part != PartSchema && !isUndecodable(r.complaint())):
		// It may pass. The exceptions are a relay's 400 that speaks of a failed upstream, and a local server's 500 for what it cannot read.
	case part == PartMedia && (v.class == ContextOverflow || v.class == Permanent):
		v.rejected = part // A shorter history, or a model that takes images, may help too.
	default:
		v = verdict{name: "rejected-" + string(part), class: InvalidRequest, rejected: part}
	}
	return v
}
