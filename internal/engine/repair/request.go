package repair

import (
	"encoding/json"
	"slices"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/picture"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

const (
	// LeftOut stands where media has been dropped.
	LeftOut = "[An image or a document was left out here, because your provider rejected it. You have not seen it; say so if it matters.]"
	// NoReasoning fills a field for reasoning. Some servers take an empty text for a missing one.
	NoReasoning = " "
	// KeptArguments is how many bytes remain of arguments that a repair cuts.
	KeptArguments = 200
	// keptSchema is the same for a schema.
	keptSchema = 700
)

// Abridged returns the arguments that stand in the history for some that were cut to a limit.
func Abridged(arguments string, limit int) string {
	abridged, _ := json.Marshal(map[string]string{"abridged": mask.Cut(arguments, limit)})
	return string(abridged)
}

// Request shows a visitor the pieces of a request of Belay's own loop, and returns a copy with the
// visitor's edits. To is the ID of the model that gets it, and typed is set if the answer must satisfy a schema.
func Request(req *model.Request, to string, typed bool, visit Visitor) *model.Request {
	edited := *req
	edited.Tools, edited.Messages = slices.Clone(req.Tools), slices.Clone(req.Messages)
	for i, tool := range edited.Tools {
		edited.Tools[i] = Tool(tool, visit)
	}
	answered, fill := 0, Fills(visit, ReasoningContent)
	for i, message := range req.Messages {
		if message.Role == model.Assistant {
			answered = i + 1
		}
	}
	for i, message := range req.Messages {
		where := Piece{Fresh: i >= answered}
		where.Asked = where.Fresh && message.Role == model.User
		where.Essential = where.Asked && typed
		if edited.Messages[i] = editMessage(message, where, visit); fill && len(model.Calls(message.Parts)) > 0 {
			edited.Messages[i] = withPlaceholder(edited.Messages[i], to)
		}
	}
	return &edited
}

// withPlaceholder returns an answer as if a model had given it with [NoReasoning], unless that model has given it with more.
func withPlaceholder(message model.Message, to string) model.Message {
	parts := []model.Part{{Opaque: json.RawMessage(`{"` + ReasoningContent + `":"` + NoReasoning + `"}`)}}
	for _, part := range message.Parts {
		if message.Origin != to {
			part.Opaque = nil
		}
		parts = append(parts, part)
	}
	message.Origin, message.Parts = to, parts
	return message
}

func editMessage(message model.Message, where Piece, visit Visitor) model.Message {
	parts := make([]model.Part, 0, len(message.Parts))
	for _, part := range message.Parts {
		note := ""
		switch {
		case part.Media != nil:
			part.Media, note = editMedia(*part.Media, model.Text(message.Parts), where, visit)
		case part.Result != nil:
			part.Result = editResult(*part.Result, where, visit)
		case part.Call != nil:
			if call := *part.Call; visit(Piece{Part: failure.PartArguments, Key: schema.Digest(call.ID, call.Arguments), Text: call.Arguments}) != "" {
				part.Call = &model.Call{ID: call.ID, Name: call.Name, Arguments: Abridged(call.Arguments, KeptArguments)}
			}
		}
		// An adapter sends an answer's opaque data only to the model that is its origin.
		if part.Opaque != nil && visit(Piece{Part: failure.PartReasoning, Key: schema.Digest(string(part.Opaque))}) != "" {
			message.Origin = ""
		}
		if note == "" || part.Media != nil {
			parts = append(parts, part)
		}
		if note != "" {
			parts = append(parts, model.Part{Text: note})
		}
	}
	message.Parts = parts
	return message
}

func editResult(result model.Result, where Piece, visit Visitor) *model.Result {
	all := result.Media
	result.Media = nil
	for _, media := range all {
		kept, note := editMedia(media, result.CallID, where, visit)
		if kept != nil {
			result.Media = append(result.Media, *kept)
		}
		if note != "" {
			result.Text += "\n" + note
		}
	}
	return &result
}

// editMedia returns what remains of some media, and what the model is told about it. The owner tells
// it from the same bytes elsewhere in the history, as when a screen has not changed.
func editMedia(media model.Media, owner string, piece Piece, visit Visitor) (kept *model.Media, note string) {
	piece.Part, piece.Key, piece.Media = failure.PartMedia, schema.Digest(owner, string(media.Data)), media
	switch edit := visit(piece); edit {
	case event.DropMedia:
		return nil, LeftOut
	case event.FitImage:
		if fitted := picture.Fit(media); fitted != nil {
			return &fitted.Media, fitted.Note
		}
	}
	return &media, ""
}
