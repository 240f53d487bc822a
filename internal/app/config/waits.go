package config

import (
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
)

type sleepSpec struct {
	written
	Duration duration `key:"duration"`
	Max      duration `key:"max"`
}

type signalSpec struct {
	written
	Name    string   `key:"name,required"`
	Timeout duration `key:"timeout"`
}

type askSpec struct {
	written
	Question string   `key:"question"`
	Timeout  duration `key:"timeout"`
}

// wait builds a route if it is a wait.
func (b *builder) wait(spec *routeSpec) (route.Wait, bool) {
	switch {
	case spec.Sleep != nil:
		if spec.Sleep.has("duration") && spec.Sleep.has("max") {
			b.problems.add(spec.Sleep.at("max"), "max bounds a sleep whose length the model gives; keep either duration or max")
		}
		return route.Wait{Kind: route.Sleep, Duration: time.Duration(spec.Sleep.Duration), Timeout: time.Duration(spec.Sleep.Max)}, true
	case spec.Signal != nil:
		return route.Wait{Kind: route.Signal, Name: spec.Signal.Name, Timeout: time.Duration(spec.Signal.Timeout)}, true
	case spec.Ask != nil:
		return route.Wait{Kind: route.Ask, Question: spec.Ask.Question, Timeout: time.Duration(spec.Ask.Timeout)}, true
	}
	return route.Wait{}, false
}

// describeWait gives a tool that waits the description and the parameters that its entry leaves out.
func (b *builder) describeWait(entry *toolEntry, wait route.Wait) {
	if entry.spec.has("timeout") {
		b.problems.add(entry.spec.at("timeout"), "this does not bound a wait; move it into the route, as in {signal: {name: paid, timeout: 3d}} or {sleep: {max: 3d}}")
	}
	description := "Sleep for a time, or until a time."
	switch {
	case wait.Kind == route.Signal:
		description = fmt.Sprintf("Wait for the signal %q, and return its value.", wait.Name)
	case wait.Question != "":
		description = fmt.Sprintf("Ask a person %q, and return the answer.", wait.Question)
	case wait.Kind == route.Ask:
		description = "Ask a person a question, and return the answer."
	case wait.Duration > 0:
		description = fmt.Sprintf("Sleep for %s.", wait.Duration)
	}
	describe(entry.tool, belay.WaitTool(entry.name, description, wait))
}
