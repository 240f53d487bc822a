package turn_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// tools are those of the agent under test.
var tools = map[string]*belaytype.Tool{
	"a": {}, "b": {}, "c": {},
	"strict":   {Corrections: 1},
	"poll":     {Poll: true},
	"required": {Required: true},
}

// results are what can become of a call in a script.
var results = map[string]event.Result{
	"ok":       {Outcome: event.Succeeded},
	"other":    {Outcome: event.Succeeded, Sealed: mask.Sealed{Text: "another result"}},
	"picture":  {Outcome: event.Succeeded, Media: []model.Media{{Data: []byte("png")}}},
	"degraded": {Outcome: event.Degraded},
	"wrong":    {Outcome: event.Correction},
	"invented": {Outcome: event.Correction, Invented: true},
	"failed":   {Outcome: event.Failed},
	"needed":   {Outcome: event.Failed, Required: true},
	"denied":   {Outcome: event.Denied},
	"stop":     {Outcome: event.Failed, Fatal: true},
	"skipped":  {Outcome: event.Skipped},
	"once1":    {Outcome: event.Skipped, Once: "1"},
	"once2":    {Outcome: event.Skipped, Once: "2"},
	"once3":    {Outcome: event.Skipped, Once: "3"},
}

// parse makes a turn of words. The word "a:ok" is a call of the tool a that succeeded, with
// arguments that no other turn has, and "a:ok:x" is one with the arguments x. The word "garbled"
// is bad output, "rejected" and "tripped" are final answers that a guardrail did not pass, and
// "unserved" marks a gateway turn that was kept from its client.
func parse(n int, words string) state.Turn {
	t := state.Turn{Answer: state.Step{Result: new(results["ok"])}}
	for word := range strings.FieldsSeq(words) {
		switch word {
		case "garbled":
			t.Answer.Result = new(results["wrong"])
		case "rejected":
			t.Vetting.Result = new(results["wrong"])
		case "tripped":
			t.Vetting.Result = &event.Result{Outcome: event.Failed, Fatal: true, Sealed: mask.Sealed{Text: "a tripwire"}}
		case "unserved":
			t.Answer.Withheld = true
		default:
			parts := append(strings.Split(word, ":"), fmt.Sprint(n))
			t.Calls = append(t.Calls, state.Step{ID: fmt.Sprint(n, ".", len(t.Calls)), Asked: n,
				Tool: parts[0], Result: new(results[parts[1]]), Arguments: mask.Sealed{Text: parts[2]}})
		}
	}
	return t
}

// play judges the turns of a script, which are separated by commas.
func play(script string, rules turn.Rules) (p *turn.Progress, outcomes []turn.Outcome) {
	p = new(turn.Progress)
	for i, words := range strings.Split(strings.TrimSuffix(script, ","), ",") {
		t := parse(i+1, words)
		outcomes = append(outcomes, p.Judge(t, rules))
		p.Remember(t, rules)
	}
	return p, outcomes
}

func agentRules(limits belaytype.Limits) turn.Rules {
	rules := turn.AgentRules(&belaytype.Agent{Limits: limits}, tools)
	rules.RunCorrections = rules.TotalCorrections
	return rules
}

// verdicts say which verdict the last turn of a script earns, if any. No earlier turn may earn one.
type verdicts []struct{ name, script, want string }

func (verdicts verdicts) check(t *testing.T, rules turn.Rules) {
	t.Helper()
	for _, rule := range verdicts {
		t.Run(rule.name, func(t *testing.T) {
			_, outcomes := play(rule.script, rules)
			for i, outcome := range outcomes {
				want := ""
				if i == len(outcomes)-1 {
					want = rule.want
				}
				if !holds(outcome.Verdict, want) {
					t.Errorf("turn %d: got the verdict %q, want %q", i+1, outcome.Verdict, want)
				}
			}
		})
	}
}

// holds reports whether got contains want, or is empty if want is.
func holds(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }

var times = strings.Repeat

func TestCorrectionBudgets(t *testing.T) {
	verdicts{
		{"a tool gets three corrections in a row", times("a:wrong,", 4), "its 3 corrections for a"},
		{"a tool's own limit goes first", "strict:wrong, strict:wrong", "its 1 corrections for strict"},
		{"the mistakes of one turn count once", times("a:wrong a:wrong,", 4), "corrections for a"},
		{"each tool has its own count", times("a:wrong, b:wrong,", 3), ""},
		{"a success clears the count", "strict:wrong, strict:ok, strict:wrong", ""},
		{"a success clears it wherever it stands in its turn", "strict:wrong, a:failed b:ok strict:ok, strict:wrong", ""},
		{"a success beside a mistake does not", "strict:wrong, strict:wrong strict:ok", "corrections for strict"},
		{"another tool's success does not", "strict:wrong, a:ok, strict:wrong", "corrections for strict"},
		{"a failure of the service neither counts nor clears", "strict:wrong, strict:failed, strict:wrong", "corrections for strict"},
		{"unknown tools and bad output share one count", "x:invented, y:invented, garbled, z:invented", turn.UnknownTool},
		{"any success clears that count", times("x:invented,", 3) + "a:ok, x:invented", ""},
		{"unless its turn names an unknown tool too", times("x:invented a:ok,", 4), turn.UnknownTool},
		{"final answers have a count of their own", "a:wrong," + times("rejected,", 4), turn.FinalAnswer},
		{"the total is never cleared", times("a:wrong, a:ok,", 10) + "b:wrong", "the run's 10 corrections"},
		{"the total counts turns", times("a:wrong b:wrong, a:ok b:ok,", 10), ""},
		{"a tool's limit is named before the total", times("a:wrong, a:ok,", 7) + times("a:wrong,", 3) + "a:wrong b:wrong", "corrections for a"},
	}.check(t, agentRules(belaytype.Limits{}))

	verdicts{{"None allows no mistake", "a:ok, a:wrong", "its 0 corrections"}}.check(t, agentRules(belaytype.Limits{Corrections: belaytype.None}))

	tree := agentRules(belaytype.Limits{})
	tree.Corrections, tree.RunCorrections = 4, 4
	verdicts{{"inner agents may use up the run's total", "a:wrong", ""}}.check(t, tree)
	tree.Corrections++
	verdicts{{"they may not exceed it", "a:ok, a:wrong", "the run's 4 corrections"}}.check(t, tree)
}

func TestCorrectionsLeft(t *testing.T) {
	rules := agentRules(belaytype.Limits{TotalCorrections: 4})
	for script, want := range map[string]int{"a:ok": 3, "a:wrong": 2, times("b:wrong,", 3): 1, times("a:wrong,", 5): 0} {
		if p, _ := play(script, rules); p.CorrectionsLeft("a", rules) != want {
			t.Errorf("after %s: got %d, want %d", script, p.CorrectionsLeft("a", rules), want)
		}
	}
}

func TestTurnsTripwiresAndLoopsEndARun(t *testing.T) {
	verdicts{
		{"the model gets 25 turns", times("a:ok,", 25), "no final answer in 25 turns"},
		{"a call that returns Stop ends it", "a:ok b:stop", "a call of b stopped the run"},
		{"a tripwire on the final answer ends it", "tripped", "a tripwire"},
		{"the fourth equal turn is a loop", times("a:ok:x,", 4), "it called a with the same arguments and results 4 times"},
		{"so is the fourth cycle of two turns", times("a:ok:x, b:ok:x,", 4), "in a loop"},
		{"so is the fourth cycle of three turns", "c:ok," + times("a:ok:x, b:ok:x, c:ok:x,", 4), "in a loop"},
		{"the order of a turn's calls does not matter", times("a:ok:x b:ok:x, b:ok:x a:ok:x,", 2), "in a loop"},
		{"equal calls in one answer are no loop", times("a:ok:x ", 9), ""},
		{"other arguments are progress", times("a:ok,", 9), ""},
		{"another result is progress", times("a:ok:x,", 3) + "a:other:x", ""},
		{"another picture is progress", times("a:ok:x,", 3) + "a:picture:x", ""},
		{"a different turn starts the count again", times("a:ok:x,", 3) + "b:ok," + times("a:ok:x,", 4), "in a loop"},
		{"a poll tool is exempt", times("poll:ok:x a:ok:x,", 9), ""},
		{"a poll starts the count again", times("a:ok:x,", 3) + "poll:ok," + times("a:ok:x,", 3), ""},
		{"turns without calls are no loop", times(" ,", 9), ""},
	}.check(t, agentRules(belaytype.Limits{}))
}

func TestTheThirdCycleEarnsOneWarning(t *testing.T) {
	for script, want := range map[string]int{times("a:ok:x,", 4): 3, times("a:ok:x, b:ok:x,", 4): 6} {
		_, outcomes := play(script, agentRules(belaytype.Limits{}))
		for i, outcome := range outcomes {
			if outcome.Looping != (i+1 == want) {
				t.Errorf("%s: turn %d has Looping %v, want a warning only in turn %d", script, i+1, outcome.Looping, want)
			}
		}
	}
}

func TestTheRulesBehindTheGateway(t *testing.T) {
	const spinning = "4 answers in a row"
	verdicts{
		{"turns, mistakes and loops are left to the program", times("a:wrong:x,", 50), ""},
		{"a tool's own corrections hold", "strict:wrong, strict:wrong", "its 1 corrections for strict"},
		{"a tripwire is not judged by turn", "a:stop", ""},
		{"the model is asked again three times for unserved answers", times("unserved a:wrong,", 4), spinning},
		{"repeated writes are such answers", times("unserved a:skipped,", 4), spinning},
		{"so is bad output", times("garbled,", 4), spinning},
		{"a served answer clears the count", times("unserved a:wrong,", 3) + "a:wrong," + times("unserved a:wrong,", 4), spinning},
		{"meeting one once_by value again and again counts", times("unserved a:once1,", 4), spinning},
		{"meeting a new value starts the count again", times("unserved a:once1,", 3) + times("unserved a:once2,", 4), spinning},
		{"a served answer makes a value new again", "unserved a:once1, a:ok," + times("unserved a:wrong,", 3) + "unserved a:once1", ""},
		{"a new value does not excuse a mistake beside it", times("unserved a:wrong,", 3) + "unserved a:once1 a:wrong", spinning},
	}.check(t, turn.ClientRules(&belaytype.Agent{}, turn.Extras{}, func(name string) *belaytype.Tool {
		if tool := tools[name]; tool != nil {
			return tool
		}
		return new(belaytype.Tool)
	}))

	none := &belaytype.Agent{Limits: belaytype.Limits{Corrections: belaytype.None}}
	verdicts{
		{"a batch that another run began is no mistake", "unserved a:once1, unserved a:once2, unserved a:once3", ""},
	}.check(t, turn.ClientRules(none, turn.Extras{}, func(string) *belaytype.Tool { return new(belaytype.Tool) }))
}

func TestWhatATurnAmountsTo(t *testing.T) {
	for _, rule := range []struct {
		name, script string
		failed       bool
		recovered    string
	}{
		{"a success is no failure", "a:ok, a:ok", false, ""},
		{"one failed call is", "a:failed b:ok", true, ""},
		{"a rejected answer is", "rejected", true, ""},
		{"a denial is not", "a:denied", false, ""},
		{"a success after a correction is a recovery", "a:wrong, a:ok a:ok", false, "1.0 2.0"},
		{"a stand-in's answer is none", "a:wrong, a:degraded", false, ""},
		{"a success after an outage is none", "a:wrong, a:failed, a:ok", false, ""},
	} {
		t.Run(rule.name, func(t *testing.T) {
			_, outcomes := play(rule.script, agentRules(belaytype.Limits{}))
			last, recovered := outcomes[len(outcomes)-1], ""
			for _, r := range last.Recoveries {
				recovered += r.Rejected.ID + " " + r.Accepted.ID
			}
			if last.Failed != rule.failed || recovered != rule.recovered {
				t.Errorf("got failed %v and the recoveries %q", last.Failed, recovered)
			}
		})
	}
}

func TestARejectedCallIsRecognisedByItsArguments(t *testing.T) {
	p, _ := play("a:wrong:x a:failed:y", agentRules(belaytype.Limits{}))
	for call, want := range map[string]bool{"a:ok:x": true, "a:ok:y": false, "b:ok:x": false} {
		if got := p.WasRejected(parse(2, call).Calls[0]); got != want {
			t.Errorf("%s: got %v", call, got)
		}
	}
}
