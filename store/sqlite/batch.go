package sqlite

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batchRow is a row of the batches table.
type batchRow struct {
	start, stop int
	id          string
	checksum    int64
	records     []byte // from storekit.Pack
}

func pack(buffer []byte, batch *journal.Batch) batchRow {
	row := batchRow{start: batch.Length, stop: batch.Length + len(batch.Records), id: batch.ID, records: storekit.Pack(buffer, batch.Records)}
	row.checksum = row.sum(batch.Log, row.records[len(row.records):])
	return row
}

// unpack returns the row's records, or false if it is not what pack made for
// this log.
func (r batchRow) unpack(log journal.Log) (records [][]byte, intact bool) {
	if r.checksum != r.sum(log, make([]byte, 0, 128)) {
		return nil, false
	}
	records = storekit.Unpack(r.records)
	return records, len(records) > 0 && len(records) == r.stop-r.start
}

// sum covers where the records belong as well as what they say. It spells their place out in an empty buffer.
func (r batchRow) sum(log journal.Log, place []byte) int64 {
	for _, text := range []string{log.Kind, log.Name, r.id} {
		place = append(append(place, text...), 0)
	}
	place = binary.AppendUvarint(place, uint64(r.start))
	return int64(crc32.Update(crc32.Checksum(place, castagnoli), castagnoli, r.records))
}
