package failure

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// set is a set of names.
type set map[string]bool

func names(list string) set {
	s := set{}
	for name := range strings.FieldsSeq(list) {
		s[name] = true
	}
	return s
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// plain normalises a name, so that error_code, errorCode and Error-Code are the same.
func plain(name string) string { return separators.Replace(strings.ToLower(name)) }

var (
	messageNames = names(`message msg errormessage errormsg errmsg errordescription errorsummary errortext errorinfo
		detail description info statusmessage statusmsg faultstring`)
	codeNames   = names(`code errorcode errcode errno status statuscode httpstatus httpstatuscode httpcode responsecode`)
	wrapperName = names(`error errors errormessages usererrors fault`)
	// echoNames hold parts of the request, the model's output or links. They are
	// shown, but the rules do not read them.
	echoNames = names(`param parameter field fields path loc location pointer property input value instance query request
		flaggedinput failedgeneration doc docs docurl documentationurl moreinfo help links url href stack stacktrace trace
		traceback source resource contentfilterresult contentfilterresults ratelimit domain id requestid`)
)

// isEmpty reports whether a value is missing, null, or an empty string, list or object.
func isEmpty(value gjson.Result) bool {
	switch value.Type {
	case gjson.Null:
		return true
	case gjson.String:
		return value.Str == ""
	case gjson.JSON:
		return len(value.Raw) < 2 || strings.TrimSpace(value.Raw[1:len(value.Raw)-1]) == ""
	}
	return false
}

// leaves visits each string, number and boolean, except under the members in echoNames.
// It passes the plain name of the nearest member that holds the value, and stops after
// a few hundred values.
func leaves(root gjson.Result, visit func(name string, leaf gjson.Result)) {
	left := 500
	var walk func(name string, value gjson.Result, depth int)
	walk = func(name string, value gjson.Result, depth int) {
		left--
		switch {
		case echoNames[name] || depth > maxDepth || isEmpty(value):
		case value.Type != gjson.JSON:
			visit(name, value)
		default:
			value.ForEach(func(key, member gjson.Result) bool {
				walk(cmp.Or(plain(key.Str), name), member, depth+1)
				return left > 0
			})
		}
	}
	walk("", root, 0)
}

// describeJSON reads a JSON value that is known to report a failure.
func describeJSON(detail gjson.Result) *report {
	found := &report{detail: detail, code: codeIn(detail), message: explain(detail, 0)}
	var words strings.Builder
	mentioned := 0
	leaves(detail, func(name string, leaf gjson.Result) {
		if codeNames[name] {
			found.inner = cmp.Or(found.inner, impliedStatus(leaf.Int()))
		}
		if leaf.Type != gjson.String || words.Len() > 2*maxRead {
			return
		}
		text := leaf.Str
		if name == "type" && strings.Contains(text, "/") { // A problem type is a URL that ends in a code.
			text = text[strings.LastIndexAny(text, "/#")+1:]
		}
		words.WriteString(fold(withoutEchoes(text)))
		mentioned = cmp.Or(mentioned, statusIn(text))
	})
	found.words, found.inner = words.String(), cmp.Or(found.inner, mentioned)
	return found
}

// impliedStatus gives the HTTP status that an error's number stands for, or 0.
func impliedStatus(code int64) int {
	switch {
	case code >= 400 && code <= 599:
		return int(code)
	// The rest are JSON-RPC's.
	case code == -32700, code == -32600, code == -32602:
		return http.StatusBadRequest
	case code == -32601:
		return http.StatusMethodNotAllowed
	case code == -32603:
		return http.StatusInternalServerError
	}
	return 0
}

// explain writes a JSON error as its message, followed by its other members in
// brackets. Strings are decoded, so that an echoed secret can be found in them.
func explain(value gjson.Result, depth int) string {
	if value.Type == gjson.String {
		return value.Str
	}
	if value.Type != gjson.JSON || depth > maxDepth {
		return value.Raw
	}
	var lead, rest []string
	for key, member := range value.ForEach {
		name := plain(key.Str)
		switch {
		case isEmpty(member), flagNames[name] && member.IsBool(), member.Str == "error" && name != "":
		case value.IsArray(), messageNames[name], wrapperName[name] && member.Type != gjson.Number && !member.IsBool():
			lead = append(lead, explain(member, depth+1))
		default:
			rest = append(rest, key.Str+": "+explain(member, depth+1))
		}
	}
	if lead == nil || rest == nil {
		return strings.Join(lead, "; ") + strings.Join(rest, ", ")
	}
	return strings.Join(lead, "; ") + " (" + strings.Join(rest, ", ") + ")"
}
