package placeholder

import (
	"bytes"
	"encoding/json"
	"regexp"
)

var (
	// aboutSearch matches the members that a search may answer with beside its list.
	aboutSearch = regexp.MustCompile(`(?i)^(object|kind|url|ok|success|status|code|msg|message|done|meta(data)?|_?links|limit|offset|size|@odata.*|request_?id)$|` +
		`(^|_)count|total|pag(e|in)|cursor|next|prev|more`)
	// hitsName is the name of a list that is unlikely to be a part of one thing, as its items may be.
	hitsName = regexp.MustCompile(`^(data|results|records|hits)$`)
)

// pickFound is [pick] for what a check has answered, which may be a search that found one thing.
// It returns nil if the path could mean either the search or that thing.
func pickFound(answer, path string) json.RawMessage {
	direct := pick(answer, path)
	if path == "" {
		return direct
	}
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(answer), &members) != nil {
		members = map[string]json.RawMessage{"data": json.RawMessage(answer)}
	}
	var inHit json.RawMessage
	others := 0
	for name, value := range members {
		if aboutSearch.MatchString(name) && !bytes.HasPrefix(value, []byte("[")) {
			continue
		}
		others++
		var list []json.RawMessage
		if json.Unmarshal(value, &list) != nil || len(list) == 0 {
			continue
		}
		part := pick(string(list[0]), path)
		if direct != nil && part != nil && hitsName.MatchString(name) && !bytes.Equal(direct, part) {
			return nil
		}
		if len(list) == 1 {
			inHit = part
		}
	}
	if direct == nil && others == 1 {
		return inHit
	}
	return direct
}
