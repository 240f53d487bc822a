package config

import (
	"cmp"
	"maps"
	"slices"
)

// The types in this file are the file's grammar. A field's tags give its key,
// whether it is required, the values that it may take, and what of it is secret.

// written is embedded in each type that is read from a mapping.
type written struct {
	place
	lines map[string]int
}

func (w *written) position() *written { return w }

func (w *written) has(key string) bool { return w.lines[key] > 0 }

// at returns the place of a key, which need not have been written.
func (w *written) at(key string) place { return w.child(key, cmp.Or(w.lines[key], w.line)) }

type positioned interface{ position() *written }

func sortedKeys[T any](named map[string]T) []string { return slices.Sorted(maps.Keys(named)) }

type fileSpec struct {
	Name string `key:"name"`
	agentSpec
	Agents       map[string]*agentSpec   `key:"agents"`
	Store        string                  `key:"store" secret:"url"`
	Seal         *sealSpec               `key:"seal"`
	Breaker      breakerSpec             `key:"breaker"`
	Secrets      []variableName          `key:"secrets"`
	State        rawJSON                 `key:"state"`
	Notify       *notifySpec             `key:"notify"`
	OnFailure    string                  `key:"on_failure" oneof:"keep undo"`
	OnDiverge    string                  `key:"on_diverge" oneof:"ask refuse"`
	Fallbacks    map[string][]*modelSpec `key:"fallbacks"`
	GatewayRules []string                `key:"gateway_rules" oneof:"loops reflection lessons guardrails required must_call output non_answers"`
	Tokens       map[string]*tokenSpec   `key:"tokens"`
	Upstreams    []baseURL               `key:"upstreams"`
	ClientModels clientModelsSpec        `key:"client_models"`
}

type notifySpec struct {
	written
	URL          string          `key:"url" secret:"webhook"`
	Secret       string          `key:"secret" secret:"value"`
	Format       string          `key:"format" oneof:"json slack"`
	Events       []string        `key:"events" oneof:"run.paused run.failed breaker.opened tool.failing"`
	Interval     duration        `key:"interval"`
	FailureRate  failureRateSpec `key:"failure_rate"`
	InspectorURL string          `key:"inspector_url"`
}

type failureRateSpec struct {
	written
	Threshold   share    `key:"threshold"`
	Window      duration `key:"window"`
	MinAttempts positive `key:"min_attempts"`
}

type agentSpec struct {
	written
	Description      string                 `key:"description"`
	Instructions     string                 `key:"instructions"`
	InstructionsFile string                 `key:"instructions_file"`
	Models           []*modelSpec           `key:"models"`
	Servers          map[string]*serverSpec `key:"mcpServers"`
	APIs             map[string]*apiSpec    `key:"openapi"`
	Tools            map[string]*toolSpec   `key:"tools"`
	Handoffs         []string               `key:"handoffs"`
	Output           rawJSON                `key:"output"`
	InputGuardrails  []*guardrailSpec       `key:"input_guardrails"`
	OutputGuardrails []*guardrailSpec       `key:"output_guardrails"`
	Retry            retrySpec              `key:"retry"`
	Limits           limitsSpec             `key:"limits"`
	Reflect          string                 `key:"reflect" oneof:"inline off step"`
	ReflectModels    []*modelSpec           `key:"reflect_models"`
	Interpreter      *modelSpec             `key:"interpreter"`
	Lessons          bool                   `key:"lessons"`
}

type breakerSpec struct {
	written
	Failures positive `key:"failures"`
	Cooldown duration `key:"cooldown"`
}

type retrySpec struct {
	written
	Attempts positive `key:"attempts"`
	Base     duration `key:"base"`
	Cap      duration `key:"cap"`
	MaxWait  wait     `key:"max_wait"`
}

type limitsSpec struct {
	written
	Turns            positive `key:"turns"`
	Corrections      count    `key:"corrections"`
	TotalCorrections count    `key:"total_corrections"`
	Crashes          positive `key:"crashes"`
	Tries            positive `key:"tries"`
	Tokens           positive `key:"tokens"`
	Cost             budget   `key:"cost"`
	Time             duration `key:"time"`
}

type paceSpec struct {
	Rate        rate     `key:"rate"`
	Concurrency positive `key:"concurrency"`
}

type modelSpec struct {
	written
	Provider    string             `key:"provider,required" oneof:"openai openai-responses openai-auto anthropic gemini"`
	Model       string             `key:"model,required"`
	BaseURL     string             `key:"base_url" secret:"url"`
	APIKey      string             `key:"api_key" secret:"value"`
	Headers     map[string]string  `key:"headers" secret:"variables"`
	Options     map[string]rawJSON `key:"options"`
	Timeout     duration           `key:"timeout"`
	IdleTimeout duration           `key:"idle_timeout"`
	Price       *priceSpec         `key:"price"`
	paceSpec
}

// serverSpec takes in what other MCP clients write, under their names.
type serverSpec struct {
	written
	Command          string            `key:"command"`
	Args             []string          `key:"args"`
	Env              map[string]string `key:"env" secret:"variables"`
	Cwd              string            `key:"cwd"`
	URL              string            `key:"url" secret:"url"`
	ServerURL        string            `key:"serverUrl" secret:"url"`
	HTTPURL          string            `key:"httpUrl" secret:"url"`
	Headers          map[string]string `key:"headers" secret:"variables"`
	Type             string            `key:"type"`
	Transport        string            `key:"transport"`
	TransportType    string            `key:"transportType"`
	Disabled         bool              `key:"disabled"`
	Enabled          bool              `key:"enabled"`
	IncludeTools     []string          `key:"includeTools"`
	ExcludeTools     []string          `key:"excludeTools"`
	DisabledTools    []string          `key:"disabledTools"`
	TrustAnnotations bool              `key:"trust_annotations"`
	Sequential       bool              `key:"sequential"`
	serverOptions
	paceSpec
}

func (s *serverSpec) off() bool { return s.Disabled || s.has("enabled") && !s.Enabled }

type toolSpec struct {
	written
	Description  string           `key:"description"`
	Parameters   rawJSON          `key:"parameters"`
	Effect       string           `key:"effect" oneof:"read idempotent keyed write"`
	Routes       []*routeSpec     `key:"routes"`
	KeyArg       string           `key:"key_arg"`
	Timeout      duration         `key:"timeout"`
	Retry        retrySpec        `key:"retry"`
	ErrorWhen    []*ruleSpec      `key:"error_when"`
	OnExhausted  string           `key:"on_exhausted" oneof:"tell escalate"`
	OnPermanent  string           `key:"on_permanent" oneof:"tell escalate"`
	Undo         *undoSpec        `key:"undo"`
	Check        *routeSpec       `key:"check"`
	FoundWhen    *testSpec        `key:"found_when"`
	SettleAfter  wait             `key:"settle_after"`
	KeyTTL       duration         `key:"key_ttl"`
	OnRepeat     string           `key:"on_repeat" oneof:"skip run ask never"`
	OnceBy       []string         `key:"once_by"`
	ReadOnlyHint bool             `key:"read_only_hint"`
	Poll         bool             `key:"poll"`
	Approve      approveSpec      `key:"approve"`
	Guardrails   []*toolGuardSpec `key:"guardrails"`
	Corrections  count            `key:"corrections"`
	Required     bool             `key:"required"`
	MustCall     bool             `key:"must_call"`
	Sequential   bool             `key:"sequential"`
	KeepTokens   bool             `key:"keep_tokens"`
	// effectOrigin is set if Effect was not written, but taken from an OpenAPI document.
	effectOrigin string
}

type testSpec struct {
	written
	Path   string  `key:"path,required"`
	Equals rawJSON `key:"equals,required"`
}

type ruleSpec struct {
	testSpec
	Class string `key:"class,required" oneof:"transient rate_limited quota auth invalid_request context_overflow refused permanent ok"`
}

type guardrailSpec struct {
	written
	MustMatch    pattern `key:"must_match"`
	MustNotMatch pattern `key:"must_not_match"`
	Message      string  `key:"message"`
	Tripwire     bool    `key:"tripwire"`
}

type toolGuardSpec struct {
	guardrailSpec
	Argument string `key:"argument"`
}

// routeSpec has exactly one field set.
type routeSpec struct {
	written
	HTTP    *httpSpec      `key:"http"`
	MCP     *mcpSpec       `key:"mcp"`
	OpenAPI *operationSpec `key:"openapi"`
	GRPC    *grpcSpec      `key:"grpc"`
	A2A     *a2aSpec       `key:"a2a"`
	Command *commandSpec   `key:"command"`
	Agent   *innerSpec     `key:"agent"`
	Static  *staticSpec    `key:"static"`
	Sleep   *sleepSpec     `key:"sleep"`
	Signal  *signalSpec    `key:"signal"`
	Ask     *askSpec       `key:"ask"`
}

// serviceSpec is what the routes to a service have in common.
type serviceSpec struct {
	written
	Args            argsSpec           `key:"args"`
	SetState        map[string]rawJSON `key:"set_state"`
	KeyArg          string             `key:"key_arg"`
	AllPlaceholders bool               `key:"all_placeholders"`
	paceSpec
}

type argsSpec struct {
	written
	Only   []string           `key:"only"`
	Rename map[string]string  `key:"rename"`
	Set    map[string]rawJSON `key:"set"`
}

type httpSpec struct {
	Method    string            `key:"method"`
	URL       string            `key:"url,required" secret:"url"`
	Headers   map[string]string `key:"headers" secret:"variables"`
	Body      string            `key:"body" oneof:"json form"`
	Auth      *authSpec         `key:"auth"`
	KeyHeader string            `key:"key_header"`
	NotRun    []positive        `key:"not_run"`
	serviceSpec
}

type mcpSpec struct {
	Server string      `key:"server,required"`
	Tool   string      `key:"tool"`
	NotRun []errorCode `key:"not_run"`
	serviceSpec
}

type grpcSpec struct {
	Address       string            `key:"address,required"`
	Method        string            `key:"method,required"`
	DescriptorSet string            `key:"descriptor_set"`
	Plaintext     bool              `key:"plaintext"`
	Metadata      map[string]string `key:"metadata" secret:"variables"`
	KeyHeader     string            `key:"key_header"`
	serviceSpec
}

type a2aSpec struct {
	URL     string            `key:"url,required" secret:"url"`
	Headers map[string]string `key:"headers" secret:"variables"`
	serviceSpec
}

type commandSpec struct {
	Command []string          `key:"command,required"`
	Dir     string            `key:"dir"`
	Env     map[string]string `key:"env" secret:"variables"`
	NotRun  []positive        `key:"not_run"`
	serviceSpec
}

type innerSpec struct {
	written
	Name string `key:"name,required"`
}

type staticSpec struct {
	written
	Result rawJSON `key:"result,required"`
}
