package journaltest

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/belay/belay/journal"
)

// searchChecks are skipped for a store that is no [journal.Searcher].
var searchChecks = forSearchers(checks{
	"finds the entries that contain every term": func(h *handle) {
		h.append(withEntry(guestBatch(run("a"), 0, "x"), "invoice 17\nacme"))
		h.append(withEntry(guestBatch(run("b"), 0, "x", "y"), "invoice 171\nglobex"))
		h.append(withEntry(guestBatch(journal.Log{Kind: "other", Name: "c"}, 0, "x"), "invoice 17"))
		h.wantHits(nil, "b", "a")
		h.wantHits([]string{"voice 17"}, "b", "a")
		h.wantHits([]string{"17", "acme"}, "a")
		h.wantHits([]string{"acme", "globex"})
		h.wantHits([]string{"brief"})
		h.another().wantHits([]string{"171"}, "b")
	},

	"compares terms byte by byte": func(h *handle) {
		texts := []string{"100%", "a_b", "a*b", "a?b", "a.b", "[ab]", "%d+", `a\b`, `"a"`, "it's", "{schema}", "$1", "Ab", "é", "日本"}
		for _, text := range append(texts, "1000 axb ab 123 É") {
			h.append(withEntry(guestBatch(run(text), 0, "x"), "<"+text+">"))
		}
		for _, text := range texts {
			h.wantHits([]string{text}, text)
		}
	},

	"returns a log whose entry is missing or outdated": func(h *handle) {
		lease := h.acquire(subject)
		h.append(ownerBatch(lease, 0, "x"))
		h.wantHits([]string{"new"}, "subject?")
		h.append(withEntry(ownerBatch(lease, 1, "x"), "old"))
		h.wantHits([]string{"new"})
		h.append(guestBatch(subject, 2, "x"))
		h.wantHits([]string{"new"}, "subject?")
		h.wantHits([]string{"old"}, "subject?")
		h.append(withEntry(ownerBatch(lease, 3, "x"), "new"))
		h.wantHits([]string{"new"}, "subject")
		h.wantHits([]string{"old"})
	},

	"keeps no entry of a batch that is refused or repeated": func(h *handle) {
		first := withEntry(guestBatch(subject, 0, "x"), "first")
		h.append(first)
		h.wantRefused(withEntry(guestBatch(subject, 0, "y"), "refused"), journal.ErrConflict)
		h.wantHits([]string{"first"}, "subject")
		h.append(withEntry(guestBatch(subject, 1, "y"), "second"))
		h.append(first)
		h.wantHits([]string{"second"}, "subject")
	},

	"gives each of many concurrent batches its own entry": func(h *handle) {
		errs := make([]error, 20)
		var appends sync.WaitGroup
		for i := range errs {
			name := strconv.Itoa(i)
			batch := withEntry(ownerBatch(h.acquire(run(name)), 0, "x"), "<"+name+">")
			appends.Go(func() { errs[i] = h.store.Append(h.Context(), batch) })
		}
		appends.Wait()
		h.ok(errors.Join(errs...))
		for i := range errs {
			h.wantHits([]string{"<" + strconv.Itoa(i) + ">"}, strconv.Itoa(i))
		}
	},

	"indexes only a log that has not changed": func(h *handle) {
		var logs []journal.Indexed
		for _, name := range []string{"same", "grown", "replaced", "deleted"} {
			h.append(guestBatch(run(name), 0, "x"))
			logs = append(logs, journal.Indexed{Head: h.head(run(name)), Entry: entryOf(run(name), "old")})
		}
		h.append(withEntry(guestBatch(run("grown"), 1, "y"), "new"))
		h.delete(h.acquire(run("deleted")))
		h.delete(h.acquire(run("replaced")))
		h.append(guestBatch(run("replaced"), 0, "y"))

		h.ok(h.searcher().Index(h.Context(), logs))
		h.wantHits([]string{"old"}, "replaced?", "same")
		h.wantHits([]string{"new"}, "replaced?", "grown")
		h.wantEqual("head", h.head(run("same")), logs[0].Head)
	},

	"deletes an entry with its log, and scrubs no other": func(h *handle) {
		h.append(withEntry(guestBatch(bystander, 0, "x"), "text"))
		h.append(withEntry(guestBatch(subject, 0, "x"), "text"))
		h.delete(h.acquire(subject))
		h.ok(journal.Scrub(h.Context(), h.store))
		h.wantHits([]string{"text"}, "bystander")
		h.append(guestBatch(subject, 0, "y"))
		h.wantHits([]string{"text"}, "subject?", "bystander")
	},

	"combines terms with filters and paging": func(h *handle) {
		var want []journal.Head
		for i := range 48 {
			batch := summarized(guestBatch(run(strconv.Itoa(i)), 0, "x"),
				journal.Summary{Status: []string{"done", "done", "running"}[i%3], Label: []string{"billing", "billing", "billing", ""}[i%4]})
			if i%5 != 0 {
				batch = withEntry(batch, []string{"hay", "needle"}[i%2])
			}
			if h.append(batch); i%3 != 2 && i%4 != 3 && (i%5 == 0 || i%2 == 1) {
				want = slices.Insert(want, 0, h.head(batch.Log))
			}
		}
		query := journal.Query{Kind: "run", Status: "done", Label: "billing", Limit: 3}
		for page := range slices.Chunk(want, query.Limit) {
			var heads []journal.Head
			for _, hit := range h.search(query, []string{"needle"}) {
				heads = append(heads, hit.Head)
			}
			h.wantEqual("page", heads, page)
			query.Before = page[len(page)-1].Serial
		}
		h.wantEqual("hits past the end", h.search(query, []string{"needle"}), []journal.Hit{})
	},

	"takes entries up to the limit": func(h *handle) {
		h.append(withEntry(guestBatch(subject, 0, "x"), strings.Repeat("x", 1<<20-100)+"end"))
		for _, text := range []string{strings.Repeat("x", 1<<20), "a\x00b", "\xff"} {
			appendErr := h.store.Append(h.Context(), withEntry(guestBatch(subject, 1, "y"), text))
			indexErr := h.searcher().Index(h.Context(), []journal.Indexed{{Head: h.head(subject), Entry: entryOf(subject, text)}})
			if appendErr == nil || indexErr == nil {
				h.Errorf("the text %.10q was accepted: Append gave %v, and Index %v", text, appendErr, indexErr)
			}
		}
		h.wantHits([]string{"xend"}, "subject")
	},
})

func forSearchers(all checks) checks {
	for name, check := range all {
		all[name] = func(h *handle) {
			if _, ok := h.store.(journal.Searcher); !ok {
				h.Skip("the store keeps no entries")
			}
			check(h)
		}
	}
	return all
}

func entryOf(log journal.Log, text string) journal.Entry {
	return journal.Entry{Text: text, Brief: "brief of " + log.Name}
}

func withEntry(batch journal.Batch, text string) journal.Batch {
	batch.Entry = new(entryOf(batch.Log, text))
	return batch
}

func (h *handle) searcher() journal.Searcher { return h.store.(journal.Searcher) }

func (h *handle) search(query journal.Query, terms []string) []journal.Hit {
	h.Helper()
	hits, err := h.searcher().Search(h.Context(), query, terms)
	h.ok(err)
	return hits
}

// hits names the runs that a search finds. A question mark follows each that has no entry.
func (h *handle) hits(terms []string) (names []string) {
	h.Helper()
	for _, hit := range h.search(journal.Query{Kind: "run"}, terms) {
		if hit.Brief == "" {
			names = append(names, hit.Head.Log.Name+"?")
			continue
		}
		h.wantEqual("brief", hit.Brief, entryOf(hit.Head.Log, "").Brief)
		names = append(names, hit.Head.Log.Name)
	}
	return names
}

func (h *handle) wantHits(terms []string, want ...string) {
	h.Helper()
	h.wantEqual("hits for "+strings.Join(terms, ", "), h.hits(terms), want)
}
