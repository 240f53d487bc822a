package event

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// readsBack checks that an event comes back as it would from the standard library, and
// that the standard library can read its record.
func readsBack(t *testing.T, written *Event) {
	t.Helper()
	var want, got, standard Event
	text, err := json.Marshal(written)
	if err != nil || json.Unmarshal(text, &want) != nil {
		return
	}
	record, err := written.AppendTo(nil)
	if err == nil {
		err = errors.Join(Decode(record, &got), json.Unmarshal(record[1:], &standard))
	}
	clear(record) // What was read must not rest on the record.
	if diff := cmp.Diff(want, got) + cmp.Diff(want, standard); err != nil || diff != "" {
		t.Errorf("error %v; (-standard +ours):\n%s", err, diff)
	}
}

// fill gives most fields, at every depth, a value.
func fill(v reflect.Value, random *rand.Rand) {
	texts := []string{"a", `"\</>&`, "\x00\n\x7f\u2028é😀", "cut \xf0\x9f", strings.Repeat("long enough for a fast path ", 9) + "\xff\""}
	if random.IntN(6) == 0 {
		return
	}
	switch v.Addr().Interface().(type) {
	case *time.Time:
		v.Set(reflect.ValueOf(time.Unix(0, random.Int64()).UTC()))
		return
	case *json.RawMessage:
		v.SetBytes([]byte(`{"n":[12345678901234567890123,"é"]}`))
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, random)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), random)
		fill(v.Index(1), random)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, random)
		fill(value, random)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString(texts[random.IntN(len(texts))])
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Uint8:
		v.SetUint(random.Uint64N(256))
	default:
		v.SetInt(int64(random.Uint64()))
	}
}

func TestEveryFieldReadsBack(t *testing.T) {
	for seed := range uint64(300) {
		var e Event
		fill(reflect.ValueOf(&e).Elem(), rand.New(rand.NewPCG(seed, 0)))
		readsBack(t, &e)
	}
}

func FuzzRecordsReadBack(f *testing.F) {
	f.Add(`{"type":"finished","at":"2026-01-02T03:04:05.000000006Z","step":"1.0","call":{"tool":"a","arguments":"\u2028<\ud83d\ude00>\u0000"},` +
		`"attempt":{"route":"r","started":"2026-01-02T03:04:05+02:00","wait":12,"failure":{"class":"auth","retry_after":9007199254740993}},` +
		`"result":{"text":"\\\"","spots":[{"at":1,"print":"p"}],"media":[{"type":"image/png","data":"AAE="}],"call_spots":{"3":[{"at":2}]},` +
		`"state":{"text":"{}"},"answer":{"parts":[{"text":"x"},{"call":{"id":"1","name":"a","arguments":"{}"}}],"usage":{"input_tokens":1}}}}`)
	f.Add(`{"type":"started","start":{"agent":"a","prompt":[{"text":"\ud800"}]},"place":{"asides":[""]},"serving":{"calls":[0]},"wake":"0001-01-01T00:00:01Z"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var written Event
		if json.Unmarshal([]byte(text), &written) == nil {
			readsBack(t, &written)
		} else {
			_ = Decode(append([]byte{Format}, text...), &written) // A damaged record must not panic.
		}
	})
}
