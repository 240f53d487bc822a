package transcript

import (
	"fmt"
	"slices"

	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

const (
	// framing is about what a provider's format adds to a message or a call.
	framing = 64
	// mediaSize is what an image weighs in a context, whatever its bytes.
	mediaSize = 4 << 10
	// large results go before small ones, and brief is the least that is kept of
	// a text.
	large, brief = 1 << 10, 160
)

// CanShrink reports whether the history can be made smaller for this step.
func (tr *Transcript) CanShrink(step *state.Step) bool {
	tr.ShrinkFor(*step)
	_, ok := tr.halved()
	return ok
}

// ShrinkFor halves the history as often as the journal says it was for this step.
// What has gone stays gone in later turns.
func (tr *Transcript) ShrinkFor(step state.Step) {
	if tr.shrunk.step != step.ID {
		tr.shrunk.step, tr.shrunk.times = step.ID, 0
	}
	for ; tr.shrunk.times < step.Shrinks; tr.shrunk.times++ {
		d, _ := tr.halved()
		tr.entries, tr.messages, tr.told, tr.bytes = nil, nil, nil, 0
		for i, e := range d.entries {
			if i == d.promptAt {
				tr.promptAt = len(tr.entries)
			}
			if len(e.message.Parts) > 0 {
				tr.push(e)
			}
		}
	}
}

// draft is a history being cut down. An entry that has gone has no parts.
type draft struct {
	entries  []entry
	promptAt int
	// latest indexes the last answer, whose results the model has yet to read.
	latest       int
	size, target int
}

// halved gives things up in the order in which they are least missed, until half
// is left; for the same step next a quarter of that, and then an eighth. The prompt
// is not counted and stays, and so does every call that changed something, at
// worst as one line, even if that is more than half.
func (tr *Transcript) halved() (*draft, bool) {
	d := &draft{entries: slices.Clone(tr.entries), promptAt: tr.promptAt, latest: len(tr.entries)}
	for i, e := range d.entries {
		if i != d.promptAt {
			d.size += e.size()
		}
		if i > d.promptAt && e.message.Role == model.Assistant {
			d.latest = i
		}
	}
	before := d.size
	d.target = before >> min(tr.shrunk.times+1, 8)

	d.editOld(func(e entry) entry { return e.without(func(r result) bool { return !r.outcome.OK() }) })
	d.editOld(func(e entry) entry { return e.without(func(r result) bool { return r.size() > large }) })
	d.editOld(func(e entry) entry { return e.abridged(large) })
	d.editOld(func(e entry) entry { return e.without(func(result) bool { return true }) })
	d.editOld(func(e entry) entry { return e.abridged(brief) })
	// The first message stays, since providers want a user to have spoken first.
	for i := 1; i < d.latest && d.size > d.target; i++ {
		if i != d.promptAt && len(d.entries[i].results) == 0 && !d.entries[i].ledger {
			d.set(i, entry{})
		}
	}
	if d.latest == len(d.entries) || d.size-d.entries[d.latest].size()+d.entries[d.latest].abridged(brief).size() > d.target {
		d.foldChanges()
	}
	for limit := before; d.size > d.target && limit > brief && d.latest < len(d.entries); {
		limit = max(limit*7/8, brief)
		d.set(d.latest, tr.entries[d.latest].abridged(limit))
	}
	return d, d.size < before
}

// foldChanges turns the old calls, all of which changed something, into lines of a
// ledger, which spares the framing of two messages for each.
func (d *draft) foldChanges() {
	ledger := -1
	for i := 0; i < d.latest && d.size > d.target; i++ {
		e, lines := d.entries[i], ""
		for n, call := range model.Calls(e.message.Parts) {
			lines += fmt.Sprintf("\n%s(%s): %s", call.Name, mask.Cut(call.Arguments, brief), mask.Cut(e.results[n].Text, brief/2))
		}
		switch {
		case e.ledger:
			ledger = i
		case i == d.promptAt:
			ledger = -1
		case lines != "" && ledger < 0:
			ledger = i
			d.set(i, entry{message: userText(ledgerHeading + lines), ledger: true})
		case lines != "":
			d.set(ledger, entry{message: userText(model.Text(d.entries[ledger].message.Parts) + lines), ledger: true})
			d.set(i, entry{})
		}
	}
}

// editOld edits the entries before the latest answer, oldest first, while the
// draft is too large.
func (d *draft) editOld(edit func(entry) entry) {
	for i := 0; i < d.latest && d.size > d.target; i++ {
		if i != d.promptAt && len(d.entries[i].message.Parts) > 0 && !d.entries[i].ledger {
			d.set(i, edit(d.entries[i]))
		}
	}
}

func (d *draft) set(i int, e entry) {
	d.size += e.size() - d.entries[i].size()
	d.entries[i] = e
}

// without drops calls together with their results, except those that changed
// something. Belay's notes go with the failures that they are about.
func (e entry) without(drop func(result) bool) entry {
	droppable := func(r result) bool { return !r.changed && drop(r) }
	if e.note {
		return entry{}
	}
	if !slices.ContainsFunc(e.results, droppable) {
		return e
	}
	// An edited answer no longer matches its provider's signatures.
	kept := entry{message: model.Message{Role: model.Assistant}}
	for i, call := range model.Calls(e.message.Parts) {
		if !droppable(e.results[i]) {
			kept.message.Parts = append(kept.message.Parts, model.Part{Call: &call})
			kept.results = append(kept.results, e.results[i])
		}
	}
	return kept
}

// abridged cuts each text of an entry to a limit, and drops media that outweighs it.
func (e entry) abridged(limit int) entry {
	e.results = slices.Clone(e.results)
	for i := range e.results {
		r := &e.results[i]
		if len(r.Media)*mediaSize > limit {
			r.Text, r.Media = r.Text+" [media left out]", nil
		}
		r.Text = mask.Cut(r.Text, limit)
	}
	if !slices.ContainsFunc(e.message.Parts, func(p model.Part) bool { return partSize(p) > limit+2*framing }) {
		return e
	}
	var parts []model.Part
	for _, part := range e.message.Parts {
		switch {
		case part.Call != nil:
			call := *part.Call
			if len(call.Arguments) > limit {
				call.Arguments = repair.Abridged(call.Arguments, limit)
			}
			parts = append(parts, model.Part{Call: &call})
		case part.Text != "":
			parts = append(parts, model.Part{Text: mask.Cut(part.Text, limit)})
		}
	}
	e.message = model.Message{Role: e.message.Role, Parts: parts}
	return e
}

func (e entry) size() (size int) {
	for _, part := range e.message.Parts {
		size += partSize(part)
	}
	for _, r := range e.results {
		size += r.size()
	}
	return size
}

func (r result) size() int { return framing + len(r.Text) + len(r.advice) + len(r.Media)*mediaSize }

func partSize(part model.Part) int {
	size := framing + len(part.Text) + len(part.Opaque)
	if part.Media != nil {
		size += mediaSize
	}
	if part.Call != nil {
		size += len(part.Call.Name) + len(part.Call.Arguments)
	}
	return size
}
