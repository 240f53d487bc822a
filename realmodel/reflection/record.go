package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/belay/belay"
)

// record is a file with one finished trial on each line. It lets a comparison go on where it stopped.
type record struct {
	mu     sync.Mutex
	file   *os.File
	trials []trial
}

// recordName differs with the model and its options, so that their trials are never mixed.
func recordName(set, model, options string) string {
	return fmt.Sprintf("reflection-%s-%.4x.jsonl", set, sha256.Sum256([]byte(model+"\n"+options)))
}

func openRecord(path string) (*record, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A process that was killed may have left part of a line.
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	r := new(record)
	for line := range bytes.Lines(text) {
		var t trial
		if err := json.Unmarshal(line, &t); err != nil {
			return nil, fmt.Errorf("%s is damaged; delete it to start afresh: %w", path, err)
		}
		r.trials = append(r.trials, t)
	}
	if r.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	if err := r.file.Truncate(int64(len(text))); err != nil {
		return nil, errors.Join(err, r.file.Close())
	}
	return r, nil
}

func (r *record) has(m mistake, mode belay.Reflect) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.trials, func(t trial) bool { return t.Tool == m.Tool && t.Mode == mode })
}

func (r *record) add(t trial) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trials = append(r.trials, t)
	return json.NewEncoder(r.file).Encode(t)
}
