package journaltest

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/belay/belay/journal"
)

// oddTexts are all different, though some query language, collation or key
// scheme would confuse each with another.
var oddTexts = []string{
	"a", "A", "a ", " a", "a\n", "ab", "a%", "a_", "a*", "%", "%61", "?", "$1", "[a]", "{a}", "a:b", "a/b", `a\b`,
	"../a", "'", `"`, "'; DROP TABLE logs; --", "1", "01", "1.0", "NULL", "\u00e9", "e\u0301", "日本語", "🧗",
	strings.Repeat("x", 1023) + "y", strings.Repeat("x", 1023) + "z",
}

var inputChecks = checks{
	"keeps odd text apart": func(h *handle) {
		for _, text := range oddTexts {
			batch := ownerBatch(h.acquire(run(text)), 0, text)
			batch.ID, batch.Summary = text, journal.Summary{Status: text, Label: text}
			h.append(batch)
			h.append(guestBatch(journal.Log{Kind: text, Name: text}, 0, "kind"))
		}
		for _, text := range oddTexts {
			h.wantRecords(run(text), text)
			h.wantListed(journal.Query{Kind: text}, text)
			h.wantListed(journal.Query{Kind: "run", Status: text}, text)
			h.wantListed(journal.Query{Kind: "run", Label: text}, text)
		}
	},

	"does not run kind and name together": func(h *handle) {
		for _, separator := range []string{"", ":", "/", ".", " ", "}"} {
			for _, log := range []journal.Log{{Kind: "a" + separator + "b", Name: "c"}, {Kind: "a", Name: "b" + separator + "c"}} {
				h.append(ownerBatch(h.acquire(log), 0, "x"))
			}
		}
	},

	"keeps any bytes": func(h *handle) {
		every := make([]byte, 256)
		for i := range every {
			every[i] = byte(i)
		}
		records := []string{"", "\x00", string(every), "\xff\xfe", "12", ""}
		batch := guestBatch(subject, 0, records...)
		batch.Records[0] = nil
		h.append(batch)
		h.append(guestBatch(subject, len(records), ""))
		h.wantRecords(subject, append(records, "")...)
	},

	"keeps a large record": func(h *handle) {
		large := make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(large)
		records := []string{"before", string(large), "after"}
		h.append(guestBatch(subject, 0, records[:2]...))
		h.append(guestBatch(subject, 2, records[2]))
		if !slices.Equal(h.read(subject, 0), records) {
			h.Error("the records came back changed")
		}
	},

	"refuses a bad name": func(h *handle) {
		h.append(guestBatch(run("a"), 0, "x"))
		for _, text := range []string{"a\x00b", "\xff", strings.Repeat("x", 1025)} {
			for _, log := range []journal.Log{run(text), {Kind: text, Name: "a"}} {
				_, headErr := h.store.Head(h.Context(), log)
				_, acquireErr := h.store.Acquire(h.Context(), log)
				errs := []error{headErr, acquireErr, readError(h.Context(), h.store, log), h.store.Append(h.Context(), guestBatch(log, 0, "x"))}
				if slices.Contains(errs, nil) {
					h.Errorf("Head, Acquire, Read and Append of %.20q gave %v, want four errors", log, errs)
				}
			}
		}
		h.wantListed(journal.Query{Kind: "run"}, "a")
	},

	"refuses a bad batch": func(h *handle) {
		for problem, spoil := range map[string]func(*journal.Batch){
			"no ID":           func(b *journal.Batch) { b.ID = "" },
			"no records":      func(b *journal.Batch) { b.Records = nil },
			"too many bytes":  func(b *journal.Batch) { b.Records = slices.Repeat([][]byte{make([]byte, 1<<20)}, 257) },
			"NUL in a status": func(b *journal.Batch) { b.Summary.Status = "a\x00" },
			"a long label":    func(b *journal.Batch) { b.Summary.Label = strings.Repeat("x", 1025) },
		} {
			batch := guestBatch(subject, 0, "x")
			spoil(&batch)
			if h.store.Append(h.Context(), batch) == nil {
				h.Fatalf("a batch with %s was accepted", problem)
			}
		}
		h.wantRecords(subject)
	},
}
