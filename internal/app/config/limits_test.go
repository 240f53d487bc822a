package config

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
)

func lines(n int, line func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

// It is not parallel, since it counts the process's allocations.
func TestFilesPastALimitAreRefusedInBoundedMemory(t *testing.T) {
	repeat := strings.Repeat
	for name, text := range map[string]string{
		"size":           "instructions: " + repeat("x", maxFileBytes),
		"open brackets":  "state: " + repeat("[", maxFileBytes-10),
		"flow lists":     "state: " + repeat("[", 20_000) + repeat("]", 20_000),
		"flow mappings":  "state: " + repeat("{a: ", 20_000) + repeat("}", 20_000),
		"just too deep":  "state: " + repeat("[", maxDepth) + "1" + repeat("]", maxDepth),
		"block lists":    "state:\n" + repeat("- ", 40_000) + "x",
		"explicit keys":  repeat("? ", 40_000) + "x",
		"block mappings": lines(1000, func(i int) string { return repeat(" ", i) + "a:" }),
		"JSON":           repeat(`{"a":`, 5000) + "1" + repeat("}", 5000),
		"deeper JSON":    repeat(`[`, 20_000) + repeat("]", 20_000),
		"many keys":      lines(10_000, func(i int) string { return fmt.Sprintf("k%d:", i) }),
		"empty values":   "state: {" + repeat("k,", 90_000) + "}",
		"many values":    `{"state": [` + repeat("1,", maxValues) + "1]}",
		"long key":       repeat("k", 200_000) + ": [" + repeat("1,", 10_000) + "1]",
		"alias bomb": "x-0: &a0 [x]\n" + lines(30, func(i int) string {
			return fmt.Sprintf("x-%d: &a%[1]d [%s]", i+1, repeat(fmt.Sprintf("*a%d, ", i), 9))
		}),
		"alias of text": "x-a: &a " + repeat("x", 500_000) + "\nstate: [" + repeat("*a, ", 100) + "]",
		"alias depth":   "x-0: &a0 x\n" + lines(100, func(i int) string { return fmt.Sprintf("x-%d: &a%[1]d [*a%d]", i+1, i) }),
		"merges": "x-a: &a\n" + lines(500, func(i int) string { return fmt.Sprintf("  k%d: 1", i) }) +
			"state: {<<: [" + repeat("*a, ", 1000) + "]}",
		"variables": "instructions: " + repeat("${BIG}", 1000),
		"defaults":  "instructions: " + repeat("${A:-", 1000) + repeat("}", 1000),
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := tryBuild(text, "BIG", repeat("x", 100_000))
			runtime.ReadMemStats(&after)
			wantInvalid(t, err, "limit")
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 150 {
				t.Errorf("refusing it allocated %d MiB", allocated)
			}
		})
	}
}

func TestALargeFileWithinTheLimitsIsRead(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("{a: ", maxDepth-1) + "1" + strings.Repeat("}", maxDepth-1)
	tools := lines(300, func(i int) string {
		return fmt.Sprintf("  t%d:\n    routes:\n    - http:\n        url: http://127.0.0.1:1/\n    - command: [x]\n    effect: read", i)
	})
	agent := build(t, oneModel+"state: "+deep+"\ninstructions: |\n"+strings.Repeat("  - [a], {b}: \"c\" - d.\n", 5000)+"tools:\n"+tools).Agent()
	same(t, "tools", len(agent.Tools), 300)
}

func FuzzLoad(f *testing.F) {
	full, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{string(full), oneModel, `{"name": "${A:-b}", "tools": {"t": {"routes": [{"static": {"result": [1e9]}}]}}}`, "\xff\xfea\x00", "a: &a {<<: [*a]}"} {
		f.Add([]byte(seed))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := read(data, "belay.yaml", dir, environment("PAY_TOKEN", "the-pay-token"))
		if err == nil {
			if _, err := file.Store(); err != nil {
				wantInvalid(t, err)
			}
			var setup *Setup
			if setup, err = file.Build(); err == nil {
				defer setup.Close()
				if err := setup.Agent().Validate(); err != nil {
					t.Fatalf("built an invalid agent: %v", err)
				}
			}
		}
		if err != nil && (!errors.Is(err, ErrInvalid) || !strings.HasPrefix(err.Error(), "belay.yaml:")) {
			t.Fatalf("an error does not name the file: %v", err)
		}
	})
}
