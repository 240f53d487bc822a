package release_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// program returns the binary that BELAY names, or builds one.
func program(t *testing.T) string {
	t.Helper()
	dependOn(t, "./cmd/belay")
	if path := os.Getenv("BELAY"); path != "" {
		return path
	}
	path := filepath.Join(t.TempDir(), "belay.exe")
	goTool(t, "build", "-o", path, "./cmd/belay")
	return path
}

// site is a directory with a belay.yaml, in which the binary runs against a service on loopback.
type site struct {
	*testing.T
	program, dir string
	env          []string
	facts        []string
}

func newSite(t *testing.T, program, config string) *site {
	t.Helper()
	service := httptest.NewServer(http.HandlerFunc(scripted))
	t.Cleanup(service.Close)
	s := &site{T: t, program: program, dir: t.TempDir()}
	// Nothing is inherited, so the developer's own keys, stores and collectors stay out of the test.
	s.env = []string{"PROGRAM=" + program, "SERVICE=" + service.URL, "SERVICE_HOST=" + service.Listener.Addr().String(), "PIN=12345678"}
	s.write("belay.yaml", read(t, filepath.Join("testdata", config)))
	return s
}

// fixedAnswers are for the gateway's other two dialects.
var fixedAnswers = map[string]string{
	"/v1/messages": `{"id": "msg_1", "type": "message", "role": "assistant", "content": [{"type": "text", "text": "Done."}],
		"stop_reason": "end_turn", "usage": {"input_tokens": 10, "output_tokens": 5}}`,
	"/v1/responses": `{"id": "resp_1", "object": "response", "status": "completed", "usage": {"input_tokens": 10, "output_tokens": 5},
		"output": [{"id": "msg_1", "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}]}`,
}

// scripted is a model that calls the tool which the prompt names, and then answers. Every other path fails.
func scripted(w http.ResponseWriter, r *http.Request) {
	if answer, ok := fixedAnswers[r.URL.Path]; ok {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, answer)
		return
	}
	if r.URL.Path == "/look" {
		// A random backoff may round to nothing, and its key would then be left out of the output.
		w.Header().Set("Retry-After-Ms", "50")
		http.Error(w, "slow down", http.StatusTooManyRequests)
		return
	}
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if r.URL.Path != "/v1/chat/completions" || json.NewDecoder(r.Body).Decode(&request) != nil {
		http.Error(w, "out of order", http.StatusBadGateway)
		return
	}
	delta, finish := `{"content": "Done."}`, "stop"
	if last := request.Messages[len(request.Messages)-1]; last.Role == "user" {
		delta = fmt.Sprintf(`{"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": {"name": %q, "arguments": "{}"}}]}`, last.Content)
		finish = "tool_calls"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, `data: {"choices": [{"delta": %s, "finish_reason": %q}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}`, delta, finish)
	fmt.Fprint(w, "\n\ndata: [DONE]\n\n")
}

func (s *site) write(name, text string) {
	s.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

func (s *site) command(args string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), s.program, strings.Fields(args)...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// belay runs a command that must end with this exit code, and returns its stdout.
func (s *site) belay(code int, args string) string {
	s.Helper()
	var stderr bytes.Buffer
	cmd := s.command(args)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		s.Fatalf("belay %s: the release exited with %d, and now the error is %v\n%s%s", args, code, err, out, &stderr)
	}
	return string(out)
}

// serve starts belay serve, and returns its URL.
func (s *site) serve() string {
	s.Helper()
	cmd := s.command("serve --json --log off --listen 127.0.0.1:0")
	cmd.Stderr = s.Output()
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = cmd.Wait() })
	var announced map[string]any
	if err := json.NewDecoder(stdout).Decode(&announced); err != nil {
		s.Fatal(err)
	}
	return strings.TrimSuffix(fmt.Sprint(announced["url"]), "/")
}

// fetch makes a request, such as "GET /api/runs", and notes the status and the keys of the reply.
func (s *site) fetch(base, request, body string) {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(s.Context(), method, base+path, strings.NewReader(body))
	if err != nil {
		s.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.Fatal(err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		s.Fatal(err)
	}
	kind, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	s.facts = append(s.facts, fmt.Sprintf("%s: %d %s", request, resp.StatusCode, kind))
	switch kind {
	case "application/json":
		s.note(request, string(reply))
	case "text/event-stream":
		event := "data"
		for _, line := range lines(string(reply)) {
			if name, ok := strings.CutPrefix(line, "event: "); ok {
				event = name
			} else if data, ok := strings.CutPrefix(line, "data: {"); ok {
				s.note(request+" "+event, "{"+data)
			}
		}
	}
}

// note records the path and the type of each value in a JSON text.
func (s *site) note(subject, text string) {
	s.Helper()
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		s.Fatalf("%s: %v\n%s", subject, err, text)
	}
	s.walk(subject+" $", value)
}

func (s *site) walk(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		s.facts = append(s.facts, path+": object")
		for key, item := range value {
			s.walk(path+"."+key, item)
		}
	case []any:
		s.facts = append(s.facts, path+": array")
		for _, item := range value {
			s.walk(path+"[]", item)
		}
	case float64:
		s.facts = append(s.facts, path+": number")
	case nil:
		s.facts = append(s.facts, path+": null")
	default:
		s.facts = append(s.facts, fmt.Sprintf("%s: %T", path, value))
	}
}
