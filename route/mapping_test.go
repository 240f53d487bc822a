package route_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/belay/belay/route"
)

// echo answers with its arguments.
type echo struct{}

func (echo) Info() route.Info { return route.Info{ID: "echo"} }

func (echo) Call(_ context.Context, call route.Call) (route.Result, error) {
	return route.Result{Text: string(call.Arguments)}, nil
}

var errDown = errors.New("down")

type down struct{ echo }

func (down) Ping(context.Context) error { return errDown }

func ExampleMap() {
	mapped, _ := route.Map(echo{}, route.Mapping{
		Rename: map[string]string{"invoice": "invoice_id"},
		Set:    map[string]json.RawMessage{"currency": []byte(`"EUR"`)},
		KeyArg: "request_id",
	})
	result, _ := mapped.Call(context.Background(), route.Call{Arguments: []byte(`{"invoice": 12345678901234567890, "currency": "USD"}`), Key: "k1"})
	fmt.Println(result.Text, mapped.Info().CarriesKey)
	// Output: {"currency":"EUR","invoice_id":12345678901234567890,"request_id":"k1"} true
}

func ExampleStatic() {
	fallback := route.Static("The last known rate is 1.07.")
	result, _ := fallback.Call(context.Background(), route.Call{})
	fmt.Println(result.Text, fallback.Info().Degraded)
	// Output: The last known rate is 1.07. true
}

func TestTheModelCannotGetRoundAMapping(t *testing.T) {
	t.Parallel()
	mapped := mustMap(t, echo{}, route.Mapping{
		Rename: map[string]string{"a": "b", "b": "a", "sum": "cents"},
		Set:    map[string]json.RawMessage{"Account": []byte(`1`)},
		KeyArg: "key",
	})
	result, err := mapped.Call(t.Context(), route.Call{Arguments: []byte(`{"a":"<1>","b":2,"cents":9,"account":7,"KEY":"mine"}`), Key: "k"})
	if want := `{"Account":1,"a":2,"b":"<1>","key":"k"}`; err != nil || result.Text != want {
		t.Errorf("got %s, %v; want %s", result.Text, err, want)
	}
}

func TestAnInvalidMappingIsRefused(t *testing.T) {
	t.Parallel()
	for _, m := range []route.Mapping{
		{Rename: map[string]string{"a": "c", "b": "c"}},
		{Rename: map[string]string{"a": ""}},
		{Set: map[string]json.RawMessage{"a": []byte(`EUR`)}},
	} {
		if _, err := route.Map(echo{}, m); err == nil {
			t.Errorf("%v gave %v", m, err)
		}
	}
}

func TestAMappingHasItsOwnIDAndItsRoutesPing(t *testing.T) {
	t.Parallel()
	a, b := route.Mapping{KeyArg: "a"}, route.Mapping{KeyArg: "b"}
	if id := mustMap(t, echo{}, a).Info().ID; id == mustMap(t, echo{}, b).Info().ID || id != mustMap(t, down{}, a).Info().ID {
		t.Errorf("the ID %q does not follow the mapping", id)
	}
	if _, ok := mustMap(t, echo{}, a).(route.Pinger); ok {
		t.Error("a route without Ping gained one")
	}
	if p, ok := mustMap(t, down{}, a).(route.Pinger); !ok || !errors.Is(p.Ping(t.Context()), errDown) {
		t.Error("Ping was not passed on")
	}
}

func mustMap(t *testing.T, r route.Route, m route.Mapping) route.Route {
	t.Helper()
	mapped, err := route.Map(r, m)
	if err != nil {
		t.Fatal(err)
	}
	return mapped
}
