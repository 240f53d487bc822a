package structured_test

import (
	"testing"

	"github.com/belay/belay/internal/structured"
)

func TestOnlyWhatTheTextLacksIsAdded(t *testing.T) {
	for _, test := range []struct{ text, data, want string }{
		{"Found 2.", `{"count":2,"names":["apollo","zephyr"]}`, `{"names":["apollo","zephyr"]}`},
		{"{\n  \"b\": 2.0,\n  \"a\": \"caf\\u00e9\\nbar\"\n}", `{"a":"café\nbar","b":2}`, ""},
		{"line 1\nline 2", `{"result":"line 1\nline 2"}`, ""},
		{"{\"id\": 1}\n{\"id\": 2}", `{"result":[{"id":1},{"id":2}]}`, ""},
		{"{'paid': True, 'note': None}", `{"paid":true,"note":null}`, ""},
		{"| name | size |\n| a.txt | 10 |", `{"files":[{"name":"a.txt","size":10}],"more":false}`, `{"more":false}`},
		{"The balance is 5.", `{"balance":-5}`, `{"balance":-5}`},
		{"Done.", `{"id":12345678901234567890}`, `{"id":12345678901234567890}`},
		{"Two.", `[1,2]`, `[1,2]`},
		{"Done.", `{}`, ""},
	} {
		if got := structured.Beyond(test.text, []byte(test.data)); got != test.want {
			t.Errorf("Beyond(%q, %s) = %s, want %s", test.text, test.data, got, test.want)
		}
	}
}
