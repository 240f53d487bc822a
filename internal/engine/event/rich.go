package event

import "encoding/json"

// Rich is what a tool has returned besides text and media. It is masked, and nothing in it is ever restored.
type Rich struct {
	// Structured and Blocks are as in a route's result.
	Structured string `json:"structured,omitempty"`
	Blocks     string `json:"blocks,omitempty"`
	// Text is the tool's own text, if the result's text has had some of Structured added to it.
	Text *string `json:"text,omitempty"`
}

// ForCode returns the form in which code should read a result with this text: the tool's own text if that
// is JSON, and otherwise its data. The receiver may be nil.
func (r *Rich) ForCode(text string) string {
	if r == nil {
		return text
	}
	if r.Text != nil {
		text = *r.Text
	}
	// A server whose tool returns a plain value wraps it like this, since the data must be an object.
	var members map[string]json.RawMessage
	wrapped := r.Text == nil && json.Unmarshal([]byte(r.Structured), &members) == nil && len(members) == 1 && members["result"] != nil
	if r.Structured == "" || wrapped || json.Valid([]byte(text)) {
		return text
	}
	return r.Structured
}
