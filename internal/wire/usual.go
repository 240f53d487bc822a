package wire

import (
	"net/http"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Usual has the methods of a [Dialect] in which most formats agree.
type Usual struct{}

// WithModel implements [Dialect].
func (Usual) WithModel(body, model string) string { return Set(body, "model", model) }

// WithOption implements [Dialect].
func (Usual) WithOption(body, name, value string) string {
	if value == "null" {
		return Remove(body, gjson.Escape(name))
	}
	body, _ = sjson.SetRaw(body, gjson.Escape(name), value)
	return body
}

// Reply implements [Dialect].
func (Usual) Reply(answer string) string { return answer }

// Idle implements [Dialect].
func (Usual) Idle() string { return ": waiting\n\n" }

// ErrorEvent implements [Dialect].
func (Usual) ErrorEvent(body string) Event { return Event{Name: "error", Data: body} }

// OpenAIDialect has the methods of a [Dialect] that both of OpenAI's formats share.
type OpenAIDialect struct{ Usual }

// NoteItem implements [Dialect].
func (OpenAIDialect) NoteItem(text string) Item {
	return Item{Raw: Encode(Object{"role": "user", "content": text})}
}

// Error implements [Dialect].
func (OpenAIDialect) Error(status int, code, message string) string {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return Encode(Object{"error": Object{"message": message, "type": kind, "param": nil, "code": code}})
}
