package gateway_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/model"
)

// rejects has the provider answer with a 400 whenever objects says so. It returns the count of those.
func (p *provider) rejects(message string, objects func(body string) bool) *atomic.Int64 {
	rejections := new(atomic.Int64)
	p.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); !objects(string(body)) {
			p.ServeHTTP(w, r)
			return
		}
		rejections.Add(1)
		http.Error(w, text(obj{"error": obj{"message": message}}), http.StatusBadRequest)
	})
	return rejections
}

func holds(part string) func(string) bool {
	return func(body string) bool { return strings.Contains(body, part) }
}

func pngOf(width int) model.Media {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 9)))
	return model.Media{Type: "image/png", Data: data.Bytes()}
}

func encoded(media model.Media) string { return base64.StdEncoding.EncodeToString(media.Data) }

// widthsIn returns those of the PNG images in a request.
func widthsIn(body string) (widths []int) {
	for _, data := range regexp.MustCompile(`iVBORw0KGg[\w+/=]+`).FindAllString(body, -1) {
		config, _ := png.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
		widths = append(widths, config.Width)
	}
	return widths
}

func (a *agent) shows(media ...model.Media) *agent {
	a.reports("a screenshot").request.Messages[len(a.request.Messages)-1].Parts[0].Result.Media = media
	return a
}

func TestARejectedImageIsRepairedInEveryLaterRequest(t *testing.T) {
	for name, c := range map[string]struct {
		bad    model.Media
		widths []int
		note   string
	}{
		"too large": {pngOf(9000), []int{10, 1568, 20}, "scaled down from 9000x9"},
		"corrupt":   {model.Media{Type: "image/png", Data: []byte("this is no image")}, []int{10, 20}, "was left out"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				rejections := r.provider.rejects("image dimensions exceed max allowed size: 8000 pixels", holds(encoded(c.bad)))
				r.start(calls("shoot", `{"n":1}`), calls("shoot", `{"n":2}`), done, say("again"))
				a := r.agent(prompt, "shoot")
				a.gets("<shoot>")
				a.shows(pngOf(10)).gets("<shoot>")
				a.shows(c.bad, pngOf(20)).gets("done")
				a.says("And now?").gets("again")
				r.equal("the rejections, and the images", []any{rejections.Load(), widthsIn(r.provider.last())}, []any{int64(1), c.widths})
				r.counts(r.provider.last(), map[string]int{c.note: 1})
				r.equal("the warnings", len(r.show().Warnings), 1)
			})
		})
	}
}

func TestAnImageInThePromptIsScaled(t *testing.T) {
	scenario(t, func(r *rig) {
		huge := pngOf(9000)
		r.provider.rejects("Image exceeds 5 MB maximum", holds(encoded(huge)))
		r.start(done)
		a := r.agent("What is this?")
		a.request.Messages[0].Parts = append(a.request.Messages[0].Parts, model.Part{Media: &huge})
		a.gets("done")
		r.equal("the images", widthsIn(r.provider.last()), []int{1568})
		r.counts(r.provider.last(), map[string]int{"What is this?": 1, "scaled down": 1})
	})
}

func TestRejectedReasoningIsLeftOutFromThenOn(t *testing.T) {
	for _, c := range []struct{ path, field, history string }{
		{"/messages", "messages", `{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"SEALED"},{"type":"text","text":"Hello."}]}`},
		{"/responses", "input", `{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"SEALED"},{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Hello."}]}`},
		{"/chat/completions", "messages", `{"role":"assistant","content":"Hello.","reasoning_details":[{"type":"reasoning.encrypted","data":"SEALED"}]}`},
	} {
		t.Run(c.path, func(t *testing.T) {
			r := newRig(t, formats[0], false)
			rejections := r.provider.rejects("messages.1.content.0: Invalid `signature` in `thinking` block", holds("SEALED"))
			r.start(done)
			for _, prompt := range []string{"Go on.", "Something else."} {
				status, reply := r.post(t.Context(), "/v1"+c.path, fmt.Sprintf(`{"model":"m","mine":1,%q:[{"role":"user","content":"Hi."},%s,{"role":"user","content":%q}]}`, c.field, c.history, prompt))
				r.equal("the status of "+reply, status, http.StatusOK)
			}
			r.counts(r.provider.last(), map[string]int{"Hello.": 1, `"mine":1`: 1, "msg_1": 0})
			r.equal("the rejections", rejections.Load(), int64(1))
		})
	}
}

func TestOversizedArgumentsAndOddSchemasAreRepaired(t *testing.T) {
	scenario(t, func(r *rig) {
		long := strings.Repeat("x", 5000)
		r.provider.rejects("Invalid 'input[2].arguments': string too long. Expected a string with maximum length 4000", holds(long))
		r.start(calls("save", text(obj{"text": long})), done)
		a := r.agent(prompt, "save")
		r.equal("what the client is served", a.gets("<save>")[0].Arguments, text(obj{"text": long}))
		a.reports("saved").gets("done")
		r.counts(r.provider.last(), map[string]int{"abridged": 1, "saved": 1})

		r.provider.rejects("Invalid schema for function 'odd': multipleOf is not permitted", holds(`"multipleOf":`))
		a = r.agent("Hello.")
		a.request.Tools = []model.Tool{{Name: "plain", Parameters: json.RawMessage(`{"type":"object","properties":{"a":{"maxLength":3}}}`)},
			{Name: "odd", Parameters: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer","multipleOf":2}}}`)}}
		a.gets("done")
		r.counts(r.provider.last(), map[string]int{`"maxLength":3`: 1, `"n":{"type":"integer"}`: 1, `multipleOf\":2`: 1})
	})
}

func TestAClientsSchemaIsRespelledOnceItIsRejected(t *testing.T) {
	r := newRig(t, formats[2], false)
	r.provider.rejects("tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level", holds(`"oneOf":`))
	r.start(done)
	status, _ := r.post(t.Context(), "/v1/messages", `{"model":"m","messages":[{"role":"user","content":"Hello."}],"tools":[{"name":"odd","cache_control":{"type":"ephemeral"},
		"input_schema":{"type":"object","properties":{"a":{"maxLength":3},"b":{}},"oneOf":[{"required":["a"]},{"required":["b"]}]}}]}`)
	r.equal("the status", status, http.StatusOK)
	r.counts(r.provider.last(), map[string]int{`"maxLength":3`: 1, "ephemeral": 1})
}

func TestARejectionThatNoRepairCuresReachesTheClient(t *testing.T) {
	scenario(t, func(r *rig) {
		rejections := r.provider.rejects("Could not process image", holds(""))
		r.start(done)
		status, reply, _ := r.prompts("Hi.")
		r.equal("the status, and the requests", []int{status, int(rejections.Load())}, []int{http.StatusBadRequest, 1})
		r.counts(reply, map[string]int{"Could not process image": 1, "belay": 0})
	})
}

func TestAnEmptyAnswerGoesToTheNextModelOrIsServed(t *testing.T) {
	for name, c := range map[string]struct {
		next     []reply
		want     string
		requests int
	}{
		"the next one answers": {[]reply{done}, "done", 1},
		"it is empty too":      {[]reply{say("")}, "", 1},
		"it is down":           {[]reply{down}, "", 4},
		"there is none":        {nil, "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				second := newProvider(r.T, c.next...)
				if r.config.Agent.Models = r.models(r.provider, second); c.next == nil {
					r.config.Agent.Models = r.config.Agent.Models[:1]
				}
				r.start(say(""))
				r.agent(prompt).gets(c.want)
				r.equal("the requests to each", []int{r.provider.count(), second.count()}, []int{1, c.requests})
			})
		})
	}
}

func TestNonAnswersAreServedUnlessTheirRulesAreOn(t *testing.T) {
	const leaked = `<invoke name="charge"></invoke>`
	for _, extras := range []turn.Extras{{}, {NonAnswers: true}, {MustCall: true}} {
		t.Run(fmt.Sprintf("%+v", extras), func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.config.Extras, r.config.Declared = extras, map[string]*belay.Tool{"charge": {Name: "charge", Effect: belay.Write, MustCall: true}}
				r.start(say(leaked), charge)
				if extras == (turn.Extras{}) {
					r.agent(prompt, "charge").gets(leaked)
					return
				}
				r.agent(prompt, "charge").gets("<charge>")
				r.counts(r.provider.last(), map[string]int{"Your answer was not accepted": 1})
			})
		})
	}
}

func TestAModelThatCannotBeCorrectedGivesWay(t *testing.T) {
	scenario(t, func(r *rig) {
		second := newProvider(r.T, charge, done)
		r.config.Agent.Models = r.models(r.provider, second)
		r.start(calls("invented", `{}`))
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").gets("done")
		r.equal("the requests to each", []int{r.provider.count(), second.count()}, []int{4, 2})
	})
}

func TestADescriptionThatIsTooLongIsCut(t *testing.T) {
	scenario(t, func(r *rig) {
		r.provider.rejects("Invalid 'tools[0].function.description': string too long. Expected a string with maximum length 1024", holds(strings.Repeat("z", 1025)))
		r.start(done)
		a := r.agent("Hello.")
		a.request.Tools = []model.Tool{{Name: "wordy", Description: strings.Repeat("z", 2000)}}
		a.gets("done")
		r.counts(r.provider.last(), map[string]int{strings.Repeat("z", 1024): 1})
	})
}
