package gateway_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay/model"
)

// longRun is a run whose provider asks for one call after another.
type longRun struct {
	testing.TB
	format *format
	url    string
	// next is what the provider says to its next requests, before it goes back to its calls.
	next  chan reply
	turns atomic.Int64
}

func newLongRun(tb testing.TB, f *format) *longRun {
	r := &longRun{TB: tb, format: f, next: make(chan reply, 1)}
	var answers atomic.Int64
	_, through := benchGateway(tb, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		var answer reply
		select {
		case answer = <-r.next:
		default:
			n := r.turns.Add(1)
			answer.calls = []model.Call{{ID: fmt.Sprintf("call_%024d", n), Name: "look", Arguments: fmt.Sprintf(`{"n":%d}`, n)}}
		}
		whole, _, _ := f.write(int(answers.Add(1)), answer)
		_, _ = io.WriteString(w, whole)
	})
	r.url = through + "/runs/long/v1" + f.path
	return r
}

// turn returns the nth call and a result of a size, as they follow other messages.
func (r *longRun) turn(n, size int) string {
	if r.format.isGemini() {
		call := obj{"name": "look", "args": obj{"n": n}}
		result := obj{"name": "look", "response": obj{"output": fmt.Sprintf("%-*d", size, n)}}
		if r.format == namedGemini {
			call["id"], result["id"] = fmt.Sprintf("call_%024d", n), fmt.Sprintf("call_%024d", n)
		}
		return "," + text(obj{"role": "model", "parts": []obj{{"functionCall": call}}}) + "," + text(obj{"parts": []obj{{"functionResponse": result}}})
	}
	return fmt.Sprintf(map[*format]string{
		formats[0]: `,{"role":"assistant","tool_calls":[{"id":"%[1]s","type":"function","function":{"name":"look","arguments":%[2]q}}]},` +
			`{"role":"tool","tool_call_id":"%[1]s","content":"%[3]s"}`,
		formats[1]: `,{"type":"function_call","call_id":"%[1]s","name":"look","arguments":%[2]q},{"type":"function_call_output","call_id":"%[1]s","output":"%[3]s"}`,
		formats[2]: `,{"role":"assistant","content":[{"type":"tool_use","id":"%[1]s","name":"look","input":%[2]s}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"%[1]s","content":[{"type":"text","text":"%[3]s"}]},{"type":"text","text":"Go on."}]}`,
	}[r.format], fmt.Sprintf("call_%024d", n), fmt.Sprintf(`{"n":%d}`, n), fmt.Sprintf("%-*d", size, n))
}

// send makes a request with these messages after the prompt.
func (r *longRun) send(messages string) {
	list := map[*format]string{formats[0]: "messages", formats[1]: "input", formats[2]: "messages"}[r.format]
	head := `{"model":"m","tools":[{"name":"look","function":{"name":"look"}}],"` + list + `":[{"role":"user","content":"Look."}`
	if r.format.isGemini() {
		head = `{"tools":[{"functionDeclarations":[{"name":"look"}]}],"contents":[{"parts":[{"text":"Look."}]}`
	}
	req, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, r.url, strings.NewReader(head+messages+"]}"))
	req.Header.Set("Belay-Start", "1")
	req.Header.Set("Authorization", "Bearer "+clientKey)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		r.Fatal(err)
	}
	defer resp.Body.Close()
	if answer, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		r.Fatalf("got %d %s", resp.StatusCode, answer)
	}
}

// grow makes turns with results of 2 KiB. It returns the MiB that they leave on the heap, and the most
// that the heap has had in use after a turn.
func (r *longRun) grow(turns int) (held, peak float64) {
	var before, now runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	var history strings.Builder
	for n := 1; n <= turns; n++ {
		r.send(history.String())
		history.WriteString(r.turn(n, 2<<10))
		runtime.ReadMemStats(&now)
		peak = max(peak, float64(now.HeapInuse)/(1<<20))
	}
	runtime.GC()
	runtime.ReadMemStats(&now)
	return (float64(now.HeapAlloc) - float64(before.HeapAlloc)) / (1 << 20), peak
}

// The test is not parallel, because it measures the heap of the whole process.
func TestNothingThatIsKeptPinsARequest(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			// The requests come to 25 MiB.
			if held, _ := newLongRun(t, f).grow(150); held > 8 {
				t.Errorf("150 turns hold %.0f MiB", held)
			}
		})
	}
}

// BenchmarkLongRun reports the memory of 1,000 turns with results of 2 KiB, client and provider included.
func BenchmarkLongRun(b *testing.B) {
	for _, f := range formats {
		b.Run(f.name, func(b *testing.B) {
			for b.Loop() {
				held, peak := newLongRun(b, f).grow(1000)
				b.ReportMetric(held, "MiB-held")
				b.ReportMetric(peak, "MiB-peak")
			}
		})
	}
}

// BenchmarkLongRequest times a chat request of 16,000 messages. With "own", the run has made the calls in
// it. With "amended", Belay has also added a turn, which it must put back into every request.
func BenchmarkLongRequest(b *testing.B) {
	const turns = 8000
	histories := map[string]func(r *longRun, n int) string{
		"chat": func(_ *longRun, n int) string {
			return fmt.Sprintf(`,{"role":"assistant","content":"Answer %d."},{"role":"user","content":"Question %[1]d?"}`, n)
		},
		"one question": func(*longRun, int) string {
			return `,{"role":"assistant","content":"Yes."},{"role":"user","content":"Look again."}`
		},
		"no answers":    func(*longRun, int) string { return strings.Repeat(`,{"role":"user","content":"Look again."}`, 2) },
		"unknown calls": func(r *longRun, n int) string { return r.turn(turns*turns+n, 40) },
		"own calls": func(r *longRun, n int) string {
			messages := r.turn(n, 40)
			if n%200 == 0 { // Short exchanges keep the setup short.
				messages += fmt.Sprintf(`,{"role":"user","content":"Question %d?"}`, n)
			}
			r.send(messages) // The last turn is enough to go on from.
			return messages
		},
	}
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		for _, amended := range []bool{false, true} {
			b.Run(fmt.Sprint(name, "/amended=", amended), func(b *testing.B) {
				r := newLongRun(b, formats[0])
				if amended {
					r.next <- calls("invented", "{}")
				}
				r.send("")
				var history strings.Builder
				if name != "own calls" {
					history.WriteString(r.turn(1, 40) + `,{"role":"user","content":"Look again."}`)
				}
				for n := 1; n < turns; n++ {
					history.WriteString(histories[name](r, n))
				}
				for b.Loop() {
					history.WriteString(r.turn(int(r.turns.Load()), 40))
					r.send(history.String())
				}
			})
		}
	}
}
