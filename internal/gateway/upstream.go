package gateway

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

// relayed is the latest answer that a relay has received.
type relayed struct {
	answer string
	marks  []string
	// warning says which of the client's settings its model was not sent, if any.
	warning string
	// failures counts the step's attempts so far.
	failures int
	// own is the latest failure of a model that takes the request in the provider's place, and standIn that of
	// any other.
	own, standIn *setback
}

// relay is a [model.Model] that ignores the executor's request and sends the client's
// own JSON, so that fields which Belay does not know reach the provider.
type relay struct {
	*turnRequest
	target
	items []wire.Item
	// edited is set if the items are not the client's own, and mended if they have been fitted to this model and repaired.
	edited, mended bool
	last           *relayed
	// uncounted is set once the provider has refused to be asked for a stream's usage.
	uncounted bool
	// hostedTools is worked out once, because the executor calls Info often.
	hostedTools []string
	// written is nil until the request has been translated.
	written *translation
	// repaired takes the place of its history and tools, if the executor has edited those.
	repaired *model.Request
}

func (t *turnRequest) models(items []wire.Item, edited bool, last *relayed) []model.Model {
	var models []model.Model
	for _, to := range t.to {
		m := &relay{turnRequest: t, target: to, items: items, edited: edited, last: last}
		if !to.translated {
			m.hostedTools = wire.HostedTools(to.configured(t.dialect, t.req.Body), to.Target.Host)
		}
		models = append(models, m)
	}
	return models
}

func (m *relay) Info() model.Info {
	info := m.Endpoint.Info()
	info.HostedTools = m.hostedTools
	if m.clients {
		info.Model, info.ID = m.named(m.req.Model)
		info.Price = m.g.clientPrice(info.Model, info.ID)
		info.Secrets = slices.Concat(info.Secrets, m.credentials)
	}
	if !m.req.Stream && !m.translated { // The provider sends nothing until the answer is whole.
		info.Limits.IdleTimeout = cmp.Or(info.Limits.Timeout, maxSilence)
	}
	return info
}

// body returns the request as this model is to get it.
func (m *relay) body() string {
	body := m.req.Body
	items, edited, mixed := m.items, true, true // After a repair too, some answers may lack their reasoning.
	if !m.mended {
		items, edited, mixed = m.forTarget(m.items)
	}
	if edited || m.edited {
		body = m.dialect.WithItems(m.req, items)
	}
	if m.asksForUsage() {
		body = wire.Set(body, includeUsage, true)
	}
	if body = m.configured(m.dialect, body); mixed {
		body = m.dialect.Welcome(body, wire.Target{Model: m.Info().Model, Host: m.Target.Host})
	}
	return m.Masker().Known(body)
}

// lacksFormat reports whether a reply shows that a model's server has only its own one of OpenAI's two formats.
func (m *relay) lacksFormat(failed *failure.Error) bool {
	return !m.clients && m.Format != m.dialect.Format() && (failed.Status == http.StatusNotFound || failed.Status == http.StatusMethodNotAllowed) &&
		!strings.Contains(strings.ToLower(failed.Message+failed.Code), "model")
}

func (m *relay) Stream(ctx context.Context, _ *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		// Text streams live only on a first attempt. After a failure or a skipped turn, the
		// answer is more likely to fail or be withheld, and shown text can't be taken back.
		mayShow := m.req.Stream && m.last.failures == 0 && m.MayStream()
		if m.last.failures++; !m.standIn {
			m.last.own = nil
		}
		spans.From(ctx).Sending(m.req.Stream, m.outline)
		if m.translated {
			m.streamTranslated(ctx, mayShow, yield)
			return
		}
		path := m.path(m.dialect) + "?" + m.query(m.rawQuery)
		resp, errorBody, failed := m.Send(ctx, http.MethodPost, path, m.sentHeader(m.header), strings.NewReader(m.body()))
		if failed != nil && m.asksForUsage() && refusesToCount(failed, errorBody) {
			m.uncounted = true
			resp, errorBody, failed = m.Send(ctx, http.MethodPost, path, m.sentHeader(m.header), strings.NewReader(m.body()))
		}
		if resp != nil {
			m.out.setHeader(m.replyHeader(resp.Header))
		}
		if failed != nil && m.lacksFormat(failed) {
			m.translated = true
			m.streamTranslated(ctx, mayShow, yield)
			return
		}
		if failed != nil {
			var rejected *rejection
			if resp != nil && resp.StatusCode >= http.StatusBadRequest {
				rejected = m.rejection(resp, string(errorBody))
			}
			yield(model.Chunk{Usage: m.dialect.Format().Usage(errorBody)}, m.failed(failed, rejected))
			return
		}
		defer resp.Body.Close()

		stream, whole := m.dialect.NewStream(), ""
		live := m.out.follow(stream, mayShow)
		if m.dialect == responses.Dialect {
			live.ids = &liveIDs{unique: m.uniqueID, given: map[string]string{}}
		}
		for chunk, err := range m.dialect.Format().Tap(stream, resp.Body, resp.Header, func(e wire.Event) {
			if e.Name == wire.Whole {
				whole = e.Data
			} else {
				live.take(e)
			}
		}) {
			switch {
			case err != nil:
				m.out.withdraw()
				err = m.failed(err, nil)
			case chunk.Answer != nil:
				if whole == "" {
					whole = stream.Body()
				}
				chunk.Answer = m.accept(live.ids.inAnswer(whole), chunk.Answer)
			case !wire.Blank(chunk.Text):
				live.start()
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// localReplyHeaders begin the names of the headers that are not passed back to the client. They
// describe the provider's connection, its site or the bytes of its reply, and none holds for Belay's.
var localReplyHeaders = []string{"Accept-Ranges", "Access-Control-", "Age", "Alt-Svc", "Belay-", "Cache-Control", "Clear-Site-Data", "Connection",
	"Content-", "Cross-Origin-", "Date", "Digest", "Etag", "Expires", "Keep-Alive", "Last-Modified", "Location", "Nel", "Proxy-", "Refresh", "Report-To",
	"Reporting-Endpoints", "Repr-Digest", "Set-Cookie", "Strict-Transport-Security", "Trailer", "Transfer-Encoding", "Upgrade", "Vary", "X-Accel-"}

// replyHeader returns the provider's headers that the client gets, such as the request's id and the rate limits.
func (m *relay) replyHeader(provider http.Header) http.Header {
	header := http.Header{}
	for name, values := range provider {
		if !slices.ContainsFunc(localReplyHeaders, func(local string) bool { return strings.HasPrefix(name, local) }) {
			for _, value := range values {
				header[name] = append(header[name], m.Masker().Known(value))
			}
		}
	}
	return header
}

func (m *relay) rejection(resp *http.Response, body string) *rejection {
	header := m.replyHeader(resp.Header)
	header.Set("Content-Type", "text/plain; charset=utf-8") // A page of the provider's must not run as one of Belay's site.
	if body = m.keys().Known(m.Masker().All(body)); gjson.Valid(body) {
		header.Set("Content-Type", "application/json")
	}
	return &rejection{resp.StatusCode, header, body}
}

// keys returns a masker for the client's keys. It masks one even if it is an ordinary word.
func (m *relay) keys() *mask.Masker {
	keys := new(mask.Masker)
	keys.AddInferred(m.credentials...)
	return keys
}

// failed notes an attempt's failure, with the reply if that was an error in the client's format. It returns
// the failure with the client's key masked.
func (m *relay) failed(err error, rejected *rejection) error {
	keys := m.keys()
	masked := *failure.FromError(err)
	masked.Message, masked.Code = keys.Known(masked.Error()), keys.Known(masked.Code)
	if m.standIn {
		m.last.standIn = &setback{&masked, rejected}
	} else {
		m.last.own = &setback{&masked, rejected}
	}
	return &masked
}

// accept gives an answer ids that are unique in the run, and returns what the journal
// needs to know of it.
func (m *relay) accept(whole string, decoded *model.Answer) *model.Answer {
	whole = m.dialect.Rename(whole, m.out.position(), m.uniqueID)
	m.last.answer, m.last.marks, m.last.warning = whole, nil, ""
	if m.dialect == responses.Dialect {
		m.last.marks = []string{gjson.Get(whole, "id").Str}
	}
	if m.standIn {
		m.last.marks = append(m.last.marks, standInMark)
	}
	for _, item := range m.dialect.AnswerItems(whole) {
		m.last.marks = append(m.last.marks, item.Marks...)
		m.last.marks = append(m.last.marks, m.echoMarks(item)...)
	}
	answer := &model.Answer{Parts: []model.Part{{Text: model.Text(decoded.Parts)}}, Finish: decoded.Finish, Usage: decoded.Usage}
	for _, call := range m.dialect.Calls(whole) {
		answer.Parts = append(answer.Parts, model.Part{Call: &call.Call})
	}
	return answer
}
