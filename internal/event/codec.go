package event

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay/journal"
)

// Format is the first byte of every record that Belay stores; JSON follows.
const Format = 1

// Encode makes a record of v.
func Encode(v any) ([]byte, error) {
	var r record
	encoder := json.NewEncoder(&r)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return r, err
}

type record []byte

// Write takes no more room than it needs, as an encoder writes its value whole.
func (r *record) Write(text []byte) (int, error) {
	if len(*r) == 0 {
		*r = append(make(record, 0, 1+len(text)), Format)
	}
	*r = append(*r, text...)
	return len(text), nil
}

// Decode reads a record into v.
func Decode(record []byte, v any) error {
	switch {
	case len(record) == 0 || record[0] == 0:
		return errors.New("a record is damaged; restore the store from a backup")
	case record[0] > Format:
		return fmt.Errorf("a record has format %d, and was %w; upgrade to read it", record[0], journal.ErrNewerFormat)
	}
	if err := json.Unmarshal(record[1:], v); err != nil {
		return fmt.Errorf("a record is damaged (%w); restore the store from a backup", err)
	}
	return nil
}
