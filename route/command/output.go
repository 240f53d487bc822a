package command

import (
	"bytes"
	"errors"
	"strings"
)

const (
	maxOutput = 16 << 20
	// endSize is how much is kept of each end of standard error.
	endSize = 32 << 10
)

// capped collects up to maxOutput bytes, and calls overflow if there are more.
type capped struct {
	data     []byte
	full     bool
	overflow func()
}

func (c *capped) Write(p []byte) (int, error) {
	if len(c.data)+len(p) > maxOutput {
		c.full = true
		c.overflow()
		return 0, errors.New("too much output")
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

// ends keeps the start and the end of what is written to it, where a stack trace
// has its cause.
type ends struct {
	head, tail []byte
	cut        bool
}

func (e *ends) Write(p []byte) (int, error) {
	n := min(len(p), endSize-len(e.head))
	e.head = append(e.head, p[:n]...)
	e.tail = append(e.tail, p[n:]...)
	if extra := len(e.tail) - endSize; extra > 0 {
		e.tail, e.cut = e.tail[extra:], true
	}
	return len(p), nil
}

// String drops the lines that the cut went through: half a secret could not be
// masked.
func (e *ends) String() string {
	if !e.cut {
		return strings.TrimSpace(string(e.head) + string(e.tail))
	}
	head := e.head[:bytes.LastIndexByte(e.head, '\n')+1]
	_, tail, _ := bytes.Cut(e.tail, []byte("\n"))
	return strings.TrimSpace(string(head) + "[…]\n" + string(tail))
}
