package gateway_test

import (
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// This file is the provider of the property tests. Its model follows the plan in the prompt, and
// makes every call again whose result it is not shown after that prompt. So only Belay stands between
// a failure and a second charge.

// conversationHeader names a history that its client only ever adds to.
const conversationHeader = "X-Conversation"

var (
	taskPattern  = regexp.MustCompile(`Task (\w+): ([a-z+ ]*)\.`)
	rolePattern  = regexp.MustCompile(`You are the (\w+)\.`)
	signature    = regexp.MustCompile(`"sig-\d+"`)
	cacheMarkers = regexp.MustCompile(`,"cache_control":\{[^}]*\}|"cache_control":\{[^}]*\},`)
)

// question is a request, as the model reads it in any format.
type question struct {
	role string
	job  job
	// results holds the results that follow the last prompt, or all of them if the model recalls those.
	results string
	// items holds the history's messages as they were sent, but for cache markers. Each block of a
	// user's message counts as one.
	items []string
	// conversation is the request's [conversationHeader].
	conversation string
}

func readQuestion(body string, recalls bool) (q question) {
	request := gjson.Parse(cacheMarkers.ReplaceAllString(body, ""))
	system, prompt := request.Get("system").Raw+request.Get("instructions").Raw+request.Get("systemInstruction").Raw, ""
	for _, message := range slices.Concat(request.Get("messages").Array(), request.Get("input").Array(), request.Get("contents").Array()) {
		role, items := message.Get("role").Str, []gjson.Result{message}
		if role == "system" || role == "developer" {
			system += message.Raw
			continue
		}
		if content := gjson.Parse(message.Get("content").Raw + message.Get("parts").Raw); role == "user" && content.IsArray() {
			items = content.Array()
		}
		for _, item := range items {
			switch kind := item.Get("type").Str; {
			case role == "tool" || kind == "tool_result" || kind == "function_call_output" || item.Get("functionResponse").Exists():
				q.results += item.Raw
			case role == "user" && taskPattern.MatchString(item.Raw):
				if prompt = item.Raw; !recalls {
					q.results = ""
				}
			}
			q.items = append(q.items, item.Raw)
		}
	}
	task := taskPattern.FindStringSubmatch(system + prompt)
	q.role, q.job = rolePattern.FindStringSubmatch(system)[1], job{task[1], task[2]}
	return q
}

// answer returns the model's next move. Sample tells apart its answers to equal requests.
//
// Limit: an undeclared write is repeated if the model insists. So it accepts an earlier call's result.
func (q question) answer(sample int) reply {
	var results []string
	for _, turn := range q.job.turns() {
		var missing []model.Call
		for _, call := range turn {
			if result := regexp.MustCompile(`\(` + call.key() + ` \w+\)`).FindString(q.results); result != "" {
				results = append(results, result)
			} else {
				missing = append(missing, model.Call{Name: call.tool, Arguments: text(call.toolInput)})
			}
		}
		if missing != nil && q.role == clerk {
			return reply{calls: missing, text: map[bool]string{true: "One moment."}[len(results)%2 == 1]}
		}
	}
	return say(fmt.Sprintf("%s%s, sample %d", signOff(q.role, q.job), strings.Join(results, ""), sample))
}

// signOff is how the final answer for a job begins.
func signOff(role string, j job) string { return fmt.Sprintf("The %s has done %s: ", role, j.Name) }

// provide serves a model request. Ids depend only on the request and on how often it has come, so
// that they are the same with and without a gateway.
func (w *world) provide(out http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body := string(data)
	(&provider{t: w.T}).checkHistory(body)
	q := readQuestion(body, w.program.hidesRetries())
	q.conversation = r.Header.Get(conversationHeader)
	streamed := streams(r, body)

	w.mu.Lock()
	w.checkSignatures(q)
	body = path.Base(r.URL.Path) + " " + body // Gemini's model is in the URL.
	w.requests = append(w.requests, body)
	w.samples[body]++
	sample, hash := w.samples[body], fnv.New32a()
	fmt.Fprint(hash, body, sample)
	id := int(hash.Sum32() >> 1)
	w.signed[fmt.Sprintf(`"sig-%d"`, id)] = q
	w.outage = max(0, w.outage-1)
	down := w.outage > 0
	w.mu.Unlock()

	delay := 20*time.Millisecond + time.Duration(id%1000)*100*time.Microsecond
	if w.strikes("the provider is slow") {
		delay += oneOf(w.rng, patience/2, patience+time.Second)
	}
	select {
	case <-time.After(delay):
	case <-r.Context().Done():
		return
	}
	if w.strikes("an outage begins") {
		w.mu.Lock()
		w.outage, down = oneOf(w.rng, 1, 4, 4, 9), true
		w.mu.Unlock()
	}
	if down {
		http.Error(out, `{"error":{"message":"down"}}`, http.StatusInternalServerError)
		return
	}

	answer := q.answer(sample)
	for i := range answer.calls {
		answer.calls[i].ID = fmt.Sprintf("call_%dn%d", id, i)
		if w.reusesIDs {
			answer.calls[i].ID = fmt.Sprint("call_", i)
		}
	}
	whole, head, tail := w.program.format().write(id, answer)
	if !streamed {
		head, tail = whole[:10], whole[10:]
	}
	if _, _ = io.WriteString(out, head); w.strikes("an answer breaks off") {
		panic(http.ErrAbortHandler)
	}
	_, _ = io.WriteString(out, tail)
}

// checkSignatures wants each answer in a history to follow what it was given for, with all that Belay
// added to that. Prompt caches and signed thinking depend on it. Within a conversation, the bytes must
// be the same. An answer from elsewhere, such as an earlier start, must be as far from the same prompt.
func (w *world) checkSignatures(q question) {
	for i, item := range q.items {
		asked, ok := w.signed[signature.FindString(item)]
		if !ok {
			continue
		}
		was, is := asked.items, q.items[:i]
		same := slices.Equal(was, is)
		if asked.conversation != q.conversation {
			was, is = fromLastPrompt(was), fromLastPrompt(is)
			same = len(was) == len(is) && was[0] == is[0]
		}
		if !same {
			w.Errorf("the answer %s was given to\n%s\nand now follows\n%s", signature.FindString(item), strings.Join(was, "\n"), strings.Join(is, "\n"))
			return
		}
	}
}

func fromLastPrompt(items []string) []string {
	for i, item := range slices.Backward(items) {
		if taskPattern.MatchString(item) {
			return items[i:]
		}
	}
	return items
}
