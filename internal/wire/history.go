package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/model"
)

// These texts fill in for an empty message or result, which strict providers reject.
const (
	continuePrompt = "Continue."
	noOutput       = "(no output)"
)

const (
	// PDF is the media type of a PDF document.
	PDF = "application/pdf"
	// PDFName is for OpenAI, which wants every file named.
	PDFName = "attachment.pdf"
	// UnsignedCall is the placeholder that Gemini accepts as the signature of a call
	// that another model made.
	UnsignedCall = "skip_thought_signature_validator"
)

// Turn is what one side says before the other speaks.
type Turn struct {
	Assistant bool
	// Results answer the calls of the turn before, and precede Parts.
	Results []model.Result
	Parts   []model.Part
}

// HistoryRules say what a target accepts in a history.
type HistoryRules struct {
	// ValidID tells whether a call may keep its id. A native id is one that
	// the target made.
	ValidID func(id string, native bool) bool
	// ValidMedia tells whether the target reads a media type.
	ValidMedia func(mediaType string) bool
	// Reasoning tells whether an opaque block is reasoning, which can't be sent
	// without what it led to.
	Reasoning func(json.RawMessage) bool
	// Resumes is set if the target continues an answer of its own that ends
	// the history.
	Resumes bool
}

// Adapt returns the request's history as turns that alternate, starting with
// the user's. None is empty, every call's id is unique, and no opaque data is
// left but the target's own. A longer history gives the same turns and more,
// which keeps the provider's prompt cache warm.
func (r HistoryRules) Adapt(to Target, req *model.Request) []Turn {
	h := history{HistoryRules: r, tools: req.Tools, turns: []Turn{{}}, used: map[string]bool{}}
	for _, message := range req.Messages {
		if message.Role == model.Assistant {
			h.addAnswer(message.Parts, message.Origin == to.ID)
		} else {
			h.addInput(message.Parts)
		}
	}
	if !h.resuming {
		h.prompt()
	}
	return h.turns
}

type history struct {
	HistoryRules
	tools []model.Tool
	turns []Turn
	used  map[string]bool
	// sent maps the original id of each call in the last answer to the call as it is sent.
	sent map[string]model.Call
	// resuming is set while the last turn is one that the target continues.
	resuming bool
}

// last returns the last turn, after starting one if that was the other side's.
func (h *history) last(assistant bool) *Turn {
	if h.turns[len(h.turns)-1].Assistant != assistant {
		h.turns = append(h.turns, Turn{Assistant: assistant})
	}
	return &h.turns[len(h.turns)-1]
}

// prompt makes sure that the history ends with a user's turn that is not empty.
func (h *history) prompt() {
	if t := h.last(false); len(t.Results)+len(t.Parts) == 0 {
		t.Parts = []model.Part{{Text: continuePrompt}}
	}
}

func (h *history) addAnswer(parts []model.Part, own bool) {
	h.sent = map[string]model.Call{}
	var kept []model.Part
	for _, part := range parts {
		if !own {
			part.Opaque = nil
		}
		switch {
		case part.Call != nil:
			call := h.adaptCall(*part.Call, own)
			h.sent[part.Call.ID], part.Call = call, &call
		case part.Media != nil && !own:
			part = model.Part{Text: leftOut(*part.Media)}
		case part.Media == nil && Blank(part.Text) && !StandsAlone(part):
			// Blank text is rejected by itself, but may be all that separates two words.
			if n := len(kept); n > 0 && kept[n-1].Text != "" && kept[n-1].Opaque == nil {
				kept[n-1].Text += part.Text
			}
			continue
		}
		kept = append(kept, part)
	}
	if !slices.ContainsFunc(kept, func(p model.Part) bool { return !StandsAlone(p) || !h.Reasoning(p.Opaque) }) {
		return
	}
	if !own || !h.resuming {
		h.prompt()
	}
	t := h.last(true)
	t.Parts = append(t.Parts, kept...)
	h.resuming = own && h.Resumes
}

func (h *history) addInput(parts []model.Part) {
	h.resuming = false
	t := h.last(false)
	for _, part := range parts {
		switch {
		case part.Result != nil:
			t.Results = append(t.Results, h.adaptResult(*part.Result))
		case part.Media != nil && h.reads(*part.Media):
			t.Parts = append(t.Parts, model.Part{Media: part.Media})
		case part.Media != nil:
			t.Parts = append(t.Parts, model.Part{Text: leftOut(*part.Media)})
		case !Blank(part.Text):
			t.Parts = append(t.Parts, model.Part{Text: part.Text})
		}
	}
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

func (h *history) adaptCall(call model.Call, native bool) model.Call {
	valid := h.ValidID(call.ID, native)
	for !valid || h.used[call.ID] {
		// Every provider accepts an id of nine letters and digits.
		sum := sha256.Sum256(fmt.Append(nil, len(h.used), call.ID))
		call.ID, valid = hex.EncodeToString(sum[:])[:9], true
	}
	h.used[call.ID] = true

	// A model can invent a tool name that providers reject when it comes back in the history.
	if !slices.ContainsFunc(h.tools, func(tool model.Tool) bool { return tool.Name == call.Name }) {
		name := notInName.ReplaceAllString(call.Name, "_")
		if name == "" || name[0] <= '9' {
			name = "_" + name
		}
		call.Name = name[:min(len(name), 64)]
	}
	return call
}

func (h *history) adaptResult(result model.Result) model.Result {
	if call, ok := h.sent[result.CallID]; ok {
		result.CallID, result.Name = call.ID, call.Name
	}
	all := result.Media
	result.Media = nil
	for _, media := range all {
		if h.reads(media) {
			result.Media = append(result.Media, media)
		} else {
			result.Text += "\n" + leftOut(media)
		}
	}
	if Blank(result.Text) {
		result.Text = noOutput
		if len(result.Media) > 0 {
			result.Text = "(see the attachment)"
		}
	}
	return result
}

func (h *history) reads(media model.Media) bool {
	return len(media.Data) > 0 && h.ValidMedia(media.Type)
}

// TrimReasoning removes the reasoning that ends an answer, as when the output
// limit fell there.
func (r HistoryRules) TrimReasoning(parts []model.Part) []model.Part {
	for len(parts) > 0 && StandsAlone(parts[len(parts)-1]) && r.Reasoning(parts[len(parts)-1].Opaque) {
		parts = parts[:len(parts)-1]
	}
	return parts
}

// StandsAlone reports whether a part is an opaque block and nothing else.
func StandsAlone(part model.Part) bool {
	return len(part.Opaque) > 0 && part.Text == "" && part.Call == nil && part.Media == nil
}

// Blank reports whether text is empty or all white space.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }

func leftOut(media model.Media) string {
	return fmt.Sprintf("(an attachment of type %q was left out: this model can't read it)", media.Type)
}

// PlainID matches an id of letters, digits, underscores and hyphens.
var PlainID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// PortableID accepts a call id that the target made itself, or one that every provider
// except Mistral accepts.
func PortableID(id string, native bool) bool {
	return native && id != "" || len(id) <= 40 && PlainID.MatchString(id)
}

// CommonMedia accepts what both OpenAI and Anthropic read.
func CommonMedia(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", PDF}, mediaType)
}

// Always is [HistoryRules.Reasoning] for a format in which every opaque block is reasoning.
func Always(json.RawMessage) bool { return true }

// Attachments returns a result's media as parts for the user's turn.
func Attachments(result model.Result) []model.Part {
	if len(result.Media) == 0 {
		return nil
	}
	return append([]model.Part{{Text: "Attached to the result of " + result.Name + ":"}}, mediaParts(result.Media)...)
}

func mediaParts(media []model.Media) []model.Part {
	return lists.Map(media, func(m model.Media) model.Part { return model.Part{Media: &m} })
}

// ResultParts returns a result's text and media.
func ResultParts(result model.Result) []model.Part {
	return append([]model.Part{{Text: result.Text}}, mediaParts(result.Media)...)
}

// Images returns the images among a result's media.
func Images(result *model.Result) []model.Part {
	return slices.DeleteFunc(mediaParts(result.Media), func(part model.Part) bool { return !strings.HasPrefix(part.Media.Type, "image/") })
}
