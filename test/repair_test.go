package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

func pngOf(width, height int) model.Media {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, width, height)))
	return model.Media{Type: "image/png", Data: data.Bytes()}
}

// camera is a route that returns its shots, one set for each call.
type camera struct {
	shots [][]model.Media
	calls int
}

func (*camera) Info() route.Info { return route.Info{ID: "camera"} }

func (c *camera) Call(context.Context, route.Call) (route.Result, error) {
	c.calls++
	return route.Result{Text: fmt.Sprint("shot ", c.calls), Media: c.shots[min(c.calls, len(c.shots))-1]}, nil
}

func (c *camera) tool() *belay.Tool {
	return &belay.Tool{Name: "shoot", Effect: belay.Write, OnRepeat: belay.RepeatRun, Routes: []route.Route{c}}
}

func mediaIn(req *model.Request) (all []model.Media) {
	for _, message := range req.Messages {
		for _, part := range message.Parts {
			if part.Media != nil {
				all = append(all, *part.Media)
			} else if part.Result != nil {
				all = append(all, part.Result.Media...)
			}
		}
	}
	return all
}

// sizesIn returns the widths of a request's images, with 0 for one that cannot be read.
func sizesIn(req *model.Request) (widths []int) {
	for _, media := range mediaIn(req) {
		config, _, _ := image.DecodeConfig(bytes.NewReader(media.Data))
		widths = append(widths, config.Width)
	}
	return widths
}

// rejecting returns a model whose provider answers with a 400 whenever objection gives a message.
func rejecting(objection func(*model.Request) string, replies ...belaytest.Reply) *belaytest.Model {
	return belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		if message := objection(req); message != "" {
			body, _ := json.Marshal(args{"error": args{"message": message}})
			return belaytest.Reply{Err: failure.Classify(failure.Response{From: failure.Model, Status: 400, Body: body})}
		}
		answers := len(slices.DeleteFunc(slices.Clone(req.Messages), func(m model.Message) bool { return m.Role != model.Assistant }))
		return replies[min(answers, len(replies)-1)]
	})
}

func when(holds bool, message string) string {
	if holds {
		return message
	}
	return ""
}

func lastRequest(m *belaytest.Model) *model.Request { return m.Requests()[len(m.Requests())-1] }

const tooLarge = "messages.2.content.0.image.source.base64.data: At least one of the image dimensions exceed max allowed size: 8000 pixels"

func oversized(req *model.Request) string {
	return when(slices.ContainsFunc(sizesIn(req), func(width int) bool { return width == 0 || width > 8000 }), tooLarge)
}

func TestARejectedImageIsRepairedWithTheLeastLoss(t *testing.T) {
	t.Parallel()
	small, huge, broken := pngOf(10, 10), pngOf(9000, 90), model.Media{Type: "image/png", Data: []byte("no image")}
	for name, c := range map[string]struct {
		shots     [][]model.Media
		objection func(*model.Request) string
		widths    []int
		requests  int
		told      string
	}{
		"one that is too large is scaled":       {[][]model.Media{{small}, {huge, pngOf(20, 20)}}, oversized, []int{10, 1568, 20}, 4, "scaled down from 9000x90 to 1568x15"},
		"one that is corrupt is left out alone": {[][]model.Media{{small}, {pngOf(900, 900), broken}}, oversized, []int{10, 900}, 4, "was left out"},
		"a suspect that was innocent is put back": {[][]model.Media{{small}, {pngOf(900, 900), pngOf(13, 13)}},
			func(req *model.Request) string {
				return when(slices.Contains(sizesIn(req), 13), "Could not process image")
			}, []int{10, 900}, 5, "was left out"},
		"of too many, the oldest go": {[][]model.Media{{small, pngOf(11, 11)}, {small, pngOf(12, 12)}},
			func(req *model.Request) string {
				return when(len(mediaIn(req)) > 3, "At most 3 image(s) may be provided in one request.")
			}, []int{10, 12}, 4, "was left out"},
		"a wrong type is put right": {[][]model.Media{{small}, {{Type: "image/jpeg", Data: small.Data}}},
			func(req *model.Request) string {
				return when(slices.ContainsFunc(mediaIn(req), func(m model.Media) bool { return m.Type != "image/png" }), "Image does not match the provided media type image/jpeg")
			}, []int{10, 10}, 4, "shot 2"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				shots, spare := &camera{shots: c.shots}, script(done)
				m := rejecting(c.objection, call("shoot", args{"n": 1}), call("shoot", args{"n": 2}), done)
				agent := agentOf(m, shots.tool())
				agent.Models = append(agent.Models, spare)
				result := r.run(agent, belay.StatusSucceeded)
				r.equal("the images in the last request", sizesIn(lastRequest(m)), c.widths)
				r.equal("requests, shots and requests to the next model", []int{len(m.Requests()), shots.calls, len(spare.Requests())}, []int{c.requests, 2, 0})
				r.contains(lastSeen(m), c.told)
				r.contains(strings.Join(result.Warnings, "\n"), "step 3: scripted rejected the request")
				r.equal("the decision", r.show().Steps[4].Attempts[0].Decision, belay.DecisionRepair)
			})
		})
	}
}

func TestARepairHoldsAfterACrashAndInLaterRunsOfTheSession(t *testing.T) {
	t.Parallel()
	for crash := 6; crash <= 9; crash++ {
		t.Run(fmt.Sprint("before append ", crash), func(t *testing.T) {
			scenario(t, func(r *rig) {
				shots, rejections := &camera{shots: [][]model.Media{{pngOf(9000, 9)}}}, 0
				m := rejecting(func(req *model.Request) string {
					if oversized(req) != "" {
						rejections++
					}
					return oversized(req)
				}, call("shoot", args{}), done)
				agent := agentOf(m, shots.tool())
				r.in.Session = "s"
				r.crashAt(crash, agent)
				r.run(agent, belay.StatusSucceeded)
				before := rejections
				r.restart()
				r.in.RunID = "r2"
				r.equal("the second run's warnings", r.run(agent, belay.StatusSucceeded).Warnings, []string{})
				r.equal("shots, and rejections in the second run", []int{shots.calls, rejections - before}, []int{1, 0})
				r.equal("the images", sizesIn(lastRequest(m)), []int{1568})
				if before > 2 {
					r.Errorf("the image was rejected %d times", before)
				}
			})
		})
	}
}

func TestARepairIsOnlyForTheModelThatNeededIt(t *testing.T) {
	scenario(t, func(r *rig) {
		shots, second := &camera{shots: [][]model.Media{{pngOf(9000, 9)}, nil}}, script(done).Named("second")
		first := rejecting(oversized, call("shoot", args{}), call("shoot", args{}), belaytest.Failure(failure.Permanent))
		agent := agentOf(first, shots.tool())
		agent.Models = append(agent.Models, second)
		r.run(agent, belay.StatusSucceeded)
		r.equal("what each model was sent", [][]int{sizesIn(lastRequest(first)), sizesIn(lastRequest(second))}, [][]int{{1568}, {9000}})
	})
}

func TestARepairThatCuresNothingIsForgotten(t *testing.T) {
	scenario(t, func(r *rig) {
		shots, broken := &camera{shots: [][]model.Media{{pngOf(10, 10), pngOf(20, 20)}}}, true
		m := rejecting(func(req *model.Request) string { return when(broken && len(req.Messages) > 1, tooLarge) }, call("shoot", args{}), done)
		agent := agentOf(m, shots.tool())
		result := r.run(agent, belay.StatusFailed)
		r.contains(result.Reason, "8000 pixels")
		var sent [][]int
		for _, req := range m.Requests()[1:] {
			sent = append(sent, sizesIn(req))
		}
		r.equal("the images of each attempt", sent, [][]int{{10, 20}, {10}, {20}, nil})

		broken = false
		r.equal("the warnings", r.run(agent, belay.StatusSucceeded).Warnings, []string{})
		r.equal("the images in the next try", sizesIn(lastRequest(m)), []int{10, 20})
	})
}

func TestTheUsersOwnImageIsLeftOutLast(t *testing.T) {
	t.Parallel()
	blind := func() *belaytest.Model {
		return rejecting(func(req *model.Request) string { return when(len(mediaIn(req)) > 0, "Could not process image") }, say("{}")).Named("blind")
	}
	for name, c := range map[string]struct {
		edit func(*belay.Agent)
		want belay.Status
		out  string
	}{
		"another model is asked first":       {func(a *belay.Agent) { a.Models = append(a.Models, script(done)) }, belay.StatusSucceeded, "done"},
		"then the model is told":             {func(a *belay.Agent) { a.Models = append(a.Models, script(down)) }, belay.StatusSucceeded, "{}"},
		"unless its answer could not say so": {func(a *belay.Agent) { a.Output = json.RawMessage(`{"type": "object"}`) }, belay.StatusFailed, ""},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m := blind()
				agent := agentOf(m)
				c.edit(agent)
				r.in.Media = []model.Media{pngOf(10, 10)}
				result := r.run(agent, c.want)
				r.equal("the output", result.Output, c.out)
				r.equal("whether the model was told, and the user", []bool{strings.Contains(lastSeen(m), "You have not seen it"), len(result.Warnings) > 0}, []bool{c.out == "{}", c.out == "{}"})
			})
		})
	}
}

// thinker signs each of its answers with a number.
type thinker struct {
	*belaytest.Model
	signed int
}

func (m *thinker) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		for chunk, err := range m.Model.Stream(ctx, req) {
			if chunk.Answer != nil {
				m.signed++
				chunk.Answer.Parts = append([]model.Part{{Opaque: json.RawMessage(fmt.Sprint(m.signed))}}, chunk.Answer.Parts...)
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// signaturesIn returns the opaque data that an adapter would send to the model "scripted".
func signaturesIn(req *model.Request) (all string) {
	for _, message := range req.Messages {
		if message.Origin == "scripted" {
			all += string(message.Parts[0].Opaque)
		}
	}
	return all
}

func TestReasoningThatIsRejectedGoesAndLaterReasoningStays(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		m := &thinker{Model: rejecting(func(req *model.Request) string {
			return when(signaturesIn(req) == "12", "messages.1.content.0: Invalid `signature` in `thinking` block")
		}, charge, call("charge", args{"invoice": "18"}), call("charge", args{"invoice": "19"}), done)}
		r.run(agentOf(m, pay.tool("charge", belay.Write)), belay.StatusSucceeded)
		r.equal("the charges, and the requests", []int{pay.count(), len(m.Requests())}, []int{3, 5})
		r.equal("the signatures in the last request", signaturesIn(lastRequest(m.Model)), "3")
		r.contains(lastSeen(m.Model), `charge({"invoice":"17"})`)
	})
}

func TestOversizedArgumentsAreCutInTheHistoryOnly(t *testing.T) {
	scenario(t, func(r *rig) {
		files, long, short := new(service), strings.Repeat("x", 9000), strings.Repeat("y", 900)
		m := rejecting(func(req *model.Request) string {
			return when(strings.Contains(belaytest.Transcript(req), long), "Invalid 'input[3].arguments': string too long. Expected a string with maximum length 8000")
		}, call("save", args{"text": short}), call("save", args{"text": long}), done)
		r.run(agentOf(m, files.tool("save", belay.Write)), belay.StatusSucceeded)
		r.equal("what was saved", files.calls, []args{{"text": short}, {"text": long}})
		r.contains(lastSeen(m), short, `{"abridged":`)
	})
}

func TestARejectedSchemaIsLoosenedAndStillEnforced(t *testing.T) {
	t.Parallel()
	const odd = `{"type":"object","properties":{"n":{"type":"integer","multipleOf":2}}}`
	for _, message := range []string{"tools.1.custom.input_schema: JSON schema is invalid", "Invalid schema for function 'odd': multipleOf is not permitted"} {
		t.Run(message, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := new(service)
				plain := with(s.tool("plain", belay.Read), func(t *belay.Tool) { t.Parameters = json.RawMessage(`{"type":"object","required":["a"]}`) })
				m := rejecting(func(req *model.Request) string { return when(string(req.Tools[1].Parameters) == odd, message) }, call("odd", args{"n": 1}), call("odd", args{"n": 2}), done)
				r.run(agentOf(m, plain, with(s.tool("odd", belay.Read), func(t *belay.Tool) { t.Parameters = json.RawMessage(odd) })), belay.StatusSucceeded)
				r.equal("the calls, and the requests", []int{s.count(), len(m.Requests())}, []int{1, 4})
				r.contains(lastRequest(m).Tools[1].Description, "multipleOf")
				r.equal("the other tool's schema", lastRequest(m).Tools[0].Parameters, plain.Parameters)
			})
		})
	}
}

func TestASchemaIsLoosenedWhenTheProviderNamesNoToolOrTooMany(t *testing.T) {
	t.Parallel()
	const odd, plain = `{"type":"object","properties":{"a":{"type":"string","format":"uri"}}}`, `{"type":"object","properties":{"a":{"enum":["x"]}}}`
	for _, message := range []string{"Unsupported JSON schema fields: {'format'}", "JSON schema conversion failed",
		"Request contains an invalid argument.", "Invalid schema for function 'NAME': 'uri' is not a valid format"} {
		t.Run(message, func(t *testing.T) {
			scenario(t, func(r *rig) {
				var tools []*belay.Tool
				for i, parameters := range append([]string{plain}, slices.Repeat([]string{odd}, 20)...) {
					tools = append(tools, with(new(service).tool(fmt.Sprint("t", i), belay.Read), func(t *belay.Tool) { t.Parameters = json.RawMessage(parameters) }))
				}
				m := rejecting(func(req *model.Request) string {
					if i := slices.IndexFunc(req.Tools, func(t model.Tool) bool { return strings.Contains(string(t.Parameters), "uri") }); i >= 0 {
						return strings.Replace(message, "NAME", req.Tools[i].Name, 1)
					}
					return ""
				}, done)
				r.run(agentOf(m, tools...), belay.StatusSucceeded)
				r.equal("the plain tool's schema", string(lastRequest(m).Tools[0].Parameters), plain)
			})
		})
	}
}

func TestAnImageIsSuspectedWhenTheProviderBlamesNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		m := rejecting(func(req *model.Request) string {
			return when(len(mediaIn(req)) > 0, "Request contains an invalid argument.")
		}, call("shoot", args{}), done)
		result := r.run(agentOf(m, (&camera{shots: [][]model.Media{{pngOf(9, 9)}}}).tool()), belay.StatusSucceeded)
		r.contains(strings.Join(result.Warnings, ""), "left out: 1")
	})
}
