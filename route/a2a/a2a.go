package a2a

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/google/uuid"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
)

// The wait between two polls doubles from the first to the longest.
const (
	firstWait   = 25 * time.Millisecond
	longestWait = 2 * time.Second
)

// Config describes a remote agent.
type Config struct {
	// URL is the agent's card if it ends in ".json". Otherwise the card is sought
	// at /.well-known/agent-card.json under it, and if there is none, URL is
	// taken for the agent's JSON-RPC endpoint.
	URL string
	// Headers go with every request.
	Headers map[string]string
	// HTTPClient replaces the default client. Its transport must not retry.
	HTTPClient *http.Client
	Limits     route.Limits
}

type agent struct {
	info   route.Info
	url    *url.URL
	header http.Header
	client *http.Client
	// signedIn is set if requests may carry credentials, which tie them to the
	// origin of url.
	signedIn bool

	endpoint atomic.Pointer[endpoint]
}

// New returns a route to an agent, whose card is read on first use. The route
// has a Ping method, which reads the card and asks after a task that does not
// exist.
func New(config Config) (route.Route, error) {
	address, ok := httpx.ParseURL(config.URL)
	if !ok {
		return nil, errors.New("the url of an A2A agent must be like https://host")
	}
	a := &agent{
		url:      address,
		header:   http.Header{},
		client:   httpx.Client(config.HTTPClient),
		signedIn: len(config.Headers) > 0 || config.HTTPClient != nil || address.User != nil || address.RawQuery != "",
	}
	if err := httpx.SetHeaders(a.header, config.Headers); err != nil {
		return nil, err
	}
	a.info = describe(address, a.header)
	a.info.Limits = config.Limits
	return a, nil
}

// describe returns the route's info. The credentials in the query and the headers become
// its secrets, and the other values become a part of its ID.
func describe(address *url.URL, header http.Header) route.Info {
	password, _ := address.User.Password()
	secrets := []string{password}
	var settings []string
	for _, fields := range []map[string][]string{address.Query(), header} {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			values := fields[name]
			if _, token, hasScheme := strings.Cut(values[0], " "); hasScheme && name == "Authorization" {
				values = []string{token}
			}
			if placeholder.IsCredential(name) {
				secrets = append(secrets, values...)
			} else {
				settings = append(append(settings, name), values...)
			}
		}
	}
	id := "a2a:" + address.Scheme + "://" + address.Host + address.EscapedPath()
	if settings != nil {
		id += "@" + placeholder.Digest(settings...)
	}
	return route.Info{ID: id, CarriesKey: true, Secrets: placeholder.Secrets(secrets...)}
}

func (a *agent) Info() route.Info { return a.info }

func (a *agent) Ping(ctx context.Context) error {
	a.endpoint.Store(nil)
	if _, failed := a.getTask(ctx, sdk.NewTaskID(), nil); failed != nil && !errors.Is(failed, sdk.ErrTaskNotFound) {
		return allowFallback(failed)
	}
	return nil
}

func (a *agent) Call(ctx context.Context, call route.Call) (route.Result, error) {
	if call.Handle != "" {
		return a.poll(ctx, sdk.TaskID(call.Handle), 0, call.Rules)
	}
	message, err := newMessage(call)
	if err != nil {
		return route.Result{}, err
	}
	answer, failed := a.sendMessage(ctx, message, call.Rules)
	if failed != nil {
		return route.Result{}, failed
	}
	if answer.task != nil && call.SaveHandle != nil {
		err = call.SaveHandle(string(answer.task.ID))
	}
	switch {
	case answer.final():
		return answer.outcome(call.Rules)
	case err != nil:
		return route.Result{}, unfinished(answer.task.ID, fmt.Errorf("its id could not be saved: %w", err))
	}
	return a.poll(ctx, answer.task.ID, firstWait, call.Rules)
}

func newMessage(call route.Call) (*sdk.Message, error) {
	arguments, err := placeholder.Decode(call.Arguments)
	if err != nil {
		return nil, err
	}
	part := sdk.NewDataPart(arguments.Encode())
	var text *string
	if len(arguments) == 1 && json.Unmarshal(arguments["message"], &text) == nil && text != nil {
		part = sdk.NewTextPart(*text)
	}
	message := sdk.NewMessage(sdk.MessageRoleUser, part)
	if call.Key != "" {
		// Some agents take nothing but a UUID for an id.
		message.ID = uuid.NewSHA1(uuid.NameSpaceURL, []byte("belay:"+call.Key)).String()
	}
	return message, nil
}

// poll gets a task's state again and again, until the task has succeeded or failed.
func (a *agent) poll(ctx context.Context, id sdk.TaskID, wait time.Duration, rules []failure.Rule) (route.Result, error) {
	for ; ; wait = min(max(2*wait, firstWait), longestWait) {
		select {
		case <-ctx.Done():
			return route.Result{}, unfinished(id, ctx.Err())
		case <-time.After(wait):
		}
		answer, failed := a.getTask(ctx, id, rules)
		if failed != nil {
			return route.Result{}, lostTrack(id, failed)
		}
		if answer.final() {
			return answer.outcome(rules)
		}
	}
}
