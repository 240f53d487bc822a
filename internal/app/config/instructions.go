package config

import (
	"strings"
	"unicode/utf8"
)

const maxInstructionsBytes = 1 << 20

// instructions returns an agent's, which may stand in a file of their own.
func (b *builder) instructions(spec *agentSpec) string {
	if !spec.has("instructions_file") {
		return spec.Instructions
	}
	at := spec.at("instructions_file")
	if spec.has("instructions") {
		b.problems.add(at, "there are instructions too; keep one of the two")
		return ""
	}
	data, err := readAtMost(b.beside(spec.InstructionsFile), maxInstructionsBytes+1)
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	switch {
	case err != nil:
		b.problems.add(at, "%v; a relative path starts beside the configuration", err)
	case len(data) > maxInstructionsBytes:
		b.problems.add(at, "the file is larger than the limit of %d MiB", maxInstructionsBytes>>20)
	case !utf8.Valid(data) || strings.ContainsRune(text, 0):
		b.problems.add(at, "the file is not text; save it as UTF-8")
	case text == "":
		b.problems.add(at, "the file is empty; write the instructions in it, or remove this key")
	}
	return text
}
