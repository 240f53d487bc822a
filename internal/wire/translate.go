package wire

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// Translator lets a client of one format use a model of another. The client's format reads the
// request into a [Portable], the model's format writes that with [Format.Write] and decodes the
// answer as it always does, and the client's format writes that answer as a [Reply].
type Translator interface {
	// Export reads a client's request with this history. What no other format can say goes to [Portable.Refuse].
	Export(p *Portable, body gjson.Result, items []Item)
	// WriteReply returns an answer as the body that the client's own provider could have sent.
	WriteReply(*Reply) string
	// StreamText returns the events that bring a client the nth piece of a reply's text, counted from 0.
	StreamText(r *Reply, n int, piece string) []Event
	// EndText returns the events that follow the last of n pieces, and the position that the client then has.
	EndText(r *Reply, n int) ([]Event, Position)
	// Welcome mends a request in this format whose history holds turns of other models, so that the target accepts it.
	Welcome(body string, to Target) string

	// Import returns a request's settings as the options of a model of this format.
	// What the format cannot say goes to [Portable.Refuse] or [Portable.LeaveOut]. It may delete
	// those of the target's options that the settings rule out.
	Import(p *Portable, to Target) Object
	// Reads reports whether the format can carry a media type.
	Reads(mediaType string) bool
	// Link returns the JSON that [Format.Write] makes of some media, and the JSON that names a URL in its
	// place. Both are empty if the format cannot have such media fetched.
	Link(media model.Media, url string) (written, linked string)
}

// Portable is a client's request in the terms of no format.
type Portable struct {
	model.Request
	// Forced is set if the model must make a call, and Serial if it may make at most one.
	Forced, Serial bool
	// MaxTokens limits the answer, unless it is zero.
	MaxTokens int
	Stop      []string
	// Sampling holds numbers such as the temperature, under the names that Chat Completions has for them.
	Sampling map[string]json.RawMessage
	// Output is nil if the answer may be any text.
	Output *Output
	// LeftOut names the settings that were meant for the client's own model, and do not reach this one.
	LeftOut []string

	// system holds the pieces of the instructions, while they are being read.
	system []string
	// offered holds the client's tools by the names that the model sees.
	offered map[string]ClientTool
	// links holds the URL of each piece of media that the provider is to fetch, by its stand-in data.
	links map[string]string
	// obstacles say why the request cannot be translated.
	obstacles []string
}

// Output asks for an answer in JSON.
type Output struct {
	Name, Description string
	// Schema is nil if any JSON will do.
	Schema json.RawMessage
	Strict bool
}

// The names in [Portable.Sampling].
const (
	Temperature      = "temperature"
	TopP             = "top_p"
	TopK             = "top_k"
	Seed             = "seed"
	FrequencyPenalty = "frequency_penalty"
	PresencePenalty  = "presence_penalty"
)

// maxNamed is how many obstacles, and how many settings that are left out, a request names.
const maxNamed = 16

// askForJSON is added to the instructions if there is no schema. Anthropic has no setting for that,
// and OpenAI demands the word beside its own.
const askForJSON = "Answer with JSON and nothing else."

// Export reads a request with the given history. Its error says all that keeps it from being translated.
func Export(from Translator, body string, items []Item) (*Portable, error) {
	p := &Portable{Sampling: map[string]json.RawMessage{}, offered: map[string]ClientTool{}, links: map[string]string{}}
	if TooDeep(body) {
		p.Refuse("JSON that is nested more than %d levels deep", MaxDepth)
		return p, p.err()
	}
	from.Export(p, gjson.Parse(body), items)
	if p.Output != nil && p.Output.Schema == nil {
		p.Instruct(askForJSON)
	}
	p.Instructions = strings.Join(p.system, "\n\n")
	p.orderResults()
	return p, p.err()
}

// Refuse notes something in the request that cannot be translated.
func (p *Portable) Refuse(format string, args ...any) {
	p.obstacles = addName(p.obstacles, fmt.Sprintf(format, args...))
}

// LeaveOut notes a setting that the model does not get.
func (p *Portable) LeaveOut(name string) { p.LeftOut = addName(p.LeftOut, name) }

func addName(names []string, name string) []string {
	if len(names) >= maxNamed || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

func (p *Portable) err() error {
	if len(p.obstacles) == 0 {
		return nil
	}
	return fmt.Errorf("the request has %s", strings.Join(p.obstacles, ", and "))
}

// Fields sorts the fields of a request, or of an object in it. One that is in none of the lists
// may shape the answer in a way that Belay does not know, so it keeps the request from being translated.
type Fields struct {
	// Read are those that the format's Export reads itself.
	Read []string
	// Unneeded say nothing about the answer. They concern transport, storage, caches or billing.
	Unneeded []string
	// Hints tune one provider's models, and another model answers soundly without them.
	Hints []string
}

// Check goes through an object's fields, whose names it spells with spell.
func (f Fields) Check(p *Portable, object gjson.Result, spell func(string) string) {
	if !object.IsObject() {
		return
	}
	for key, value := range object.ForEach {
		switch name := spell(key.Str); {
		case slices.Contains(f.Read, name) || slices.Contains(f.Unneeded, name):
		case value.Raw == "0" || !Present(value) && name != "web_search_options": // Even an empty one of those turns the search on.
		case slices.Contains(f.Hints, name):
			p.LeaveOut(name)
		default:
			p.Refuse("the field %.60q", key.Str)
		}
	}
}

// AsWritten is the spelling of a format that has one name for each field.
func AsWritten(name string) string { return name }

// Sample records a sampling setting, if the value is a number that changes anything.
func (p *Portable) Sample(name string, value gjson.Result) {
	idle := value.Num == 1 && name == TopP || value.Num == 0 && (name == FrequencyPenalty || name == PresencePenalty)
	if value.Type == gjson.Number && !idle {
		p.Sampling[name] = Raw(value.Raw)
	}
}

// Limit records the first of the values that is a token limit.
func (p *Portable) Limit(values ...gjson.Result) {
	for _, value := range values {
		if p.MaxTokens == 0 {
			p.MaxTokens = int(min(max(value.Int(), 0), 1<<28))
		}
	}
}

// StopAt records stop sequences, which are a list or a single one.
func (p *Portable) StopAt(stop gjson.Result) {
	for _, sequence := range stop.Array() {
		if sequence.Str != "" {
			p.Stop = append(p.Stop, sequence.Str)
		}
	}
}

// Samples returns the sampling settings that a format has. A seed and top_k promise nothing about
// the answer, so a format without them does without. One that lacks a penalty is refused.
func (p *Portable) Samples(has ...string) Object {
	settings := Object{}
	for _, name := range slices.Sorted(maps.Keys(p.Sampling)) {
		switch {
		case slices.Contains(has, name):
			settings[name] = p.Sampling[name]
		case name == Seed || name == TopK:
			p.LeaveOut(name)
		default:
			p.Refuse("the setting %s", name)
		}
	}
	return settings
}

// groups are the options that hold several settings, of which the client and the model may each have some.
var groups = []string{"toolConfig", "tool_config", "output_config", "text"}

// Fit returns why the request cannot be written for a model, or nil.
func (p *Portable) Fit(d Dialect, to Target) error {
	p.checkMedia(d)
	p.options(d, to)
	return p.err()
}

// Writer returns the [Format.Write] of a dialect, with the client's settings added. It may be used once [Portable.Fit] has passed.
func (p *Portable) Writer(d Dialect) func(Target, *model.Request) Object {
	return func(to Target, req *model.Request) Object {
		to.Options = p.options(d, to)
		return p.withLinks(d, d.Format().Write(to, req))
	}
}

// options returns the client's settings together with a model's own options, which go before
// them as they do for a model of the client's format.
func (p *Portable) options(d Dialect, to Target) map[string]json.RawMessage {
	to.Options = maps.Clone(to.Options)
	delete(to.Options, "tools") // The client chooses its tools.
	settings, options := Encode(d.Import(p, to)), map[string]json.RawMessage{}
	for name, option := range to.Options {
		if own := gjson.Get(settings, gjson.Escape(name)); own.IsObject() && gjson.ParseBytes(option).IsObject() && slices.Contains(groups, name) {
			option = Raw(Encode(Object{}.Merge(Raw(own.Raw)).Merge(option)))
		}
		if settings = d.WithOption(settings, name, string(option)); string(option) == "null" {
			options[name] = option // It may remove one of the format's defaults too.
		}
	}
	for name, value := range gjson.Parse(settings).ForEach {
		options[name.Str] = Raw(value.Raw)
	}
	return options
}

// expendable are the sampling settings that a model may do without, the least missed first.
var expendable = []string{Seed, TopK, TopP, Temperature}

// tokenLimit matches the name of the token limit in any format.
var tokenLimit = regexp.MustCompile(`(?i)max_?(completion_?|output_?)?tokens`)

// safeLimit is a token limit that models commonly take. A model that rejects a higher one has a lower one of its own.
const safeLimit = 8192

// GiveWay leaves out a setting of the client's that a model has named in rejecting the request, and reports whether
// that changes the request. Many models take no temperature, and a limit that suits one model is too high for another.
func (p *Portable) GiveWay(d Dialect, to Target, rejection string) bool {
	before, plain := Encode(p.options(d, to)), strings.NewReplacer("_", "").Replace
	named := slices.IndexFunc(expendable, func(name string) bool {
		return p.Sampling[name] != nil && strings.Contains(plain(strings.ToLower(rejection)), plain(name))
	})
	switch {
	case named >= 0:
		delete(p.Sampling, expendable[named])
		p.LeaveOut(expendable[named])
	case p.MaxTokens > safeLimit && tokenLimit.MatchString(rejection):
		p.MaxTokens = 0
		p.LeaveOut("max_tokens")
	}
	return Encode(p.options(d, to)) != before
}
