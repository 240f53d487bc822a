package gateway

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
)

// isBlank reports whether an answer holds nothing but reasoning and white space. One that holds
// anything else, such as an image or the work of a hosted tool, is an answer although it has no text.
func isBlank(d wire.Dialect, answer string) bool {
	for _, item := range d.AnswerItems(answer) {
		if slices.ContainsFunc(d.Foreign(item), func(bare wire.Item) bool { return hasContent(gjson.Parse(bare.Raw)) }) {
			return false
		}
	}
	return true
}

// framing are the fields that even an empty message has.
var framing = []string{"role", "type", "id", "status", "phase"}

func hasContent(value gjson.Result) bool {
	if value.Type != gjson.JSON {
		return strings.TrimSpace(value.Str) != ""
	}
	for key, inner := range value.ForEach {
		if !slices.Contains(framing, key.Str) && hasContent(inner) {
			return true
		}
	}
	return false
}
