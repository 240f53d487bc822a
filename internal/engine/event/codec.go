package event

import (
	"bytes"
	"encoding/json"
	"fmt"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/belay/belay/journal"
)

// Format is the first byte of every record that this version stores, and JSON follows it.
//
// Each record has its own format, so an older log is continued in place and never rewritten.
// Format 2 only adds fields to format 1, and their zero values mean what format 1 meant. It has
// its own number because a reader that ignored those fields could repeat a write.
const Format = 2

// Encode makes a record of v.
func Encode(v any) ([]byte, error) {
	record := bytes.NewBuffer([]byte{Format})
	encoder := json.NewEncoder(record)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return record.Bytes(), err
}

// EncodeAll makes a record of each value.
func EncodeAll[T any](values []T) (records [][]byte, err error) {
	for _, value := range values {
		record, err := Encode(value)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// AppendTo is [Encode] in a third of the time, into a buffer that is used again. Its
// library ignores omitzero, and spells a [time.Duration] in a way of its own.
func (e *Event) AppendTo(buffer []byte) ([]byte, error) {
	return fastjson.Append(append(buffer, Format), e, fastjson.SortMapKeys)
}

// Decode reads a record into v. It fails with [journal.ErrDamaged] or [journal.ErrNewerFormat].
func Decode(record []byte, v any) error {
	switch {
	case len(record) == 0 || record[0] == 0:
		return Damaged("it is empty or has no format")
	case record[0] > Format:
		return fmt.Errorf("a record has format %d, and was %w; upgrade to read it", record[0], journal.ErrNewerFormat)
	}
	if err := fastjson.Unmarshal(record[1:], v); err != nil {
		return Damaged(err.Error())
	}
	return nil
}

// Damaged returns the error for a record that Belay cannot have written, and says what is wrong with it.
func Damaged(fault string) error {
	return fmt.Errorf("%w (a bad record: %s); restore the store from a backup", journal.ErrDamaged, fault)
}

// Check fails with [journal.ErrDamaged] if an event lacks a part that its readers rely on.
// A garbled record can still be valid JSON.
func (e *Event) Check(first bool) error {
	switch a := e.Attempt; {
	case first != (e.Start != nil), first != (e.Type == Started):
		return Damaged("a run's log must begin with its one start")
	case e.Type == "", e.Type == Ended && e.Status == "", e.Type == Claimed && e.Claim == nil, e.Type == Repaired && e.Repair == nil,
		e.Type == Earmarked && e.Earmark == nil, e.Type == Signalled && e.Signal == nil, e.Type == Answered && e.Result == nil && e.Value == nil,
		a != nil && e.Result == nil && a.Failure == nil && (!a.Check || !a.Absent && !a.Settled),
		(e.Type == Rewound || e.Type == SuccessorNamed) && e.Rewind == nil,
		e.Result != nil && e.Result.Relayed != nil && e.Result.Answer == nil:
		return Damaged("a part of the event is missing")
	}
	return nil
}

// Limits on the text that is journaled, and so on what a model sees.
const (
	MaxError  = 1 << 10
	MaxResult = 256 << 10
)
