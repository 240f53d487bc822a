package release_test

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestBinary(t *testing.T) {
	t.Parallel()
	path := program(t)
	for _, test := range []struct {
		name, config string
		run          func(*site)
	}{
		{"flags", "belay.yaml", flagsParse},
		{"configuration", "every-key.yaml", configurationLoads},
		{"output", "belay.yaml", outputKeepsKeys},
		{"http", "belay.yaml", routesKeepKeys},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(newSite(t, path, test.config))
		})
	}
}

// flagsParse gives each command its flags after --help, which has them parsed but runs nothing.
func flagsParse(s *site) {
	for _, line := range frozen(s.T, "commands.txt") {
		command, flags, _ := strings.Cut(line, ": ")
		args := strings.TrimPrefix(command, "belay") + " --help "
		if help := s.belay(0, args+flags); !strings.Contains(help, "Usage:\n  "+command+" ") && !strings.Contains(help, "Usage:\n  "+command+"\n") {
			s.Errorf("the release had the command %q", command)
		}
		// A switch that began to take a value would swallow the next flag unnoticed, so each also comes last once.
		for flag := range strings.FieldsSeq(flags) {
			if !strings.Contains(flag, "=") && flag != "--json" {
				s.belay(0, args+flag)
			}
		}
	}
}

// configurationLoads expects exit code 1, for services that are out of order. A mistake in the file gives 2.
func configurationLoads(s *site) {
	// This is a descriptor set with one service, pay.Pay, whose method Charge takes and returns an empty message.
	s.write("pay.binpb", "\x0a\x36\x0a\x09pay.proto\x12\x03pay\x22\x03\x0a\x01M\x32\x1f\x0a\x03Pay\x12\x18\x0a\x06Charge\x12\x06.pay.M\x1a\x06.pay.M")
	report := s.belay(1, "doctor --json --timeout 2s")
	// An unknown key of an MCP server is no mistake, since it may be another client's. It earns only a remark.
	if strings.Contains(report, "is ignored") {
		s.Errorf("a key of the release is now ignored:\n%s", report)
	}
	s.note("doctor", report)
	keeps(s.T, "doctor.txt", s.facts)
}

func outputKeepsKeys(s *site) {
	s.write("responses.jsonl", `{"id": "a", "status": 429, "headers": {"retry-after": "2"}}`)
	for _, step := range []struct {
		code int
		args string
	}{
		{0, "run --run-id degraded --session desk look"},
		{0, "run --run-id unrecovered search"},
		{3, "run --run-id unknown charge"},
		{0, "show unknown"},
		{0, "resolve unknown 1.0 --done receipt"},
		{0, "resume unknown"},
		{0, "show unknown"},
		{0, "show degraded"},
		{3, "run --run-id approved refund"},
		{0, "approve approved 1.0"},
		{3, "run --run-id denied refund"},
		{0, "deny denied 1.0 --reason no"},
		{0, "cancel denied"},
		{3, "run --run-id kept charge"},
		{0, "cancel kept"},
		{0, "runs"},
		{0, "stats"},
		{0, "state desk"},
		{0, "lessons"},
		{0, "classify responses.jsonl"},
		{0, "version"},
	} {
		s.note(strings.Fields(step.args)[0], s.belay(step.code, step.args+" --json"))
	}
	s.belay(0, "export -o runs.export --json")
	s.note("import", s.belay(0, "import runs.export --store copy.db --json"))
	s.note("prune", s.belay(0, "prune --older-than 1ms --json"))
	for _, line := range lines(read(s.T, filepath.Join(s.dir, "runs.export"))) {
		if strings.HasPrefix(line, "{") {
			s.note("export", line)
		}
	}
	keeps(s.T, "output.txt", s.facts)
}

func routesKeepKeys(s *site) {
	s.belay(3, "run --run-id unknown charge")
	for _, id := range []string{"approved", "denied", "cancelled"} {
		s.belay(3, "run refund --run-id "+id)
	}
	base := s.serve()
	const hello = `"model": "scripted", "max_tokens": 100, "messages": [{"role": "user", "content": "mail"}]`
	const mail = `"tools": [{"type": "function", "function": {"name": "mail", "parameters": {"type": "object"}}}]`
	for _, step := range [][2]string{
		// These come first, while no run is at work, so that their replies are the same each time.
		{"GET /api/runs?limit=1"},
		{"GET /api/runs/unknown"},
		{"GET /api/inbox"},
		{"GET /api/stats"},
		{"GET /api/server"},
		{"GET /api/runs/missing"},
		{"POST /api/run/cancel?run_id=cancelled", `{}`},
		{"POST /api/runs/cancelled/cancel", `{}`},
		{"POST /api/runs/approved/approve", `{"step": "1.0"}`},
		{"POST /api/runs/denied/deny", `{"step": "1.0", "reason": "no"}`},
		{"POST /api/runs/unknown/resolve", `{"step": "1.0", "done": "receipt"}`},
		// The stream closes when its run has ended, so by then the model has a health to report.
		{"GET /api/runs/unknown/events"},
		{"POST /api/runs", `{"run_id": "new", "session": "desk", "prompt": "look"}`},
		{"GET /api/health"},
		{"GET /healthz"},
		{"GET /metrics"},

		{"POST /runs/chat/v1/chat/completions", `{` + hello + `, ` + mail + `}`},
		{"POST /runs/chat/claim", `{"tool": "mail", "effect": "write", "arguments": {}, "optional": [], "nonce": "a"}`},
		{"POST /runs/chat/report", `{"step": "1.0", "attempt": 1, "result": "sent"}`},
		{"POST /runs/chat/claim", `{"tool": "mail", "effect": "write", "arguments": {}, "nonce": "b"}`},
		{"POST /runs/stream/v1/chat/completions", `{` + hello + `, ` + mail + `, "stream": true}`},
		{"POST /v1/chat/completions", `{` + hello + `, ` + mail + `}`},
		{"POST /runs/anthropic/v1/messages", `{` + hello + `, "tools": [{"name": "mail", "input_schema": {"type": "object"}}]}`},
		{"POST /runs/responses/v1/responses", `{"model": "scripted", "input": "mail", "tools": [{"type": "function", "name": "mail", "parameters": {"type": "object"}}]}`},
		{"POST /runs/tools/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`},
		{"POST /runs/tools/mcp", `{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "look", "arguments": {}}}`},
		{"POST /claim", `{}`},
	} {
		s.fetch(base, step[0], step[1])
	}
	keeps(s.T, "http.txt", s.facts)
}
