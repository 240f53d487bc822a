package journaltest

import (
	"slices"
	"strconv"
	"time"

	"github.com/belay/belay/journal"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

var listChecks = checks{
	"orders whole heads by creation": func(h *handle) {
		h.wantListed(journal.Query{Kind: "run"})
		for _, name := range []string{"b", "c", "a"} {
			h.append(guestBatch(run(name), 0, "x"))
		}
		h.append(summarized(guestBatch(run("b"), 1, "y"), journal.Summary{Status: "waiting", Label: "billing", Wake: noon}))

		a, c, b := h.head(run("a")), h.head(run("c")), h.head(run("b"))
		h.wantEqual("heads", h.list(journal.Query{Kind: "run"}), []journal.Head{a, c, b})
		if b.Serial <= 0 || c.Serial <= b.Serial || a.Serial <= c.Serial {
			h.Errorf("serials are %d, %d, %d, want them positive and rising", b.Serial, c.Serial, a.Serial)
		}
	},

	"keeps kinds apart": func(h *handle) {
		h.append(guestBatch(subject, 0, "x"))
		h.append(guestBatch(journal.Log{Kind: "runs", Name: "other"}, 0, "x"))
		h.wantListed(journal.Query{Kind: "run"}, subject.Name)
		h.wantListed(journal.Query{Kind: "runs"}, "other")
		h.wantListed(journal.Query{})
	},

	"combines every filter with paging": func(h *handle) {
		var heads []journal.Head
		for i := range 24 {
			log := run(strconv.Itoa(i))
			h.append(summarized(guestBatch(log, 0, "x"), journal.Summary{
				Status: []string{"running", "done"}[i%2],
				Label:  []string{"billing", "refunds", ""}[i%3],
				Wake:   []time.Time{{}, noon, noon.Add(time.Hour), noon.Add(-time.Hour), noon}[i%5],
			}))
			heads = slices.Insert(heads, 0, h.head(log))
		}
		for _, status := range []string{"", "running", "unused"} {
			for _, label := range []string{"", "billing", "unused"} {
				for _, dueBy := range []time.Time{{}, noon} {
					want := slices.DeleteFunc(slices.Clone(heads), func(head journal.Head) bool {
						return status != "" && head.Status != status || label != "" && head.Label != label ||
							!dueBy.IsZero() && (head.Wake.IsZero() || head.Wake.After(dueBy))
					})
					h.wantPages(journal.Query{Kind: "run", Status: status, Label: label, DueBy: dueBy}, want)
				}
			}
		}
	},

	"counts a log as due from its wake time on": func(h *handle) {
		h.append(summarized(guestBatch(subject, 0, "x"), journal.Summary{Wake: noon}))
		h.append(guestBatch(bystander, 0, "x"))
		h.wantListed(journal.Query{Kind: "run", DueBy: noon.Add(-time.Nanosecond)})
		h.wantListed(journal.Query{Kind: "run", DueBy: noon}, subject.Name)
		h.wantListed(journal.Query{Kind: "run", DueBy: noon.AddDate(500, 0, 0)}, subject.Name)
	},

	"forgets an earlier summary": func(h *handle) {
		h.append(summarized(guestBatch(subject, 0, "x"), journal.Summary{Status: "waiting", Label: "old", Wake: noon}))
		h.append(summarized(guestBatch(subject, 1, "y"), journal.Summary{Status: "done", Label: "new"}))
		h.wantListed(journal.Query{Kind: "run", Status: "waiting"})
		h.wantListed(journal.Query{Kind: "run", Label: "old"})
		h.wantListed(journal.Query{Kind: "run", DueBy: noon})
		h.wantListed(journal.Query{Kind: "run", Status: "done", Label: "new"}, subject.Name)
	},

	"pages steadily while logs come and go": func(h *handle) {
		for _, name := range []string{"a", "b", "c"} {
			h.append(guestBatch(run(name), 0, "x"))
		}
		last := h.list(journal.Query{Kind: "run", Limit: 1})[0]
		h.delete(h.acquire(last.Log))
		h.append(guestBatch(run("d"), 0, "x"))
		h.wantListed(journal.Query{Kind: "run", Before: last.Serial}, "b", "a")
	},
}

// wantPages checks a query both whole and page by page.
func (h *handle) wantPages(query journal.Query, want []journal.Head) {
	h.Helper()
	h.wantEqual("heads", h.list(query), want)
	query.Limit = 5
	for page := range slices.Chunk(want, query.Limit) {
		h.wantEqual("page", h.list(query), page)
		query.Before = page[len(page)-1].Serial
	}
	h.wantListed(query)
}
