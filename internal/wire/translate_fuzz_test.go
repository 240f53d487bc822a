package wire_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// FuzzTranslateRequest wants each request to be refused, or else to become one that its new format can read and translate again.
func FuzzTranslateRequest(f *testing.F) {
	for _, c := range translations {
		f.Add(c.body)
	}
	for _, c := range obstacles {
		f.Add(c[2])
	}
	f.Fuzz(checkTranslations)
}

// Changing single bytes seldom leaves valid JSON, so this test does what the fuzzer would take long to.
func TestAValueOfAnyTypeInAnyPlaceIsSurvived(t *testing.T) {
	t.Parallel()
	for _, body := range []string{chatSettings, chatSchema, chatHistory, linkedImage, codingAgent, claudeHistory, geminiHistory} {
		var replaceIn func(parent gjson.Result)
		replaceIn = func(parent gjson.Result) {
			for _, value := range parent.ForEach {
				for _, other := range []string{"null", "-1e999", `""`, "[[]]", "{}"} {
					changed := body[:value.Index] + other + body[value.Index+len(value.Raw):]
					if checkTranslations(t, changed); !json.Valid([]byte(changed)) {
						t.Fatalf("the test has made %s, which is no JSON", changed)
					}
				}
				if value.Type == gjson.JSON {
					replaceIn(value)
				}
			}
		}
		replaceIn(gjson.Parse(body))
	}
}

func checkTranslations(t *testing.T, body string) {
	for _, from := range translators {
		for _, to := range translators {
			p, written, err := translate(from, to, body, "")
			if err != nil {
				continue
			}
			again, err := wire.Parse(to, written)
			if err != nil || len(again.Tools) != len(p.Tools) {
				t.Fatalf("%s has become %s, with the error %v", body, written, err)
			}
			_, _ = wire.Export(to, written, again.Items)
			if welcomed := to.Welcome(written, wire.Target{Model: "gemini"}); !json.Valid([]byte(welcomed)) {
				t.Fatalf("%s has become %s", written, welcomed)
			}
		}
	}
}

// FuzzTranslateAnswer wants each format's decoder to read from a reply what was put in, whether that is streamed or not.
func FuzzTranslateAnswer(f *testing.F) {
	f.Add("Charging ", "now.", "charge", `{"cents":9007199254740993}`, false)
	f.Add("", "\n", "a", `{"cut":`, true)
	f.Add("Only", " text", "", "", false)
	f.Fuzz(func(t *testing.T, first, second, name, arguments string, truncated bool) {
		if !utf8.ValidString(first) || !utf8.ValidString(second) || !utf8.ValidString(name) || !utf8.ValidString(arguments) || len(arguments) > wire.MaxDepth/2 {
			t.Skip()
		}
		answer := &model.Answer{Parts: wire.TextPart(first + second), Usage: model.Usage{InputTokens: 3, OutputTokens: 2}}
		if name != "" {
			answer.Parts = append(answer.Parts, model.Part{Call: &model.Call{Name: name, Arguments: arguments}})
		}
		if truncated {
			answer.Finish = model.Truncated
		}
		reply := wire.NewReply("m")
		if err := new(wire.Portable).Complete(reply, answer); err != nil {
			t.Fatal(err)
		}
		for _, d := range translators {
			whole := d.WriteReply(reply)
			bodies := []string{d.Reply(whole), streamOf(d.Rest(new(wire.Request), whole, wire.Position{}))}
			if first != "" && second != "" {
				begun := &wire.Reply{ID: reply.ID}
				end, position := d.EndText(reply, 2)
				bodies = append(bodies, streamOf(d.StreamText(begun, 0, first), d.StreamText(begun, 1, second), end, d.Rest(new(wire.Request), whole, position)))
			}
			for _, body := range bodies {
				checkReply(t, d, body, answer)
			}
		}
	})
}

func streamOf(lists ...[]wire.Event) string {
	var stream strings.Builder
	for _, events := range lists {
		for _, e := range events {
			stream.WriteString("data: " + e.Data + "\n\n")
		}
	}
	return stream.String()
}

func checkReply(t *testing.T, d wire.Dialect, body string, want *model.Answer) {
	var shown strings.Builder
	got := new(model.Answer)
	for chunk, err := range d.Format().Read(strings.NewReader(body), nil) {
		if shown.WriteString(chunk.Text); err != nil {
			t.Fatalf("%s cannot be read: %v", body, err)
		} else if chunk.Answer != nil {
			got = chunk.Answer
		}
	}
	text, calls, wanted := model.Text(want.Parts), model.Calls(got.Parts), model.Calls(want.Parts)
	same := model.Text(got.Parts) == text && shown.String() == text && got.Finish == want.Finish && got.Usage == want.Usage && len(calls) == len(wanted)
	for i := 0; same && i < len(calls); i++ {
		compact := func(call model.Call) string { return wire.Encode(wire.Raw(wire.HistoryArguments(call.Arguments))) }
		same = calls[i].Name == wanted[i].Name && compact(calls[i]) == compact(wanted[i])
	}
	if !same {
		t.Fatalf("%s is read as %s, want %s", body, wire.Encode(got), wire.Encode(want))
	}
}
