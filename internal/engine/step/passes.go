package step

import (
	"math"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
)

// heldPass is the breaker's pass for an attempt that is out in the program.
type heldPass struct {
	pass   *breaker.Pass
	expiry *time.Timer
}

// holdPass keeps the attempt's pass until its report comes. That may go to another gateway, or never
// be sent, so the pass is given back after the attempt's timeout.
func (a *attempt) holdPass(pass *breaker.Pass) {
	a.dropPass()
	passes, key, held := a.passes, a.scope.Key, &heldPass{pass: pass}
	held.expiry = time.AfterFunc(time.Duration(math.MaxInt64), func() {
		if passes.CompareAndDelete(key, held) {
			pass.Leave("")
		}
	})
	passes.Store(key, held)
	held.expiry.Reset(a.target.timeout)
}

// takePass returns the pass of the step's attempt that is out, or nil if this process has none.
func (a *attempt) takePass() *breaker.Pass {
	value, ok := a.passes.LoadAndDelete(a.scope.Key)
	if !ok {
		return nil
	}
	held := value.(*heldPass)
	held.expiry.Stop()
	return held.pass
}

// dropPass gives back the pass of an attempt that has shown nothing about its service.
func (a *attempt) dropPass() {
	if pass := a.takePass(); pass != nil {
		pass.Leave("")
	}
}

// isAboutService reports whether a wrapped function's failure says anything about its service. An exception
// that no rule knows is more likely a bug or a bad argument, and must not slow down the function's other calls.
func isAboutService(fault *failure.Error) bool {
	if !fault.Guessed || fault.NotRun || fault.Status != 0 {
		return true
	}
	read := failure.FromText(fault.Message)
	return read != nil && !read.Guessed && read.Class == failure.Transient
}
