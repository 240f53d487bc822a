package storekit

import (
	"encoding/binary"
	"slices"
)

// Batch is a log's records from Start up to, but not including, Stop.
type Batch struct {
	ID          string
	Start, Stop int
	// Packed holds each record after its length, a uvarint.
	Packed []byte
}

// Pack appends each record to buffer after its length, a uvarint.
func Pack(buffer []byte, records [][]byte) []byte {
	for _, record := range records {
		buffer = slices.Grow(buffer, binary.MaxVarintLen32+len(record))
		buffer = append(binary.AppendUvarint(buffer, uint64(len(record))), record...)
	}
	return buffer
}

// Unpack returns what Pack was given, or nil if packed is damaged.
func Unpack(packed []byte) (records [][]byte) {
	for len(packed) > 0 {
		size, width := binary.Uvarint(packed)
		if width <= 0 || size > uint64(len(packed)-width) {
			return nil
		}
		end := width + int(size)
		records, packed = append(records, packed[width:end:end]), packed[end:]
	}
	return records
}

// from returns the records from an index on, or nil if the batch does not hold
// that index or is damaged.
func (b Batch) from(index int) [][]byte {
	records := Unpack(b.Packed)
	if b.Start < 0 || index < b.Start || index >= b.Stop || len(records) != b.Stop-b.Start {
		return nil
	}
	return records[index-b.Start:]
}
