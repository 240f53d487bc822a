package seal

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/belay/belay/journal"
)

// A store cannot look for terms in sealed text. So a sealed entry has no text, and its brief holds
// both fields, sealed and in base64. A search fetches every entry and looks for the terms itself.

const (
	// maxSealedEntry bounds what a page of entries takes in memory. A run with a larger one is read.
	maxSealedEntry = 128 << 10
	entriesAtOnce  = 1000
)

// Searcher returns the store's means of search, or nil if it has none.
func (s *Store) Searcher() journal.Searcher {
	if searcher, ok := s.Store.(journal.Searcher); ok {
		return searchable{s, searcher}
	}
	return nil
}

// searchable seals entries if there is a key, and keeps a process without the store's key from searching.
type searchable struct {
	*Store
	searcher journal.Searcher
}

func (s searchable) Search(ctx context.Context, query journal.Query, terms []string) (hits []journal.Hit, err error) {
	if err := s.Check(ctx); err != nil {
		return nil, err
	}
	if !s.Keys.Seals() {
		return s.searcher.Search(ctx, query, terms)
	}
	for page := query; ; page.Limit = entriesAtOnce {
		if page.Limit <= 0 {
			page.Limit = entriesAtOnce
		}
		all, err := s.searcher.Search(ctx, page, nil)
		if err != nil {
			return nil, err
		}
		for _, hit := range all {
			page.Before = hit.Head.Serial
			entry := s.Keys.For(hit.Head.Log).openEntry(hit)
			if entry.Brief != "" && !entry.Matches(terms) {
				continue
			}
			if hits = append(hits, journal.Hit{Head: hit.Head, Brief: entry.Brief}); len(hits) == query.Limit {
				return hits, nil
			}
		}
		if len(all) < page.Limit {
			return hits, nil
		}
	}
}

func (s searchable) Index(ctx context.Context, logs []journal.Indexed) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	if !s.Keys.Seals() {
		return s.searcher.Index(ctx, logs)
	}
	// Other processes may lack a key that the store does not have yet, and a search must not shut them out.
	if current, _, err := s.currentKey(ctx); err != nil || current != s.Keys.list[0].id {
		return err
	}
	var sealed []journal.Indexed
	for _, log := range logs {
		if entry := s.Keys.For(log.Head.Log).sealEntry(log.Head.Length, &log.Entry); entry != nil {
			sealed = append(sealed, journal.Indexed{Head: log.Head, Entry: *entry})
		}
	}
	return s.searcher.Index(ctx, sealed)
}

// sealEntry seals the entry of a log with this length, or returns nil if it is too large. It takes
// a position that no record has, so that neither can pass for the other.
func (c *Cipher) sealEntry(length int, entry *journal.Entry) *journal.Entry {
	if entry == nil || len(entry.Brief)+len(entry.Text) > maxSealedEntry {
		return nil
	}
	return &journal.Entry{Brief: base64.StdEncoding.EncodeToString(c.Seal(-length, []byte(entry.Brief+"\x00"+entry.Text)))}
}

// openEntry returns an empty entry for one that is not sealed or does not open. The log is then
// read, which says what is wrong or else makes the entry anew.
func (c *Cipher) openEntry(hit journal.Hit) (entry journal.Entry) {
	if sealed, err := base64.StdEncoding.DecodeString(hit.Brief); err == nil && IsSealed(sealed) {
		if plain, err := c.Open(-hit.Head.Length, sealed); err == nil {
			entry.Brief, entry.Text, _ = strings.Cut(string(plain), "\x00")
		}
	}
	return entry
}
