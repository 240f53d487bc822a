package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/model"
)

// Text that stands where a strict provider demands some and there is none.
const (
	goOn     = "Continue."
	noOutput = "(no output)"
)

const (
	pdf = "application/pdf"
	// pdfName is for OpenAI, which wants every file named.
	pdfName = "attachment.pdf"
	// unsignedCall is what Gemini takes for the signature of a call that it did
	// not make.
	unsignedCall = "skip_thought_signature_validator"
)

// turn is what one side says before the other speaks.
type turn struct {
	assistant bool
	// results answer the calls of the turn before, and precede parts.
	results []model.Result
	parts   []model.Part
}

// rules say what a target accepts in a history.
type rules struct {
	// validID tells whether a call may keep its id. A native id is one that
	// the target made.
	validID func(id string, native bool) bool
	// validMedia tells whether the target reads a media type.
	validMedia func(mediaType string) bool
	// reasoning tells whether an opaque block is reasoning, which can't be sent
	// without what it led to.
	reasoning func(json.RawMessage) bool
	// resumes is set if the target continues an answer of its own that ends
	// the history.
	resumes bool
}

// adapt returns the request's history as turns that alternate, starting with
// the user's. None is empty, every call's id is unique, and no opaque data is
// left but the target's own. A longer history gives the same turns and more,
// which keeps the provider's prompt cache warm.
func (r rules) adapt(to Target, req *model.Request) []turn {
	h := history{rules: r, tools: req.Tools, turns: []turn{{}}, used: map[string]bool{}}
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
	rules
	tools []model.Tool
	turns []turn
	used  map[string]bool
	// sent holds the last answer's calls as they are sent, by their first ids.
	sent map[string]model.Call
	// resuming is set while the last turn is one that the target continues.
	resuming bool
}

// last returns the last turn, after starting one if that was the other side's.
func (h *history) last(assistant bool) *turn {
	if h.turns[len(h.turns)-1].assistant != assistant {
		h.turns = append(h.turns, turn{assistant: assistant})
	}
	return &h.turns[len(h.turns)-1]
}

// prompt makes sure that the user has spoken last.
func (h *history) prompt() {
	if t := h.last(false); len(t.results)+len(t.parts) == 0 {
		t.parts = []model.Part{{Text: goOn}}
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
		case part.Media == nil && blank(part.Text) && !standsAlone(part):
			// Blank text is rejected by itself, but may be all that separates two words.
			if n := len(kept); n > 0 && kept[n-1].Text != "" && kept[n-1].Opaque == nil {
				kept[n-1].Text += part.Text
			}
			continue
		}
		kept = append(kept, part)
	}
	if !slices.ContainsFunc(kept, func(p model.Part) bool { return !standsAlone(p) || !h.reasoning(p.Opaque) }) {
		return
	}
	if !own || !h.resuming {
		h.prompt()
	}
	t := h.last(true)
	t.parts = append(t.parts, kept...)
	h.resuming = own && h.resumes
}

func (h *history) addInput(parts []model.Part) {
	h.resuming = false
	t := h.last(false)
	for _, part := range parts {
		switch {
		case part.Result != nil:
			t.results = append(t.results, h.adaptResult(*part.Result))
		case part.Media != nil && h.reads(*part.Media):
			t.parts = append(t.parts, model.Part{Media: part.Media})
		case part.Media != nil:
			t.parts = append(t.parts, model.Part{Text: leftOut(*part.Media)})
		case !blank(part.Text):
			t.parts = append(t.parts, model.Part{Text: part.Text})
		}
	}
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

func (h *history) adaptCall(call model.Call, native bool) model.Call {
	valid := h.validID(call.ID, native)
	for !valid || h.used[call.ID] {
		// Nine letters and digits suit every provider.
		sum := sha256.Sum256(fmt.Append(nil, len(h.used), call.ID))
		call.ID, valid = hex.EncodeToString(sum[:])[:9], true
	}
	h.used[call.ID] = true

	// A model can make up a name that no provider would take back.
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
	if blank(result.Text) {
		result.Text = noOutput
		if len(result.Media) > 0 {
			result.Text = "(see the attachment)"
		}
	}
	return result
}

func (h *history) reads(media model.Media) bool {
	return len(media.Data) > 0 && h.validMedia(media.Type)
}

// trimReasoning removes the reasoning that ends an answer, as when the output
// limit fell there.
func (r rules) trimReasoning(parts []model.Part) []model.Part {
	for len(parts) > 0 && standsAlone(parts[len(parts)-1]) && r.reasoning(parts[len(parts)-1].Opaque) {
		parts = parts[:len(parts)-1]
	}
	return parts
}

// standsAlone reports whether a part is an opaque block and nothing else.
func standsAlone(part model.Part) bool {
	return len(part.Opaque) > 0 && part.Text == "" && part.Call == nil && part.Media == nil
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func leftOut(media model.Media) string {
	return fmt.Sprintf("(an attachment of type %q was left out: this model can't read it)", media.Type)
}

var plainID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// portableID accepts the target's own ids, and those that all but Mistral take.
func portableID(id string, native bool) bool {
	return native && id != "" || len(id) <= 40 && plainID.MatchString(id)
}

// commonMedia accepts what both OpenAI and Anthropic read.
func commonMedia(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", pdf}, mediaType)
}

func always(json.RawMessage) bool { return true }
