package placeholder_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/placeholder"
)

func factsWith(result string) placeholder.Facts {
	facts := placeholder.Facts{Key: "k1", Result: result}
	facts.Run.ID, facts.Run.Scope, facts.Run.Metadata = "r1", "acme", map[string]string{"user.name": "{$run}"}
	return facts
}

func asItIs(_, value string) (string, error) { return value, nil }

func TestFactsAreFilledIn(t *testing.T) {
	t.Parallel()
	const receipt = `{"id": 12345678901234567890, "items": [{"sku": "a/b"}]}`
	for _, c := range []struct{ text, result, want string }{
		{"{$run} {$scope} {$key} {$metadata.user.name}", "", "r1 acme k1 {$run}"},
		{"{$result.id} {$result.items[0].sku} {$result.items.0.sku}", receipt, "12345678901234567890 a/b a/b"},
		{"{$result}", receipt, receipt},
		{"{$result}", "rcpt-1\r\n", "rcpt-1"},
		{"{$result}", `"rcpt-1"`, "rcpt-1"},
		{"{$$run} {{$run}} {$runs} {$metadata} ${run}x", "", "{$run} {{$run}} {$runs} {$metadata} ${run}x"},
	} {
		got, err := placeholder.All.ParseSetting(c.text).Expand(nil, factsWith(c.result), asItIs)
		if got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.text, got, err, c.want)
		}
	}
}

func TestAValueThatIsNotWholeRejectsTheCall(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{
		{"{$session}", ""}, {"{$metadata.other}", ""}, {"{$result}", ""}, {"{$result}", "null"}, {"{$result.id}", "refunded"},
		{"{$result.id}", `{"id": null}`}, {"{$result.id}", `{"id": ""}`}, {"{$result.id}", `{"id": 1} and more`}, {"{$result[1]}", `[1]`},
		{"{$result.id}", `{"id": "tok_` + mask.Placeholder + `"}`}, {"{$result}", mask.Cut(strings.Repeat("x", 200), 100)},
	} {
		_, err := placeholder.All.Parse(c[0]).Expand(nil, factsWith(c[1]), asItIs)
		if f, ok := errors.AsType[*failure.Error](err); !ok || !f.NotRun || f.Class != failure.Permanent || !strings.Contains(f.Message, c[0]) {
			t.Errorf("%s of %q: got %v", c[0], c[1], err)
		}
	}
}

func TestFillKeepsTypesAndEscapesText(t *testing.T) {
	t.Parallel()
	const value = `{"{$run}" : ["{$result.id}", "no. {$result.id}: {$result.note}", "{name} {$key}", 1.10]}`
	got, err := factsWith(`{"id": 7, "note": "\", \"x"}`).Fill(json.RawMessage(value))
	if want := `{"{$run}" : [7, "no. 7: \", \"x", "{name} {$key}", 1.10]}`; string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCodeKeepsItsOwnVariables(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]bool{
		`php|-r|echo "{$result}";`: false, `/usr/bin/perl|-ne|print $h{$run}`: false, `sh|-c|cd x; php8.3 -r 'echo "{$scope}";'`: false,
		`php|refund.php|{$result}`: true, `php|-r|echo $argv[1];|{$run}`: true, `./refund|-r|{$result}`: true,
	} {
		templates := placeholder.All.ParseCommand(strings.Split(command, "|"))
		if got := templates[len(templates)-1].TakesValues(); got != want {
			t.Errorf("%s: takes values = %v", command, got)
		}
	}
}
