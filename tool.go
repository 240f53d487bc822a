package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

// NewTool makes a tool of a Go function. Its parameters are derived from In, as
// [SchemaOf] describes, and fn sees only arguments that satisfy them. Set further
// fields on the tool before its first use.
//
// A string result is given to the model as it is, a [route.Result] with its
// media, and anything else as JSON. An error made by [Correct], [Fail], [Stop]
// or [NotRun] steers the run, and a [*failure.Error] goes by its class. Any other
// error is taken as transient and a panic as permanent, and both leave it unknown
// whether the call had its effect.
func NewTool[In, Out any](name, description string, effect Effect, fn func(context.Context, In) (Out, error)) *Tool {
	parameters, err := deriveSchema[In]()
	if err != nil {
		parameters, _ = json.Marshal(err.Error()) // Tool.Validate reports it.
	}
	return &Tool{Name: name, Description: description, Effect: effect, Parameters: parameters, Routes: []route.Route{Func(name, fn)}}
}

// Func makes a route of a Go function, for a tool's fallback or its check. The
// name identifies it in the journal, and functions of one name share a breaker. See
// [NewTool] for what fn may return.
func Func[In, Out any](name string, fn func(context.Context, In) (Out, error)) route.Route {
	return engine.FuncRoute{Name: name, Func: func(ctx context.Context, call route.Call) (route.Result, error) {
		var in In
		if err := schema.Unmarshal(call.Arguments, &in); err != nil {
			return route.Result{}, Correct(err)
		}
		out, err := fn(ctx, in)
		if result, ok := any(out).(route.Result); ok {
			return result, step.OrNil(err)
		}
		return encodeResult(out, err)
	}}
}

// SchemaOf derives a JSON Schema from a type. Fields have their JSON names and
// are required unless tagged omitempty or omitzero; the tag jsonschema holds a
// description, or keywords as in "enum=a,enum=b,description=The unit". They are
// enum, description, title, default, example, required, format, pattern, minLength,
// maxLength, minimum, maximum, their exclusive forms, multipleOf, minItems, maxItems
// and uniqueItems. It panics on another keyword, and on a type that JSON cannot hold.
func SchemaOf[T any]() json.RawMessage {
	derived, err := deriveSchema[T]()
	if err != nil {
		panic("belay.SchemaOf: " + err.Error())
	}
	return derived
}

func deriveSchema[T any]() (json.RawMessage, error) {
	t := reflect.TypeFor[T]()
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	known := &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.Number]():     {Type: "number"},
		reflect.TypeFor[big.Int]():         {Type: "integer"},
		reflect.TypeFor[json.RawMessage](): {},
	}}
	var derived *jsonschema.Schema
	err := deriveTagged(t, known, map[reflect.Type]bool{})
	if err == nil {
		derived, err = jsonschema.ForType(t, known)
	}
	if err != nil {
		return nil, fmt.Errorf("no schema can be derived from %v: %w", t, err)
	}
	return json.Marshal(derived)
}

func encodeResult[Out any](out Out, err error) (route.Result, error) {
	if step.OrNil(err) != nil {
		return route.Result{}, err
	}
	if text, ok := any(&out).(*string); ok {
		return route.Result{Text: *text}, nil
	}
	text, err := schema.Marshal(&out)
	if err != nil {
		return route.Result{}, engine.Unstorable(fmt.Errorf("the result cannot be stored: %w", err))
	}
	return route.Result{Text: string(text)}, nil
}

// decodeResult reads what [encodeResult] has written.
func decodeResult[Out any](text string) (out Out, err error) {
	if plain, ok := any(&out).(*string); ok {
		*plain = text
	} else {
		err = schema.Unmarshal([]byte(text), &out)
	}
	return out, err
}

// CurrentRun describes the run that a tool, a step, a flow or the function of a gateway's Run is
// working in. It returns the zero value for any other context.
func CurrentRun(ctx context.Context) route.RunInfo { return engine.CurrentRun(ctx) }

// Key returns the idempotency key of the step that ctx belongs to, or "" outside
// one. It is a UUID, the same for every attempt of the step, across crashes too.
func Key(ctx context.Context) string { return scopeOf(ctx).Key }

// AttemptNumber returns which attempt of its step this is, counted from 1 over
// all routes, or 0 outside a step.
func AttemptNumber(ctx context.Context) int { return scopeOf(ctx).Attempt }

// CorrectionsLeft returns how many more times the tool can return [Correct]
// without failing the run.
func CorrectionsLeft(ctx context.Context) int { return scopeOf(ctx).CorrectionsLeft }

func scopeOf(ctx context.Context) *step.Scope {
	if scope := step.ScopeOf(ctx); scope != nil {
		return scope
	}
	return &step.Scope{}
}

// State gives a tool the state of its session, or of its run if there is no
// session. It waits until no other call of the run is using it. What the tool
// changes is committed together with its result, or with a [Correct], and is
// lost with any other error. The pointer must not be used after the tool returns.
func State[T any](ctx context.Context) (*T, error) {
	scope := step.ScopeOf(ctx)
	if scope == nil {
		return nil, errors.New("belay.State needs the context that a tool was given")
	}
	value, err := scope.State(ctx, new(T))
	if err != nil {
		return nil, err
	}
	return value.(*T), nil
}

// Always is the [Tool.NeedsApproval] of a tool whose every call needs approval.
func Always(context.Context, json.RawMessage) bool { return true }
