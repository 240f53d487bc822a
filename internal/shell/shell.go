// Package shell writes command lines that a person can paste into a shell.
package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/mask"
)

// Belay returns a line that runs one of belay's commands.
func Belay(name string, operands []string, flags ...string) string {
	words := slices.Concat([]string{"belay", name}, operands, flags)
	if slices.ContainsFunc(operands, func(operand string) bool { return strings.HasPrefix(operand, "-") }) {
		words = slices.Concat([]string{"belay", name}, flags, []string{"--"}, operands)
	}
	for i, word := range words {
		words[i] = Quote(word)
	}
	return strings.Join(words, " ")
}

// NotRun returns the flags that resolve a call as not run. They name its attempts, so
// that a command which is pasted twice does not have it sent twice more.
func NotRun(attempts int) []string {
	return []string{"--not-run", "--attempts", strconv.Itoa(attempts)}
}

var safe = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// Quote returns word as one argument, with nothing in it that [mask.Steers].
func Quote(word string) string {
	switch {
	case safe.MatchString(word):
		return word
	case utf8.ValidString(word) && !strings.ContainsFunc(word, mask.Steers):
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(word) {
		if safe.Match([]byte{b}) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, `\x%02x`, b)
		}
	}
	return "$'" + escaped.String() + "'"
}
