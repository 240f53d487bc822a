package mcp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/structured"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/internal/content"
)

type toolResult struct {
	ResultType        string            `json:"resultType"`
	Content           []json.RawMessage `json:"content"`
	StructuredContent json.RawMessage   `json:"structuredContent"`
	IsError           bool              `json:"isError"`
}

func interpret(raw json.RawMessage, call route.Call) (route.Result, *failure.Error) {
	var reply toolResult
	if err := json.Unmarshal(raw, &reply); err != nil || !bytes.HasPrefix(raw, []byte("{")) {
		return route.Result{}, lost(errors.New("the server's answer is not the result of a tool"))
	}
	if reply.ResultType != "" && reply.ResultType != "complete" {
		return route.Result{}, lost(fmt.Errorf("the result is of the unknown type %q", reply.ResultType))
	}
	result := render(reply.Content)
	if string(reply.StructuredContent) != "null" {
		result.Structured = reply.StructuredContent
	}
	result.Text = cmp.Or(result.Text, string(result.Structured))
	failed := failure.Match(content.Response([]byte(result.Text)), call.Rules...)
	if failed == nil && result.Structured != nil {
		failed = failure.Match(content.Response(result.Structured), call.Rules...)
	}
	if reply.IsError {
		failed = errorIn(result, failed, call)
	}
	if failed != nil {
		return route.Result{}, failed
	}
	return result, nil
}

// errorIn classifies a result with isError, which one of the tool's rules may have matched.
func errorIn(result route.Result, matched *failure.Error, call route.Call) *failure.Error {
	failed := failure.FromText(cmp.Or(result.Text, "the tool failed and gave no reason"), call.Rules...)
	if failed == nil {
		return nil
	}
	if matched != nil {
		failed.Class, failed.Rule, failed.Guessed = matched.Class, matched.Rule, false
		failed.NotRun = failed.NotRun && matched.NotRun
	}
	if more := structured.Beyond(result.Text, result.Structured); more != "" {
		failed.Message += "\n" + more
	}
	// "Failed to create the workflow" may come from a handler that had created it. Without a check,
	// to doubt every such error would page a person for each refusal.
	if failed.Guessed && call.HasCheck {
		failed.NotRun = false
	}
	return failed
}

// render turns content into text and media. A block that is neither, such as a
// link, stays JSON: the call has run, and its result must not be lost.
func render(content []json.RawMessage) route.Result {
	var result route.Result
	var texts []string
	blocks, hasResources := make([]json.RawMessage, len(content)), false
	for i, raw := range content {
		b := readBlock(raw)
		if b.media != nil {
			result.Media = append(result.Media, *b.media)
		} else {
			texts = append(texts, b.text)
		}
		blocks[i], hasResources = b.bare, hasResources || b.isResource
	}
	if result.Text = strings.Join(texts, "\n"); hasResources {
		result.Blocks, _ = json.Marshal(blocks)
	}
	return result
}

// block is a block of content, or the resource that one embeds.
type block struct {
	Type     string  `json:"type"`
	Text     *string `json:"text"`
	MIMEType string  `json:"mimeType"`
	Data     string  `json:"data"`
	Blob     string  `json:"blob"`
	Resource *block  `json:"resource"`
}

// rendered is a block as a model is given it: as text, or else as media.
type rendered struct {
	text  string
	media *model.Media
	// bare is the block as it stands in [route.Result.Blocks].
	bare       json.RawMessage
	isResource bool
}

// binaryType matches the media types that are never text. Of any other, such as
// application/octet-stream or image/svg+xml, only the bytes can tell.
var binaryType = regexp.MustCompile(`(?i)^\s*((image|audio|video|font)/[^+;]+|` +
	`application/(x-)?(pdf|msword|zip|gzip|tar|wasm|protobuf|cbor|vnd\.(openxmlformats-|oasis\.|ms-)[^+;]+|[^;]+\+zip))\s*(;|$)`)

func readBlock(raw json.RawMessage) rendered {
	r, b, path := rendered{text: string(raw), bare: raw}, new(block), ""
	if json.Unmarshal(raw, b) != nil {
		return r
	}
	if r.isResource = b.Resource != nil || b.Type == "resource_link"; b.Resource != nil {
		b, path = b.Resource, "resource."
	}
	if b.Text != nil {
		r.text = *b.Text
		return r
	}
	data, err := base64.StdEncoding.DecodeString(cmp.Or(b.Data, b.Blob))
	if err != nil || len(data) == 0 {
		return r
	}
	r.bare, _ = sjson.DeleteBytes(r.bare, path+"data")
	r.bare, _ = sjson.DeleteBytes(r.bare, path+"blob")
	// Text that travels as a blob must be masked, and read, as text.
	if b.Blob != "" && !binaryType.MatchString(b.MIMEType) && content.IsText(data) {
		r.text = string(data)
		r.bare, _ = sjson.SetBytes(r.bare, path+"text", r.text)
		return r
	}
	r.media = &model.Media{Type: cmp.Or(b.MIMEType, "application/octet-stream"), Data: data}
	r.bare, _ = sjson.SetBytes(r.bare, "media", true)
	return r
}
