package storekit

import (
	"encoding/binary"

	"github.com/belay/belay/journal"
)

// Batch is a log's records from Start up to, but not including, Stop.
type Batch struct {
	ID          string
	Start, Stop int
	// Packed holds each record after its length, a uvarint.
	Packed []byte
}

func pack(batch journal.Batch) Batch {
	packed := make([]byte, 0, binary.MaxVarintLen32+len(batch.Records[0]))
	for _, record := range batch.Records {
		packed = append(binary.AppendUvarint(packed, uint64(len(record))), record...)
	}
	return Batch{ID: batch.ID, Start: batch.Length, Stop: batch.Length + len(batch.Records), Packed: packed}
}

// from returns the records from an index on, or nil if the batch does not hold
// that index or is damaged.
func (b Batch) from(index int) (records [][]byte) {
	for rest := b.Packed; len(rest) > 0; {
		size, width := binary.Uvarint(rest)
		if width <= 0 || size > uint64(len(rest)-width) {
			return nil
		}
		end := width + int(size)
		records, rest = append(records, rest[width:end:end]), rest[end:]
	}
	if b.Start < 0 || index < b.Start || index >= b.Stop || len(records) != b.Stop-b.Start {
		return nil
	}
	return records[index-b.Start:]
}
