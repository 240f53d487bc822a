package cli

import "testing"

func waiting(t *testing.T, wait, arguments string) (*folder, *scriptedModel) {
	m := newModel(t, reply{tool: "wait", arguments: arguments}, done)
	return configured(t, m, "tools: {wait: {routes: [{"+wait+"}]}}"), m
}

func TestASignalEndsAWait(t *testing.T) {
	t.Parallel()
	f, m := waiting(t, "signal: {name: paid, timeout: 3d}", "{}")
	p := f.prepare("run", "--run-id", "r", "--wait", "Go.").start()
	p.err.await(t, "belay signal r paid JSON")
	wantInOrder(t, f.belay(2, "signal", "r", "paid", "rcpt-9").err, "not JSON")
	wantInOrder(t, f.belay(0, "signal", "r", "pay").err, `waits for the signal "paid"`)
	f.piped(`"rcpt-9"`, 0, "signal", "r", "paid", "-", "--id", "e1")
	p.exits(0)
	wantInOrder(t, m.lastRequest(), "rcpt-9")
	f.belay(0, "signal", "r", "paid", "1", "--id", "e1")
	wantInOrder(t, f.belay(2, "signal", "r", "paid").err, "is over")
}

func TestWaitingEndsAtASleepsTimeOrAtATimeout(t *testing.T) {
	t.Parallel()
	for wait, want := range map[string]string{"sleep: 50ms": `"unrecovered":[]`, "ask: Well?, timeout: 50ms": `"unrecovered":[{"step":"1.0"`} {
		f, _ := waiting(t, wait, "{}")
		wantInOrder(t, f.belay(0, "run", "--wait", "--json", "Go.").out, want)
	}
}

func TestAQuestionIsAnswered(t *testing.T) {
	t.Parallel()
	f, m := waiting(t, "ask: {}", `{"question":"Which door?"}`)
	wantInOrder(t, f.belay(3, "run", "--run-id", "r", "Go.").err, "question   Which door?", "belay answer r 1.0 TEXT", "belay deny r 1.0")
	f.belay(0, "answer", "r", "1.0", "The green one.")
	f.belay(0, "resume", "r")
	wantInOrder(t, m.lastRequest(), "The green one.")
}

func TestOnlyALargeChargeIsAskedAboutAndCanBeEdited(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	m := newModel(t, reply{tool: "charge", arguments: `{"cents":5}`}, reply{tool: "charge", arguments: `{"cents":500}`}, done)
	f := configured(t, m, `tools: {charge: {routes: [{http: {url: "`+s.url+`"}}], approve: {when: {path: cents, above: 100}, expires: 1h},
  parameters: {type: object, properties: {cents: {type: integer}}}}}`)
	wantInOrder(t, f.belay(0, "doctor").out, "the calls that meet its condition, and good for 1h")
	wantInOrder(t, f.belay(3, "run", "--run-id", "r", "Go.").err, "--arguments JSON", "belay approve r 2.0")
	f.belay(0, "approve", "r", "2.0", "--arguments", `{"cents":"many"}`)
	wantInOrder(t, f.belay(3, "resume", "r").err, "needs approval", "reason", "integer")
	f.belay(0, "approve", "r", "2.0", "--arguments", `{"cents":432}`)
	f.belay(0, "resume", "r")
	s.want(t, `/ "cents":5`, `/ "cents":432`)
	wantInOrder(t, f.belay(0, "show", "r").out, "432", "a person gave these arguments")
}
