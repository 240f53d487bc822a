package notify

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/journal"
)

// receipt says which of a run's pending steps have been announced. It is a list of words. The first
// is the length of the run's log when it was last read, or 0 if it must be read again anyway. Each
// of the others is a mark, which is the start of an alert's id.
type receipt string

// markLength is how much of an alert's id tells it from the others of its run.
const markLength = 10

// reopened returns the receipt with its marks, but such that the next sweep reads its run.
func (r receipt) reopened() receipt {
	_, marks, _ := strings.Cut(string(r), " ")
	return receipt(strings.TrimSpace("0 " + marks))
}

func (r receipt) isOpen() bool { return strings.HasPrefix(string(r), "0") }

// has reports whether an alert has been announced.
func (r receipt) has(alertID string) bool {
	return strings.Contains(string(r), " "+alertID[:markLength])
}

// covers reports whether the run is unchanged since the receipt was made.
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
