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
	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

// relayed is the latest answer that a relay has received.
type relayed struct {
	answer string
	marks  []string
	// failures counts the step's attempts so far, and rejection is the reply to the last if that was an error.
	failures  int
	rejection *rejection
}

// relay is a [model.Model] that ignores the executor's request and sends the client's
// own JSON, so that fields which Belay does not know reach the provider.
type relay struct {
	*turnRequest
	upstream *endpoint.Endpoint
	items    []wire.Item
	edited   bool
	last     *relayed
	// hostedTools is worked out once, because the executor calls Info often.
	hostedTools []string
}

func (t *turnRequest) models(items []wire.Item, edited bool, last *relayed) []model.Model {
	var models []model.Model
	for _, upstream := range t.to.endpoints {
		m := &relay{turnRequest: t, upstream: upstream, items: items, edited: edited, last: last}
		m.hostedTools = wire.HostedTools(t.to.configured(upstream, t.dialect, t.req.Body), upstream.Target.Host)
		models = append(models, m)
	}
	return models
}

func (m *relay) Info() model.Info {
	info := m.upstream.Info()
	info.HostedTools = m.hostedTools
	if m.to.clients {
		info.Model = m.req.Model[:min(len(m.req.Model), 200)]
		info.ID = strings.Replace(info.ID, anyModel, info.Model, 1)
		info.Secrets = slices.Concat(info.Secrets, m.credentials)
	}
	if !m.req.Stream { // The provider sends nothing until the answer is whole.
		info.Limits.IdleTimeout = cmp.Or(info.Limits.Timeout, maxSilence)
	}
	return info
}

// body returns the request as this model is to get it.
func (m *relay) body() string {
	masker := m.Masker()
	items, edited, body := m.items, m.edited, m.req.Body
	if !m.to.clients {
		var foreign bool
		items, foreign = m.forTarget(items, masker.Known(m.Info().ID))
		edited = edited || foreign
	}
	if edited {
		body = m.dialect.WithItems(m.req, items)
	}
	return masker.Known(m.to.configured(m.upstream, m.dialect, body))
}

func (m *relay) Stream(ctx context.Context, _ *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		// Text streams live only on a first attempt. After a failure or a skipped turn, the
		// answer is more likely to fail or be withheld, and shown text can't be taken back.
		mayShow := m.req.Stream && m.last.failures == 0 && m.MayStream()
		m.last.failures, m.last.rejection = m.last.failures+1, nil
		spans.From(ctx).Sending(m.req.Stream, m.outline)
		header := m.to.header(m.upstream, m.header)
		resp, errorBody, failed := m.upstream.Send(ctx, http.MethodPost, m.to.path(m.upstream, m.dialect)+"?"+m.query, header, strings.NewReader(m.body()))
		if resp != nil {
			m.out.setHeader(m.replyHeader(resp.Header))
		}
		if failed != nil {
			if resp != nil && resp.StatusCode >= http.StatusBadRequest {
				m.last.rejection = m.rejection(resp, string(errorBody))
			}
			yield(model.Chunk{Usage: m.dialect.Format().Usage(errorBody)}, m.withoutKeys(failed))
			return
		}
		defer resp.Body.Close()

		stream, whole := m.dialect.NewStream(), ""
		live := m.out.follow(stream, mayShow)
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
				err = m.withoutKeys(err)
			case chunk.Answer != nil:
				if whole == "" {
					whole = stream.Body()
				}
				chunk.Answer = m.accept(whole, chunk.Answer)
			case chunk.Text != "":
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

// withoutKeys masks the client's key in an error.
func (m *relay) withoutKeys(err error) error {
	keys := m.keys()
	masked := *failure.FromError(err)
	masked.Message, masked.Code = keys.Known(masked.Error()), keys.Known(masked.Code)
	return &masked
}

// accept gives an answer ids that are unique in the run, and returns what the journal
// needs to know of it.
func (m *relay) accept(whole string, decoded *model.Answer) *model.Answer {
	whole = m.dialect.Rename(whole, m.out.position(), m.uniqueID)
	m.last.answer, m.last.marks = whole, nil
	if m.dialect == responses.Dialect {
		m.last.marks = []string{gjson.Get(whole, "id").Str}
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
