package service

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/bench/faults/task"
)

var charge = call{tool, task.Index("charge_card")}

// runThatMeets finds a run whose first attempts at the call meet these faults.
func runThatMeets(c call, faults ...fault) int {
	for run := 0; ; run++ {
		attempt := -1
		if !slices.ContainsFunc(faults, func(f fault) bool { attempt++; return faultOf(0, run, c, attempt) != f }) {
			return run
		}
	}
}

func TestThreeAttemptsInTenMeetAFaultOfEachKindAlike(t *testing.T) {
	t.Parallel()
	const draws = 20_000
	for c, kinds := range map[call]int{{answer, 0}: 8, {answer, len(task.Tools)}: 7, {tool, 0}: 7, charge: 7} {
		counts := map[fault]float64{}
		for i := range draws {
			f := faultOf(1, i/4, c, i%4)
			if f == slow {
				f = stall
			}
			counts[f]++
		}
		if len(counts) != kinds+1 {
			t.Errorf("%v met %v", c, counts)
		}
		for f, n := range counts {
			if f != none && math.Abs(n/draws-FaultRate/float64(kinds)) > 0.005 {
				t.Errorf("%v met fault %d %v times in %d", c, f, n, draws)
			}
		}
	}
}

func TestOnlyAnHonouredKeyDropsARepeat(t *testing.T) {
	t.Parallel()
	run := runThatMeets(charge, internalError, lostReply, none)
	for _, tt := range []struct {
		honoured   bool
		keys       [3]string
		duplicates int
	}{
		{true, [3]string{"a", "a", "a"}, 0},
		{true, [3]string{"a", "a", "b"}, 1},
		{true, [3]string{}, 1},
		{false, [3]string{"a", "a", "a"}, 1},
	} {
		l := newLedger(Config{Keys: tt.honoured})
		for _, key := range tt.keys {
			l.receive(request{run: run, call: charge, key: key, at: time.Now()})
		}
		if got := l.Statement(run); got != (Statement{Missing: 1, Duplicates: tt.duplicates}) {
			t.Errorf("%+v: got %+v", tt, got)
		}
	}
}

func TestRecoveryRunsFromAnOutageToTheCheckThatFindsASlowWrite(t *testing.T) {
	t.Parallel()
	run, l, began := runThatMeets(charge, slow), newLedger(Config{}), time.Now()
	l.receive(request{run: run, call: charge, at: began, down: true})
	if f, _ := l.receive(request{run: run, call: charge, at: began}); f != slow {
		t.Fatalf("after an outage the call met fault %d, not its first", f)
	}
	look := func(after time.Duration) int {
		for {
			if f, receipt := l.receive(request{run: run, call: call{check, charge.index}, at: began.Add(after)}); f == none {
				return receipt
			}
		}
	}
	if early, late := look(task.Timeout), look(task.SettleAfter); early != 0 || late != 1 {
		t.Errorf("the check found %d at the timeout and %d once settled", early, late)
	}
	if got := l.Traffic(); got.WhileDown != 1 || !slices.Equal(got.Recoveries, []time.Duration{task.SettleAfter}) {
		t.Errorf("got %+v", got)
	}
}

func TestThePrimaryIsDownForATenthOfTheTime(t *testing.T) {
	t.Parallel()
	down := 0
	for ms := range time.Duration(10_000) {
		if (Config{Seed: 3, OutageEvery: time.Second}).down(ms * time.Millisecond) {
			down++
		}
	}
	if down != 1000 {
		t.Errorf("it was down for %d ms in 10 s", down)
	}
}

func TestTheModelMakesTheNextCallThatIsMissing(t *testing.T) {
	t.Parallel()
	turn := func(tool int, result string) string {
		return fmt.Sprintf(`,{"role":"assistant","tool_calls":[{"function":{"name":%q}}]},{"role":"tool","content":%q}`, task.Tools[tool].Name, result)
	}
	var all strings.Builder
	for i := range task.Tools {
		all.WriteString(turn(i, "{}"))
	}
	for history, want := range map[string]string{
		"":                                   `get_order{"order":"order-5"}`,
		turn(0, "Error: no"):                 "get_order",
		turn(0, "Error: no") + turn(0, "{}"): "get_customer",
		turn(0, page):                        "get_customer",
		turn(1, "{}"):                        "get_order",
		turn(0, "{}") + `,{"role":"user","content":"A warning."}`: `get_customer{"order":"order-5"}`,
		strings.Repeat(turn(0, "Error: no"), patience):            "I give up",
		all.String(): task.Done,
	} {
		p, ok := readHistory(fmt.Appendf(nil, `{"messages":[{"role":"user","content":%q}%s]}`, task.Prompt(5), history))
		if name, text := p.say(none); !ok || !strings.HasPrefix(name+text, want) {
			t.Errorf("after %s it said %s%s, want %s", history, name, text, want)
		}
	}
}
