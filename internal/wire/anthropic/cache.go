package anthropic

import (
	"bytes"
	"slices"

	"github.com/belay/belay/internal/wire"
)

// markForCache asks the provider to cache a request, so that the next turn pays a fraction for
// what it repeats. It marks blocks, because Bedrock and Vertex AI reject the API's other way, a
// field at the top. A request may have four marks, and gets up to three.
func markForCache(to wire.Target, system []wire.Object, tools []any, messages []wire.Object) {
	for name, value := range to.Options {
		if name == wire.CacheField || bytes.Contains(value, []byte(`"`+wire.CacheField+`"`)) {
			return // The user has taken charge.
		}
	}
	// The tools and then the instructions start every request, in other runs too.
	if len(system) > 0 {
		markLast([]any{system[len(system)-1]})
	} else {
		markLast(tools)
	}
	// The provider looks only 20 blocks back from a mark, and one turn can add more than that.
	// So the place at which the last request ended is marked as well.
	marked := 0
	for _, message := range slices.Backward(messages) {
		if content, ok := message["content"].([]any); ok && message["role"] == "user" && marked < 2 {
			markLast(content)
			marked++
		}
	}
}

func markLast(blocks []any) {
	if len(blocks) == 0 {
		return
	}
	if block, ok := blocks[len(blocks)-1].(wire.Object); ok {
		block[wire.CacheField] = wire.Object{"type": "ephemeral"}
	}
}
