package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

// This file lets a relay use a model of another format than its client's. The answer is put into the client's
// format before anything else sees it, so the journal, replays and guards need know of no other.

// leftOutHeader names, in a translated reply, what of the request has not reached the model.
const leftOutHeader = "Belay-Left-Out"

var dialects = map[*wire.Format]wire.Dialect{chat.Format: chat.Dialect, responses.Format: responses.Dialect,
	anthropic.Format: anthropic.Dialect, gemini.Format: gemini.Dialect}

// translation is a client's request on its way to a model of another format.
type translation struct {
	*wire.Portable
	// unfit says why the model must be skipped, if it must.
	unfit *failure.Error
}

// translation translates the request when that is first needed, so that it costs nothing while nothing fails.
func (m *relay) translation() *translation {
	if m.written != nil {
		return m.written
	}
	masker, body := m.Masker(), m.req.Body
	for name, value := range m.Target.Options {
		if string(value) == "null" { // This is how a user says that the model can do without a field.
			body = m.dialect.WithOption(body, name, "null")
		}
	}
	items := lists.Map(m.items, func(item wire.Item) wire.Item {
		item.Raw = masker.Known(item.Raw)
		return item
	})
	portable, err := wire.Export(m.dialect, masker.Known(body), items)
	if m.written = (&translation{Portable: portable}); m.req.Previous != "" {
		err = errors.New("the request has a previous_response_id that only its provider knows")
	}
	if err == nil {
		m.restoreNative(portable.Messages)
		err = portable.Fit(dialects[m.Format], m.Target)
	}
	if err != nil {
		m.written.unfit = &failure.Error{Class: failure.Permanent, Rule: wire.Untranslatable, NotRun: true,
			Message: "skipped: " + err.Error() + ", which cannot be translated from " + m.dialect.Format().Name + " to " + m.Format.Name}
	}
	return m.written
}

// streamTranslated is [relay.Stream] for a model of another format.
func (m *relay) streamTranslated(ctx context.Context, mayShow bool, yield func(model.Chunk, error) bool) {
	t := m.translation()
	if t.unfit != nil {
		yield(model.Chunk{}, t.unfit)
		return
	}
	m.out.withdraw()
	reply := wire.NewReply(m.Target.Model)
	live := &liveText{out: m.out, reply: reply, open: mayShow && !t.HoldsText()}
	for chunk, err := range m.WritingWith(t.Writer(dialects[m.Format])).Stream(ctx, cmp.Or(m.repaired, &t.Request)) {
		// A setting that the model rejects is a flaw of the translation, and no failure of the model.
		if rejected, ok := errors.AsType[*failure.Error](err); ok && isRejection(rejected) && t.GiveWay(dialects[m.Format], m.Target, rejected.Message) {
			m.streamTranslated(ctx, mayShow, yield)
			return
		}
		if err == nil && chunk.Answer != nil {
			err = t.Complete(reply, chunk.Answer)
		}
		m.out.setHeader(leftOut(t.LeftOut))
		if live.add(chunk.Text); err == nil && chunk.Answer != nil {
			err = live.end()
		}
		switch {
		case err != nil:
			m.out.withdraw()
			chunk.Answer, err = nil, m.failed(err, nil)
		case chunk.Answer != nil:
			native := nativePart(chunk.Answer.Parts, len(reply.Calls))
			chunk.Answer = m.accept(m.dialect.WriteReply(reply), &model.Answer{Parts: wire.TextPart(reply.Text), Finish: chunk.Answer.Finish, Usage: reply.Usage})
			chunk.Answer.Parts = append(chunk.Answer.Parts, native...)
			if len(t.LeftOut) > 0 {
				m.last.warning = m.Target.ID + " has answered without these settings of the request: " + strings.Join(slices.Sorted(slices.Values(t.LeftOut)), ", ")
			}
		}
		if !yield(chunk, err) || err != nil {
			return
		}
	}
}

func isRejection(failed *failure.Error) bool {
	return failed.Status == http.StatusBadRequest || failed.Status == http.StatusUnprocessableEntity
}

func leftOut(names []string) http.Header {
	if len(names) == 0 {
		return nil
	}
	return http.Header{leftOutHeader: {strings.Join(names, ", ")}}
}

// liveText passes on the text of a translated answer as it is written, from its first word.
type liveText struct {
	out   *responder
	reply *wire.Reply
	open  bool
	// text is all that has come. Its first shown bytes have gone out, in this many pieces.
	text          strings.Builder
	shown, pieces int
}

func (l *liveText) add(piece string) {
	if !l.open || piece == "" {
		return
	}
	if l.text.WriteString(piece); l.pieces == 0 && wire.Blank(piece) {
		return
	}
	l.out.send(l.out.dialect.StreamText(l.reply, l.pieces, l.text.String()[l.shown:]))
	l.shown, l.pieces = l.text.Len(), l.pieces+1
	l.out.live = func() wire.Position { return wire.Position{Started: true} }
}

// end closes the text, once the reply is complete.
func (l *liveText) end() error {
	if l.pieces == 0 {
		return nil
	}
	rest, ok := strings.CutPrefix(l.reply.Text, l.text.String())
	if !ok {
		return wire.Garbled("its text is not the one that was streamed")
	}
	l.add(rest)
	events, position := l.out.dialect.EndText(l.reply, l.pieces)
	l.out.send(events)
	l.out.live = func() wire.Position { return position }
	return nil
}
