package config

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/model"
)

// Blank returns the configuration of a folder that has no file: every default,
// and neither models nor tools.
func Blank(dir string) *File { return &File{name: DefaultName, dir: dir} }

// BuildGateway is [File.Build] for a gateway, whose clients may bring models and
// tools of their own. It fills in [Setup.Declared].
func (f *File) BuildGateway() (*Setup, error) {
	setup, err := f.buildInto(&Setup{file: f.name, Declared: map[string]*belay.Tool{}})
	if err == nil {
		setup.Unenforced, setup.OnDiverge = f.unenforced(), f.spec.OnDiverge
		setup.Extras = turn.Extras{Loops: f.enforces("loops"), Reflection: f.enforces("reflection"), Lessons: f.enforces("lessons"),
			Guardrails: f.enforces("guardrails"), Required: f.enforces("required"), Output: f.enforces("output"),
			MustCall: f.enforces("must_call"), NonAnswers: f.enforces("non_answers")}
		setup.Upstreams = lists.Map(f.spec.Upstreams, func(base baseURL) *url.URL { return base.URL })
		setup.ClientPrices = f.spec.ClientModels.prices()
		setup.ClientLimits = model.Limits{Timeout: time.Duration(f.spec.ClientModels.Timeout), IdleTimeout: time.Duration(f.spec.ClientModels.IdleTimeout)}
	}
	return setup, err
}

// clientModelsSpec bounds and prices the requests to the models that a gateway's clients bring.
type clientModelsSpec struct {
	written
	Timeout     duration              `key:"timeout"`
	IdleTimeout duration              `key:"idle_timeout"`
	Prices      map[string]*priceSpec `key:"prices"`
}

// fallbacks builds the models under that key, which only a gateway uses.
func (b *builder) fallbacks() {
	if len(b.spec.Fallbacks) > 0 && b.setup.Declared == nil {
		b.remarks.add(b.spec.at("fallbacks"), "only a gateway uses these; Belay's own loop falls back through models")
	}
	b.setup.Fallbacks = map[string][]model.Model{}
	for _, name := range sortedKeys(b.spec.Fallbacks) {
		if name != "*" && strings.Contains(name, "*") {
			b.problems.add(b.spec.at("fallbacks"), `%q is no pattern; write a model's whole name, or "*" alone for any other`, clip(name))
		}
		b.setup.Fallbacks[name] = lists.Map(b.spec.Fallbacks[name], b.model)
	}
}

// baseURL is an item of upstreams.
type baseURL struct{ *url.URL }

func (b *baseURL) parse(text string) (err error) {
	b.URL, err = endpoint.ParseBase(strings.TrimSpace(text))
	return err
}

// unenforced names the safeguards that are configured, but that gateway_rules does not turn on.
func (f *File) unenforced() (remarks []string) {
	note := func(isSet bool, rule string, at place) {
		if isSet && !f.enforces(rule) {
			remarks = append(remarks, at.errorf("this is not enforced on a program that uses the gateway; add %s to gateway_rules, or have the program check it", rule).in(f.name))
		}
	}
	note(len(f.spec.InputGuardrails) > 0, "guardrails", f.spec.at("input_guardrails"))
	note(len(f.spec.OutputGuardrails) > 0, "guardrails", f.spec.at("output_guardrails"))
	note(stated(f.spec.Output), "output", f.spec.at("output"))
	for _, name := range sortedKeys(f.spec.Tools) {
		note(f.spec.Tools[name].Required, "required", f.spec.Tools[name].at("required"))
		note(f.spec.Tools[name].MustCall, "must_call", f.spec.Tools[name].at("must_call"))
	}
	return remarks
}

// servesClients reports whether an agent stands for a gateway's clients.
func (b *builder) servesClients(agent *belay.Agent) bool {
	return b.setup.Declared != nil && agent == b.setup.Agent()
}

// clientModel stands for the model that a client brings, during validation.
type clientModel struct{ model.Model }

// Info has a price, since whether the client's model has one shows only when a request names it.
func (clientModel) Info() model.Info { return model.Info{Price: new(model.Price)} }

func (b *builder) validate(agent *belay.Agent) error {
	if len(agent.Models) == 0 && b.servesClients(agent) {
		whole := *agent
		whole.Models = []model.Model{clientModel{}}
		return whole.Validate()
	}
	return agent.Validate()
}

// declareTool takes an entry without routes for a tool that may be the client's.
func (b *builder) declareTool(entry *toolEntry) {
	b.setup.Declared[entry.name] = entry.tool
	b.checks = append(b.checks, func() {
		if err := engine.ValidateDeclared(*entry.tool); err != nil {
			b.problems.add(entry.spec.place, "%v", err)
		}
	})
}

// leaveToClient remarks on an entry that names no MCP tool. If it guards its tool
// and may be a misspelling, the tool that it resembles is not offered unguarded.
func (t *toolset) leaveToClient(entry *toolEntry, offers []*offer, allAnswered bool) {
	remark := "this declares a tool inside the client"
	switch {
	case !allAnswered:
		remark += ", unless an MCP server that has not answered has it"
	case len(offers) > 0:
		remark += ", since no MCP server has it"
	}
	bare := slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return o.policy != nil })
	names := offeredNames(bare)
	if near, ok := nearest(entry.name, names); ok {
		remark += fmt.Sprintf("; did you mean the MCP tool %q?", near)
		if spec := entry.spec; spec.Approve.needed || len(spec.Guardrails)+len(spec.OnceBy) > 0 {
			bare[slices.Index(names, near)].withheld = true
			remark += fmt.Sprintf(" It is withheld until it has an entry of its own, such as %s: {}", near)
		}
	}
	if _, said := t.setup.remarked.LoadOrStore(remark+entry.name, true); !said && t.setup.OnDeclared != nil {
		t.setup.OnDeclared(entry.spec.errorf("%s", remark).in(t.setup.file))
	}
}

func (f *File) enforces(rule string) bool { return slices.Contains(f.spec.GatewayRules, rule) }

// OnlyForGateway reports whether the file has fallbacks and no models, so that nothing but a gateway can use it.
func (f *File) OnlyForGateway() bool { return len(f.spec.Fallbacks) > 0 && len(f.spec.Models) == 0 }
