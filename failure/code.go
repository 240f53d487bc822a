package failure

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// codePaths are where services put the code of a failure, the most specific first.
var codePaths = []string{
	"error.decline_code", "decline_code", // Stripe
	"error.details.error_code",                    // Anthropic
	"error.details.#(reason).reason",              // Google
	"error.data.code",                             // JSON-RPC
	"errors.0.extensions.code", "extensions.code", // GraphQL
	"error.code", "error.error_code", "errors.0.code", "error_code", "errorCode", "errcode", "code",
	"error.metadata.error_type", "error.error_type", "error_type", "errorType", "error.type", "error.status", "__type",
	"error", // OAuth and Slack
}

// isCode matches up to 64 printable bytes. Text with a space in it is a message.
var isCode = matcher(`^[!-~]{1,64}$`)

// codeIn returns the code in the JSON that describes a failure, or "" if there is none.
func codeIn(detail gjson.Result) string {
	if detail.IsArray() {
		detail = detail.Get("0")
	}
	// A number says less than a name, and an HTTP status says nothing new.
	var number string
	for _, path := range codePaths {
		value := detail.Get(path)
		code := lastSegment(value.String())
		n, err := strconv.Atoi(code)
		switch {
		case value.Type != gjson.String && value.Type != gjson.Number || !isCode(code):
		case err != nil:
			return code
		case n != 0 && (n < 100 || n > 599):
			number = cmp.Or(number, code)
		}
	}
	// Any object may have a type, so this one counts only if it is a problem's URL or
	// the name of an error.
	kind := detail.Get("type").Str
	if code := lastSegment(kind); isCode(code) && (code != kind || len(kind) > len("error") && strings.HasSuffix(strings.ToLower(kind), "error")) {
		return code
	}
	return number
}

// lastSegment returns the end of a code that is written as a URL or with AWS's
// namespace, such as "com.amazon.coral#ThrottlingException".
func lastSegment(code string) string {
	if strings.Contains(code, "://") || strings.Contains(code, "#") && !strings.Contains(code, " ") {
		return code[strings.LastIndexAny(code, "/#")+1:]
	}
	return code
}
