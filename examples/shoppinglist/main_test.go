package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
)

const asProgram = "SHOPPINGLIST_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// start runs the program as a process of its own. With no address, its model is scripted.
func start(t *testing.T, dir, address string, args ...string) (stdout, stderr string) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var out, progress strings.Builder
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &progress
	cmd.Env = append(os.Environ(), asProgram+"=1", "OPENAI_API_KEY=", "OPENAI_MODEL=", "OPENAI_BASE_URL="+address, "GORACE=atexit_sleep_ms=0")
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v\n%s", err, &progress)
	}
	return out.String(), progress.String()
}

func TestTheListOutlivesTheProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, step := range []struct {
		args        []string
		want        string
		corrections int
	}{
		{nil, "Shopping list: []\n", 0},
		{[]string{"Pancakes."}, "Done. The list holds milk, eggs, flour.\n" + `Shopping list: ["milk" "eggs" "flour"]` + "\n", 2},
		{nil, `Shopping list: ["milk" "eggs" "flour"]` + "\n", 0},
		{[]string{"More."}, "Done. The list holds milk, eggs, flour, butter.\n" + `Shopping list: ["milk" "eggs" "flour" "butter"]` + "\n", 0},
	} {
		out, progress := start(t, dir, "", step.args...)
		if out != step.want || strings.Count(progress, "correction") != step.corrections || strings.Contains(progress, "scripted") != (step.args != nil) {
			t.Errorf("%q printed:\n%s%s\nwant %d corrections and:\n%s", step.args, progress, out, step.corrections, step.want)
		}
	}
}

func TestAnAddressSelectsThatServer(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		delta := `{"content":"Enjoy."}`
		if n := requests.Add(1); n <= enough {
			delta = fmt.Sprintf(`{"tool_calls":[{"index":0,"id":"c%d","function":{"name":"add_item","arguments":"{\"name\":\"tea %[1]d\"}"}}]}`, n)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices":[{"delta":%s,"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n", delta)
	}))
	defer server.Close()
	out, progress := start(t, t.TempDir(), server.URL, "Tea.")
	if want := "Enjoy.\n" + `Shopping list: ["tea 1" "tea 2" "tea 3"]` + "\n"; out != want || strings.Contains(progress, "scripted") {
		t.Errorf("got:\n%s%s\nwant:\n%s", progress, out, want)
	}
}
