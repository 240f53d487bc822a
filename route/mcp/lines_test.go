package mcp

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

func FuzzNoiseHidesNoMessage(f *testing.F) {
	for _, noise := range []string{"", "ready\r", `{"level":"info"}`, `{"jsonrpc":"2.0"`, "\xff\x00", strings.Repeat("x", 5000)} {
		f.Add(noise)
	}
	f.Fuzz(func(t *testing.T, noise string) {
		all := slices.Collect(messages(strings.NewReader(noise+"\n"+`{"jsonrpc":"2.0","id":7,"result":1}`), io.Discard))
		if len(all) == 0 {
			t.Fatal("no message")
		}
		if last, ok := all[len(all)-1].(*jsonrpc.Response); !ok || last.ID.Raw() != int64(7) {
			t.Errorf("the last message is %+v", last)
		}
	})
}

func TestTheIDOfAnOverlongResponse(t *testing.T) {
	t.Parallel()
	for ends, want := range map[string]any{
		`{"jsonrpc":"2.0","id":7,"result":{"a…z":{"id":9}}}`:        int64(7),
		`{"result":{"id":9,"a…z":0},"jsonrpc":"2.0","id":7}` + "\n": int64(7),
		`{"result":{"id":9,"a…z":{"id":9}}}`:                        nil,
		`{"jsonrpc":"2.0","id":7,"method":"a…z"}`:                   nil,
	} {
		var got any
		if response, ok := decode([]byte(ends), true).(*jsonrpc.Response); ok {
			got = response.ID.Raw()
		}
		if got != want {
			t.Errorf("%s: id = %v, want %v", ends, got, want)
		}
	}
}
