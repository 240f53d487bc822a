package notify

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/journal"
)

// receipt is the length of a run's log when it was last read, then a mark for each
// of its pauses that has been announced, with spaces between.
type receipt string

// markLength is how much of an alert's id tells it from the others of its run.
const markLength = 10

func (r receipt) covers(head journal.Head) bool {
	length, _, _ := strings.Cut(string(r), " ")
	return length == strconv.Itoa(head.Length)
}

// receipts are by the serial of their runs. Every process reads them all, so they
// are stored as one text, "serial:receipt;…", which is quicker to read than an object.
type receipts map[int64]receipt

func (rs receipts) MarshalText() (text []byte, _ error) {
	for serial, r := range rs {
		text = fmt.Appendf(text, "%d:%s;", serial, r)
	}
	return text, nil
}

func (rs *receipts) UnmarshalText(text []byte) error {
	all := string(text)
	*rs = make(receipts, strings.Count(all, ";"))
	for item := range strings.FieldsFuncSeq(all, func(r rune) bool { return r == ';' }) {
		number, r, _ := strings.Cut(item, ":")
		serial, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return fmt.Errorf("a receipt names no run: %w", err)
		}
		(*rs)[serial] = receipt(r)
	}
	return nil
}
