package gateway_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// This file is the model SDK of the property tests' programs. It is built on Belay's adapters, whose
// readers accept nothing but a whole and well-formed answer.

// askModel gets an answer, with the program's resends and its fallback.
func (l *life) askModel(conversation string, request model.Request) (answer model.Message, err error) {
	names := slices.Repeat([]string{"large"}, 1+l.program.Resends)
	if l.program.Fallback {
		names = append(names, "small")
	}
	for i, name := range names {
		if i > 0 && name == names[i-1] && failure.FromError(err).Status == http.StatusBadRequest {
			continue
		}
		if answer, err = l.send(name, conversation, request); err == nil || l.ctx.Err() != nil {
			break
		}
		l.tell("a request fails: %.120v", err)
		time.Sleep(500 * time.Millisecond)
	}
	return answer, err
}

func (p *program) format() *format {
	return formats[slices.IndexFunc(formats, func(f *format) bool { return f.name == p.Format })]
}

func (l *life) send(name, conversation string, request model.Request) (model.Message, error) {
	headers := map[string]string{conversationHeader: conversation}
	if l.program.KnownStart {
		headers["Belay-Start"] = fmt.Sprint(l.number)
	}
	sdk, err := l.program.format().model(model.Config{Model: name, BaseURL: runURL + "/v1", APIKey: clientKey, Headers: headers,
		HTTPClient: &http.Client{Transport: inProcess(func(out http.ResponseWriter, r *http.Request) {
			data, _ := io.ReadAll(r.Body)
			body := undisguise(string(data))
			if !unstream(r, l.program.Stream) {
				body, _ = sjson.Set(body, "stream", l.program.Stream)
			}
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
			l.route(out, r)
		})}})
	if err != nil {
		return model.Message{}, err
	}
	timeout := time.Hour
	if l.program.Impatient {
		timeout = patience
	}
	ctx, cancel := context.WithTimeout(l.ctx, timeout)
	defer cancel()
	if l.strikes("the program dies while it waits for an answer") {
		time.AfterFunc(10*time.Millisecond, l.kill)
	}
	request.Messages = disguise(request.Messages, sdk.Info().ID, l.program.Renumbers && !strings.Contains(l.program.Format, "emini"))
	for chunk, err := range sdk.Stream(ctx, &request) {
		if err != nil {
			return model.Message{}, err
		}
		if chunk.Answer != nil {
			nameCalls(chunk.Answer.Parts)
			return model.Message{Role: model.Assistant, Parts: chunk.Answer.Parts}, nil
		}
	}
	return model.Message{}, io.ErrUnexpectedEOF
}

// Belay's adapters tidy a history, which the vendors' SDKs do not: they merge the user's messages,
// rename a call that is there twice, and drop another model's reasoning. A disguise keeps them from
// that, with spacers between messages and a suffix on each id, and is taken off the body again.
const spacer = "SPACER"

var idSuffix = regexp.MustCompile(`_z\d+z"`)

func disguise(messages []model.Message, origin string, renumber bool) (disguised []model.Message) {
	suffix, ids := "", map[string]string{}
	for i, m := range messages {
		if m.Role == model.User && i > 0 && messages[i-1].Role != model.Assistant {
			disguised = append(disguised, message(model.Assistant, spacer))
		}
		if m.Origin, m.Parts = origin, slices.Clone(m.Parts); m.Role == model.Assistant {
			suffix = fmt.Sprintf("_z%dz", i)
		}
		for k, part := range m.Parts {
			if part.Call != nil {
				m.Parts[k].Call = new(*part.Call)
				if ids[part.Call.ID] = part.Call.ID; renumber {
					ids[part.Call.ID] = fmt.Sprintf("own_%04d_%d", i, k)
				}
				m.Parts[k].Call.ID = ids[part.Call.ID] + suffix
			} else if part.Result != nil {
				m.Parts[k].Result = new(*part.Result)
				m.Parts[k].Result.CallID = cmp.Or(ids[part.Result.CallID], part.Result.CallID) + suffix
			}
		}
		disguised = append(disguised, m)
	}
	return disguised
}

func undisguise(body string) string {
	body = idSuffix.ReplaceAllString(body, `"`)
	for _, field := range []string{"messages", "input", "contents"} {
		for i, item := range slices.Backward(gjson.Get(body, field).Array()) {
			if strings.Contains(item.Raw, spacer) {
				body, _ = sjson.Delete(body, fmt.Sprint(field, ".", i))
			}
		}
	}
	return body
}
