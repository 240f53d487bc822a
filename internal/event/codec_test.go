package event

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Records are written by one JSON library and read by another.
func FuzzRecordsReadBack(f *testing.F) {
	f.Add(`{"type":"finished","at":"2026-01-02T03:04:05.000000006Z","step":"1.0","call":{"tool":"a","arguments":"\u2028<\ud83d\ude00>\u0000"},` +
		`"attempt":{"route":"r","started":"2026-01-02T03:04:05+02:00","wait":12,"failure":{"class":"auth","retry_after":9007199254740993}},` +
		`"result":{"text":"\\\"","spots":[{"at":1,"print":"p"}],"media":[{"type":"image/png","data":"AAE="}],"call_spots":{"3":[{"at":2}]},` +
		`"state":{"text":"{}"},"answer":{"parts":[{"text":"x"},{"call":{"id":"1","name":"a","arguments":"{}"}}],"usage":{"input_tokens":1}}}}`)
	f.Add(`{"type":"started","start":{"agent":"a","prompt":[{"text":"\ud800"}]},"place":{"asides":[""]},"serving":{"calls":[0]},"wake":"0001-01-01T00:00:01Z"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var written, want, got Event
		if json.Unmarshal([]byte(text), &written) != nil {
			_ = Decode(append([]byte{Format}, text...), &got) // A damaged record must not panic.
			return
		}
		record, err := Encode(written)
		if err != nil || json.Unmarshal(record[1:], &want) != nil {
			return
		}
		err = Decode(record, &got)
		clear(record) // What was read must not rest on the record.
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("error %v; (-standard +ours):\n%s", err, diff)
		}
	})
}
