package gemini

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file reads and edits the history of a client's request. Each part of a user's content is an
// item. So is each answer, whose Raw is a list of contents: Google's clients keep one for each
// chunk of a stream.

func readContents(contents []gjson.Result) (items []wire.Item) {
	// unanswered holds the calls of the last answer that have no result yet.
	var unanswered []model.Call
	for len(contents) > 0 {
		n := 0
		for n < len(contents) && isAnswer(contents[n]) {
			n++
		}
		if n > 0 {
			answer := readAnswer(contents[:n], len(items))
			items, unanswered, contents = append(items, answer), slices.Clone(answer.Made), contents[n:]
			continue
		}
		first, hasResults := len(items), false
		for _, part := range contents[0].Get("parts").Array() {
			item := wire.Item{Raw: part.Raw, Role: wire.User}
			if response := field(part, "functionResponse"); response.IsObject() {
				item, hasResults = readResult(part, takeCall(&unanswered, response)), true
			} else {
				item.Text = wire.PartText(part)
			}
			items = append(items, item)
		}
		for i := first; i < len(items); i++ {
			items[i].Aside = hasResults && items[i].Role == wire.User
		}
		contents = contents[1:]
	}
	return items
}

func isAnswer(content gjson.Result) bool {
	role := strings.ToLower(content.Get("role").Str)
	return role == "model" || role == "assistant"
}

// readAnswer reads the answer that is the nth item of a history. A call without an id gets one that
// is good only for finding its result in this request.
func readAnswer(contents []gjson.Result, n int) wire.Item {
	item := wire.Item{Role: wire.Assistant}
	var raw []string
	var text strings.Builder
	var others []any
	for _, content := range contents {
		raw = append(raw, content.Raw)
		for _, part := range content.Get("parts").Array() {
			switch call := field(part, "functionCall"); {
			case call.IsObject():
				made := readCall(call)
				made.ID = cmp.Or(made.ID, fmt.Sprintf("%dx%dunnamed", n, len(item.Made)))
				item.Made, item.Calls = append(item.Made, made), append(item.Calls, made.ID)
				item.Marks = append(item.Marks, signatureMark(part)...)
				others = append(others, schema.DigestText(made.Name, made.Arguments))
			case part.Get("thought").Bool():
			case part.Get("text").Exists():
				text.WriteString(part.Get("text").Str)
			default:
				if rest := wire.Remove(part.Raw, "thoughtSignature", "thought_signature"); len(gjson.Parse(rest).Map()) > 0 {
					others = append(others, schema.DigestText("", rest))
				}
			}
		}
	}
	// Clients move and drop the signatures on text, so only an answer without calls is known by those.
	for _, content := range contents {
		for _, part := range content.Get("parts").Array() {
			if len(item.Made) == 0 {
				item.Marks = append(item.Marks, signatureMark(part)...)
			}
		}
	}
	item.Raw, item.Text = "["+strings.Join(raw, ",")+"]", text.String()
	item.Digest = schema.Digest(item.Text, others)
	return item
}

func readCall(call gjson.Result) model.Call {
	return model.Call{ID: cmp.Or(call.Get("id").Str, call.Get(journalID).Str), Name: call.Get("name").Str,
		Arguments: cmp.Or(wire.ArgumentText(call.Get("args")), "{}")}
}

// plainSignature undoes the differences between the forms of base64. Google's Python client decodes a
// signature, and sends it back in another form than it came in.
var plainSignature = strings.NewReplacer("-", "+", "_", "/", "=", "").Replace

// placeholders are what clients send for a signature that they lack, as it is or encoded once more.
var placeholders = func() (all []string) {
	for _, word := range []string{wire.UnsignedCall, "context_engineering_is_the_way_to_go"} {
		all = append(all, plainSignature(word), plainSignature(base64.StdEncoding.EncodeToString([]byte(word))))
	}
	return all
}()

func signatureMark(part gjson.Result) []string {
	if signature := plainSignature(field(part, "thoughtSignature").Str); !slices.Contains(placeholders, signature) {
		return wire.Mark(signature)
	}
	return nil
}

// takeCall returns the id of the call that a result answers: the one with its id, or else the first of its name.
func takeCall(unanswered *[]model.Call, response gjson.Result) string {
	id := response.Get("id").Str
	i := slices.IndexFunc(*unanswered, func(call model.Call) bool { return call.ID == id })
	if i < 0 {
		i = slices.IndexFunc(*unanswered, func(call model.Call) bool { return call.Name == response.Get("name").Str })
	}
	if i >= 0 {
		id = (*unanswered)[i].ID
		*unanswered = slices.Delete(*unanswered, i, i+1)
	}
	return id
}

// wrappers are the keys under which clients put a result, since the API takes nothing but an object.
var wrappers = []string{"output", "result", "content", "return_value", "error"}

func readResult(part gjson.Result, id string) wire.Item {
	function := field(part, "functionResponse")
	response := function.Get("response")
	item := wire.Item{Raw: part.Raw, Role: wire.Result, Calls: []string{id}, Text: response.String()}
	fields := response.Map()
	if fields["name"].Str == function.Get("name").Str { // Some clients repeat the tool's name.
		delete(fields, "name")
	}
	for _, key := range wrappers {
		if value, ok := fields[key]; ok && len(fields) == 1 {
			item.Text, item.Envelope, item.IsError = value.Raw, response.Raw, key == "error" && wire.Present(value)
			if value.Type == gjson.String {
				item.Text = value.Str
			}
		}
	}
	for attachment := range wire.Elements(function.Get("parts")) {
		item.Text += wire.Placeholder(attachment)
	}
	return item
}

func (dialect) WithItems(req *wire.Request, items []wire.Item) string {
	var contents []any
	var results, others []json.RawMessage
	flush := func() {
		if len(results)+len(others) > 0 {
			contents = append(contents, wire.Object{"role": "user", "parts": append(results, others...)})
		}
		results, others = nil, nil
	}
	var shown map[string]string
	for _, item := range items {
		switch item.Role {
		case wire.Assistant:
			flush()
			for content := range wire.Elements(gjson.Parse(item.Raw)) {
				contents = append(contents, wire.Raw(content.Raw))
			}
			shown = shownIDs(item)
		case wire.Result:
			results = append(results, wire.Raw(paired(item, shown)))
			for _, part := range item.Attached {
				others = append(others, wire.Raw(part))
			}
		default:
			if len(results) > 0 && !item.Aside {
				flush()
			}
			others = append(others, wire.Raw(item.Raw))
		}
	}
	flush()
	return wire.Set(req.Body, "contents", contents)
}

// shownIDs holds, for each of an answer's calls, the id that the model sees. Most are empty.
func shownIDs(answer wire.Item) map[string]string {
	shown, n := map[string]string{}, 0
	for content := range wire.Elements(gjson.Parse(answer.Raw)) {
		for _, part := range content.Get("parts").Array() {
			if call := field(part, "functionCall"); call.IsObject() && n < len(answer.Calls) {
				shown[answer.Calls[n]] = call.Get("id").Str
				n++
			}
		}
	}
	return shown
}

// paired gives a result the id that its call has in this history, since either of them may come from
// the journal and the other from a client that drops ids or makes up its own.
func paired(result wire.Item, shown map[string]string) string {
	path := spelling(gjson.Parse(result.Raw), "functionResponse") + ".id"
	switch id, ok := shown[result.Calls[0]]; {
	case !ok || id == gjson.Get(result.Raw, path).Str:
		return result.Raw
	case id == "":
		return wire.Remove(result.Raw, path)
	default:
		return wire.Set(result.Raw, path, id)
	}
}

func (dialect) Foreign(item wire.Item) []wire.Item {
	var parts []json.RawMessage
	signed := false
	for content := range wire.Elements(gjson.Parse(item.Raw)) {
		for _, part := range content.Get("parts").Array() {
			raw := wire.Remove(part.Raw, "thoughtSignature", "thought_signature")
			if field(part, "functionCall").IsObject() && !signed {
				raw, signed = wire.Set(raw, "thoughtSignature", wire.UnsignedCall), true
			}
			if !part.Get("thought").Bool() && !isEmpty(gjson.Parse(raw)) {
				parts = append(parts, wire.Raw(raw))
			}
		}
	}
	if len(parts) == 0 {
		return nil
	}
	item.Raw = wire.Encode([]wire.Object{{"role": "model", "parts": parts}})
	return []wire.Item{item}
}

// isEmpty reports whether a part holds nothing but empty text.
func isEmpty(part gjson.Result) bool {
	for _, value := range part.ForEach {
		if wire.Present(value) {
			return false
		}
	}
	return true
}

func (d dialect) ResultItem(answer string, result *model.Result) wire.Item {
	named := model.Result{Text: result.Text, IsError: result.IsError}
	for _, call := range d.Calls(answer) {
		if call.ID == result.CallID {
			named.Name = call.Name
		}
	}
	part := writeInput(wire.Turn{Results: []model.Result{named}}, nil)[0]
	item := readResult(gjson.Parse(wire.Encode(part)), result.CallID)
	for _, media := range result.Media {
		if readsMedia(media.Type) {
			item.Attached = append(item.Attached, wire.Encode(writePart(model.Part{Media: &media})))
		}
	}
	return item
}

func (dialect) NoteItem(text string) wire.Item {
	return wire.Item{Raw: wire.Encode(wire.Object{"text": text})}
}
