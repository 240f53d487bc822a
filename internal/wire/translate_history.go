package wire

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// This file builds the history of a [Portable].

// Instruct adds system text.
func (p *Portable) Instruct(text string) {
	if !Blank(text) {
		p.system = append(p.system, text)
	}
}

// System adds a system message. Most formats have room for those only at the start, so a later one keeps its
// place as the user's words. Moving it up would change all that the model's cache and signatures rest on.
func (p *Portable) System(parts []model.Part) {
	if len(p.Messages) > 0 || slices.ContainsFunc(parts, func(part model.Part) bool { return part.Media != nil }) {
		p.Say(model.User, parts...)
		return
	}
	p.Instruct(joinText(parts, "\n\n"))
}

// Say adds parts to the history. Those of one role in a row make one message.
func (p *Portable) Say(role model.Role, parts ...model.Part) {
	if len(parts) == 0 {
		return
	}
	if n := len(p.Messages); n == 0 || p.Messages[n-1].Role != role {
		p.Messages = append(p.Messages, model.Message{Role: role})
	}
	last := &p.Messages[len(p.Messages)-1]
	last.Parts = append(last.Parts, parts...)
}

// Called adds the nth call of an item to the history.
func (p *Portable) Called(item Item, n int, tool ClientTool, arguments string) {
	call := &model.Call{Name: tool.alias(), Arguments: HistoryArguments(arguments)}
	if n < len(item.Calls) {
		call.ID = item.Calls[n]
	}
	if tool.FreeText {
		call.Arguments = Encode(Object{freeTextField: arguments})
	}
	p.Say(model.Assistant, model.Part{Call: call})
}

// Returned adds the result that an item is, with its content.
func (p *Portable) Returned(item Item, content []model.Part) {
	if len(item.Calls) == 0 {
		p.Refuse("a result that names no call")
		return
	}
	result := &model.Result{CallID: item.Calls[0], Text: joinText(content, "\n"), IsError: item.IsError}
	for _, part := range content {
		if part.Media != nil {
			result.Media = append(result.Media, *part.Media)
		}
	}
	p.Say(model.ToolResults, model.Part{Result: result})
}

func joinText(parts []model.Part, separator string) string {
	var texts []string
	for _, part := range parts {
		if part.Text != "" {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, separator)
}

// orderResults puts results in the order of their calls, by which Gemini pairs them.
func (p *Portable) orderResults() {
	var place map[string]int
	for _, message := range p.Messages {
		switch message.Role {
		case model.Assistant:
			place = map[string]int{}
			for i, call := range model.Calls(message.Parts) {
				place[call.ID] = i
			}
		case model.ToolResults:
			slices.SortStableFunc(message.Parts, func(a, b model.Part) int { return cmp.Compare(place[a.Result.CallID], place[b.Result.CallID]) })
		}
	}
}

// Content reads content that is a string or a list, each of whose elements read turns into parts.
func (p *Portable) Content(content gjson.Result, read func(*Portable, gjson.Result) []model.Part) (parts []model.Part) {
	if !content.IsArray() {
		return TextPart(content.String())
	}
	for element := range Elements(content) {
		if element.Type == gjson.String {
			parts = append(parts, TextPart(element.Str)...)
		} else {
			parts = append(parts, read(p, element)...)
		}
	}
	return parts
}

// TextPart returns text as a part, or nothing if it is empty.
func TextPart(text string) []model.Part {
	if text == "" {
		return nil
	}
	return []model.Part{{Text: text}}
}

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "", " ", "").Replace

// Inline returns media that is given in base64. A text file becomes text, which every model reads.
func (p *Portable) Inline(mediaType, encoded string) []model.Part {
	data, err := base64.RawStdEncoding.DecodeString(toStandardBase64(encoded))
	mediaType, _, _ = strings.Cut(strings.ToLower(mediaType), ";")
	switch {
	case err != nil || len(data) == 0:
		p.Refuse("an attachment that is not base64")
		return nil
	case (strings.HasPrefix(mediaType, "text/") || mediaType == "application/json") && utf8.Valid(data):
		return TextPart(string(data))
	case !strings.HasPrefix(mediaType, "image/") && mediaType != PDF:
		p.Refuse("an attachment of type %.60q", mediaType)
		return nil
	case mediaType == "image/jpg":
		mediaType = "image/jpeg"
	}
	return []model.Part{{Media: &model.Media{Type: mediaType, Data: data}}}
}

// SomeImage is the media type under which an image stands in a history while only its URL is known.
const SomeImage = "image/png"

// Attachment returns the media at a URL, which is a PDF or [SomeImage] unless a "data:" URL says otherwise.
// Belay never fetches a URL. A few bytes hold its place, and the written request gets the URL for them.
func (p *Portable) Attachment(mediaType, address string) []model.Part {
	if rest, ok := strings.CutPrefix(address, "data:"); ok {
		mediaType, encoded, _ := strings.Cut(rest, ";base64,")
		return p.Inline(mediaType, encoded)
	}
	if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		p.Refuse("a file that its provider stores")
		return nil
	}
	standIn := sha256.Sum256([]byte(address))
	p.links[string(standIn[:])] = address
	return []model.Part{{Media: &model.Media{Type: mediaType, Data: standIn[:]}}}
}

// allMedia yields the media of the history, with the role of its message.
func (p *Portable) allMedia(yield func(model.Role, model.Media) bool) {
	for _, message := range p.Messages {
		for _, part := range message.Parts {
			if part.Media != nil && !yield(message.Role, *part.Media) {
				return
			}
			if part.Result != nil && slices.ContainsFunc(part.Result.Media, func(media model.Media) bool { return !yield(message.Role, media) }) {
				return
			}
		}
	}
}

// checkMedia refuses the media for which [HistoryRules.Adapt] would put a note. Belay's own
// loop goes on with that note, but a client could not tell that the model had seen nothing.
func (p *Portable) checkMedia(to Translator) {
	for role, media := range p.allMedia {
		address, isLink := p.links[string(media.Data)]
		switch {
		case role == model.Assistant:
			p.Refuse("an attachment in an earlier answer")
		case !to.Reads(media.Type):
			p.Refuse("an attachment of type %.60q", media.Type)
		case isLink:
			if written, _ := to.Link(media, address); written == "" {
				p.Refuse("an attachment that is given by its URL")
			}
		}
	}
}

func (p *Portable) withLinks(to Translator, body Object) Object {
	var pairs []string
	for _, media := range p.allMedia {
		if address, isLink := p.links[string(media.Data)]; isLink {
			written, linked := to.Link(media, address)
			pairs = append(pairs, written, linked)
		}
	}
	if len(pairs) == 0 {
		return body
	}
	return Object{}.Merge(Raw(strings.NewReplacer(pairs...).Replace(Encode(body))))
}

// SayErrors moves the mark of each failed call into its result's text, for a format that has no other place for it.
func (p *Portable) SayErrors() {
	for _, message := range p.Messages {
		for _, part := range message.Parts {
			if result := part.Result; result != nil && result.IsError {
				result.Text, result.IsError = "Error: "+result.Text, false
			}
		}
	}
}
