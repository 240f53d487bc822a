package model

import (
	"encoding/json"
	"strings"
)

// Role says who wrote a message.
type Role string

// The roles. A ToolResults message follows each Assistant message that has
// calls, and holds one result for each, in the same order.
const (
	User        Role = "user"
	Assistant   Role = "assistant"
	ToolResults Role = "tool"
)

// Message is one entry of a conversation.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts"`
	// Origin is the [Info.ID] of the model that wrote an Assistant message.
	Origin string `json:"origin,omitempty"`
}

// Part is a piece of a message. At most one of Text, Media, Call and Result is
// set.
type Part struct {
	Text   string  `json:"text,omitempty"`
	Media  *Media  `json:"media,omitempty"`
	Call   *Call   `json:"call,omitempty"`
	Result *Result `json:"result,omitempty"`
	// Opaque is what the provider wants back unchanged: a reasoning block when
	// it stands alone, or the signature of the text or call beside it. An
	// adapter sends it only to the message's Origin.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Media is an image or another binary document.
type Media struct {
	// Type is a media type, such as "image/png".
	Type string `json:"type"`
	Data []byte `json:"data"`
}

// Call is a model's request to run a tool.
type Call struct {
	// ID is the provider's. In a request it is never empty and is unique within
	// its message, but may repeat across messages.
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
	// Arguments is the text that the model wrote, which in an answer need not
	// be JSON. In a request it is always a JSON object.
	Arguments string `json:"arguments"`
}

// Result answers a [Call].
type Result struct {
	CallID  string  `json:"call_id"`
	Name    string  `json:"name"`
	Text    string  `json:"text"`
	Media   []Media `json:"media,omitempty"`
	IsError bool    `json:"is_error,omitempty"`
}

// Text joins the text of parts.
func Text(parts []Part) string {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text)
	}
	return text.String()
}

// Calls returns the calls among parts, in order.
func Calls(parts []Part) []Call {
	var calls []Call
	for _, part := range parts {
		if part.Call != nil {
			calls = append(calls, *part.Call)
		}
	}
	return calls
}
