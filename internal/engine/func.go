package engine

import (
	"context"
	"net/http"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/route"
)

// Unstorable is the failure of a call that ran and left nothing to journal.
func Unstorable(err error) error {
	return &failure.Error{Class: failure.Permanent, Rule: "unstorable", Err: err}
}

var errGoexit = step.Panicked("the tool's goroutine exited")

// FuncRoute is the route to a Go function.
type FuncRoute struct {
	Name string
	Func func(context.Context, route.Call) (route.Result, error)
}

// Info implements [route.Route].
func (r FuncRoute) Info() route.Info { return route.Info{ID: "go:" + r.Name, CarriesKey: true} }

// Call implements [route.Route].
func (r FuncRoute) Call(ctx context.Context, call route.Call) (route.Result, error) {
	return callFunc(ctx, func(ctx context.Context) (route.Result, error) {
		result, err := r.Func(ctx, call)
		if err != nil || len(call.Rules) == 0 {
			return result, err
		}
		return result, step.OrNil(failure.Match(failure.Response{From: failure.Tool, Status: http.StatusOK, Body: []byte(result.Text)}, call.Rules...))
	})
}

// codeRoute is the route to the function of a flow's step, which has its input already.
type codeRoute struct {
	name string
	code func(context.Context) (route.Result, error)
}

func (r codeRoute) Info() route.Info { return FuncRoute{Name: r.name}.Info() }

func (r codeRoute) Call(ctx context.Context, _ route.Call) (route.Result, error) {
	return callFunc(ctx, r.code)
}

// callFunc gives up on a function that outlives its context.
func callFunc(ctx context.Context, fn func(context.Context) (route.Result, error)) (route.Result, error) {
	var result route.Result
	done := make(chan error, 1)
	go func() {
		err := errGoexit
		defer func() {
			if value := recover(); value != nil {
				err = step.Panicked(value)
			}
			done <- err
		}()
		result, err = fn(ctx)
	}()

	select {
	case <-ctx.Done():
		return route.Result{}, ctx.Err()
	case err := <-done:
		if scope := step.ScopeOf(ctx); scope != nil {
			if err := scope.Capture(); err != nil {
				return route.Result{}, Unstorable(err)
			}
		}
		return result, err
	}
}
