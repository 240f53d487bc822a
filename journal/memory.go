package journal

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"time"
)

// NewMemory returns a store that keeps its logs in memory, for tests and for
// work that need not outlive the process. It starts no goroutine, and its leases
// never lapse.
//
// Close ends every lease but leaves the store usable, so that a test can play a
// restart.
func NewMemory() Store {
	return &memory{logs: map[Log]*memoryLog{}, leases: map[Log]int64{}}
}

type memory struct {
	mu         sync.RWMutex
	logs       map[Log]*memoryLog
	bySerial   []*memoryLog
	leases     map[Log]int64 // the epoch of each lease that is held
	lastSerial int64
	lastEpoch  int64
}

type memoryLog struct {
	head    Head
	records [][]byte
	batches map[int]string // each batch's ID, by the index of its first record
	entry   *Entry         // nil unless it is for the log's present length
}

func (m *memory) Append(ctx context.Context, batch Batch) error {
	if err := cmp.Or(ctx.Err(), batch.Validate()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	log := m.logs[batch.Log]
	switch {
	case log != nil && log.batches[batch.Length] == batch.ID:
		return nil
	case batch.Epoch != 0 && !m.holds(batch.Log, batch.Epoch):
		return ErrFenced
	case batch.Length != len(m.records(batch.Log)):
		return ErrConflict
	}

	now := time.Now()
	if log == nil {
		m.lastSerial++
		log = &memoryLog{head: Head{Log: batch.Log, Serial: m.lastSerial, Created: now}, batches: map[int]string{}}
		m.logs[batch.Log], m.bySerial = log, append(m.bySerial, log)
	}
	log.batches[batch.Length] = batch.ID
	for _, record := range batch.Records {
		log.records = append(log.records, bytes.Clone(record))
	}
	log.head.Summary = batch.Summary
	log.head.Wake = batch.Summary.Wake.Truncate(time.Millisecond)
	log.head.Length = len(log.records)
	log.head.Updated = now
	if log.entry = nil; batch.Entry != nil {
		log.entry = new(*batch.Entry)
	}
	return nil
}

func (m *memory) Read(ctx context.Context, log Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if err := cmp.Or(ctx.Err(), log.Validate()); err != nil {
			yield(nil, err)
			return
		}
		m.mu.RLock()
		records := m.records(log)
		m.mu.RUnlock()

		for i := max(from, 0); i < len(records); i++ {
			if !yield(bytes.Clone(records[i]), nil) {
				return
			}
		}
	}
}

func (m *memory) Head(ctx context.Context, log Log) (Head, error) {
	if err := cmp.Or(ctx.Err(), log.Validate()); err != nil {
		return Head{}, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()

	found := m.logs[log]
	if found == nil {
		return Head{}, ErrNotFound
	}
	return found.head, nil
}

func (m *memory) List(ctx context.Context, query Query) ([]Head, error) {
	hits, err := m.Search(ctx, query, nil)
	var heads []Head
	for _, hit := range hits {
		heads = append(heads, hit.Head)
	}
	return heads, err
}

func (m *memory) Search(ctx context.Context, query Query, terms []string) ([]Hit, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()

	var hits []Hit
	for _, log := range slices.Backward(m.bySerial[:m.position(cmp.Or(query.Before, m.lastSerial+1))]) {
		if !query.matches(log.head) || log.entry != nil && !log.entry.Matches(terms) {
			continue
		}
		if hits = append(hits, Hit{Head: log.head, Brief: cmp.Or(log.entry, &Entry{}).Brief}); len(hits) == query.Limit {
			break
		}
	}
	return hits, nil
}

// position returns how many logs have a lower serial.
func (m *memory) position(serial int64) int {
	i, _ := slices.BinarySearchFunc(m.bySerial, serial, func(log *memoryLog, serial int64) int { return cmp.Compare(log.head.Serial, serial) })
	return i
}

func (q Query) matches(head Head) bool {
	return head.Log.Kind == q.Kind &&
		(q.Status == "" || head.Status == q.Status) &&
		(q.Label == "" || head.Label == q.Label) &&
		(q.DueBy.IsZero() || !head.Wake.IsZero() && !head.Wake.After(q.DueBy))
}

func (m *memory) Index(ctx context.Context, logs []Indexed) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	for _, indexed := range logs {
		if err := indexed.Entry.Validate(); err != nil {
			return err
		}
		if log := m.logs[indexed.Head.Log]; log != nil && log.head.Serial == indexed.Head.Serial && log.head.Length == indexed.Head.Length {
			log.entry = &indexed.Entry
		}
	}
	return nil
}

func (m *memory) Delete(ctx context.Context, lease Lease) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	if !m.holds(lease.Log, lease.Epoch) {
		return ErrFenced
	}
	if log := m.logs[lease.Log]; log != nil {
		i := m.position(log.head.Serial)
		m.bySerial = slices.Delete(m.bySerial, i, i+1)
		delete(m.logs, lease.Log)
	}
	return nil
}

func (m *memory) Acquire(ctx context.Context, log Log) (Lease, error) {
	if err := cmp.Or(ctx.Err(), log.Validate()); err != nil {
		return Lease{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	if _, held := m.leases[log]; held {
		return Lease{}, ErrHeld
	}
	m.lastEpoch++
	m.leases[log] = m.lastEpoch
	return Lease{Log: log, Epoch: m.lastEpoch, Now: time.Now(), Length: len(m.records(log))}, nil
}

func (m *memory) Renew(ctx context.Context, lease Lease) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()

	if !m.holds(lease.Log, lease.Epoch) {
		return 0, ErrFenced
	}
	return len(m.records(lease.Log)), nil
}

func (m *memory) Release(ctx context.Context, lease Lease) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	if m.holds(lease.Log, lease.Epoch) {
		delete(m.leases, lease.Log)
	}
	return nil
}

func (m *memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()

	clear(m.leases)
	return nil
}

func (m *memory) holds(log Log, epoch int64) bool {
	current, held := m.leases[log]
	return held && current == epoch
}

func (m *memory) records(log Log) [][]byte {
	if found := m.logs[log]; found != nil {
		return found.records
	}
	return nil
}
