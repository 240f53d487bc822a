package responses

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
)

// singleTools are the types of tool that offer nothing but themselves. The provider adds a date or
// "preview" to some of them.
var singleTools = []string{"function", "custom", "web_search", "file_search", "code_interpreter", "image_generation",
	"computer", "shell", "local_shell", "apply_patch"}

// offer records a list of tools, and the tools of each namespace in it.
func offer(req *wire.Request, tools gjson.Result) {
	for tool := range wire.Elements(tools) {
		kind, inner := cmp.Or(tool.Get("type").Str, "function"), tool.Get("tools")
		req.Offer(cmp.Or(tool.Get("name").Str, kind), tool.Get("description").Str)
		offer(req, inner)
		listed := wire.IsKind(kind, singleTools) || kind == "namespace" && wire.Present(inner)
		req.Unlisted = req.Unlisted || !listed || tool.Get("defer_loading").Bool()
	}
}

// offerFromItem records the tools that an item of the history adds to the request's own.
func offerFromItem(req *wire.Request, from gjson.Result, item wire.Item) {
	switch kind := from.Get("type").Str; {
	case kind == "additional_tools":
		offer(req, from.Get("tools"))
	case kind == "compaction" || strings.HasPrefix(kind, "tool_search"):
		// The tools that a search has loaded stay on offer, even once the history is compacted.
		req.Unlisted = true
	case item.Role == wire.Reference:
		// Messages, reasoning and function calls hold no tools, but another stored item may.
		prefix, _, _ := strings.Cut(item.Marks[0], "_")
		req.Unlisted = req.Unlisted || !slices.Contains([]string{"msg", "rs", "fc"}, prefix)
	}
}
