package notify

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/httpx"
)

// Config says which alerts go where. Only URL and Secret are required.
type Config struct {
	// URL is the webhook's, with http or https. It is treated as a secret.
	URL string
	// Secret signs each message. It is "whsec_" and the key in base64, as in
	// Standard Webhooks, or else the key itself, of 8 to 1,024 bytes. [Slack]
	// can do without.
	Secret string
	// Format is [JSON] by default.
	Format Format
	// Events are those to tell of. The default is all.
	Events []Event
	// Interval is how long alerts of one event gather after a message, up to a
	// day. The default is a minute.
	Interval    time.Duration
	FailureRate FailureRate

	// InspectorURL is where people reach belay serve. With it, alerts link to
	// their runs.
	InspectorURL string
	// CommandFlags returns what to add to a belay command that an alert suggests, such
	// as {"--store", "sqlite:/var/lib/belay.db"} for "approve". It may be nil.
	CommandFlags func(command string) []string
	// HTTPClient replaces the default one. It will follow no redirect.
	HTTPClient *http.Client
	// OnError is told when alerts begin to fail, and not again until they have
	// recovered. They are kept, and tried again.
	OnError func(error)
}

// FailureRate says when a tool counts as failing. It counts the attempts of every
// process that sends to the same webhook from the same store.
type FailureRate struct {
	// Threshold is the share of attempts that must have failed, up to 1. The default
	// is 0.5.
	Threshold float64
	// Window is how far back attempts count, from a second to a day. The default is 5
	// minutes.
	Window time.Duration
	// MinAttempts is the fewest attempts to judge by. The default is 10.
	MinAttempts int
}

// Format is the shape of a message.
type Format string

// The formats.
const (
	// JSON is for programs. Its fields are listed in docs/guides/alerts.md.
	JSON Format = "json"
	// Slack is for one of Slack's incoming webhooks.
	Slack Format = "slack"
)

// Event is something to tell of. It is the "type" of a [JSON] message.
type Event string

// The events.
const (
	// RunPaused is a step that waits for a person. A write that may have run is one
	// even if its run has ended, or has been silent for ten minutes with no process
	// known to be at work on it. A step that waits only for time raises no alert.
	RunPaused Event = "run.paused"
	// RunFailed is the failure of a try.
	RunFailed Event = "run.failed"
	// BreakerOpened is a model or a tool's route that is taken to be down.
	BreakerOpened Event = "breaker.opened"
	// ToolFailing is a tool that has reached the [FailureRate].
	ToolFailing Event = "tool.failing"
)

// allEvents has the most urgent first.
var allEvents = []Event{RunPaused, RunFailed, BreakerOpened, ToolFailing}

const (
	maxURL         = 2 << 10
	minKey, maxKey = 8, 1 << 10
	day            = 24 * time.Hour
)

func (c Config) withDefaults() Config {
	c.URL, c.Secret = strings.TrimSpace(c.URL), strings.TrimSpace(c.Secret)
	c.InspectorURL = strings.TrimRight(strings.TrimSpace(c.InspectorURL), "/")
	c.Format = cmp.Or(c.Format, JSON)
	c.Interval = cmp.Or(c.Interval, time.Minute)
	c.FailureRate.Threshold = cmp.Or(c.FailureRate.Threshold, 0.5)
	c.FailureRate.Window = cmp.Or(c.FailureRate.Window, 5*time.Minute)
	c.FailureRate.MinAttempts = cmp.Or(c.FailureRate.MinAttempts, 10)
	if c.Events = slices.Clone(c.Events); len(c.Events) == 0 {
		c.Events = allEvents
	}
	return c
}

// Validate reports the first thing that [Start] would refuse. The error quotes
// neither the URL nor the secret.
func (c Config) Validate() error {
	c = c.withDefaults()
	inspector, rate := webAddress(c.InspectorURL), c.FailureRate
	switch {
	case webAddress(c.URL) == nil:
		return errors.New("the webhook's URL is not valid; write one that starts with https:// or http://, in at most 2 KiB")
	case c.Format != JSON && c.Format != Slack:
		return fmt.Errorf("there is no format %q; choose json or slack", c.Format)
	case c.Interval < 0 || c.Interval > day:
		return errors.New("the interval must be above zero and at most 24h")
	case !(rate.Threshold > 0 && rate.Threshold <= 1):
		return errors.New("the threshold is a share of the attempts, above 0 and at most 1, such as 0.5")
	case rate.Window < time.Second || rate.Window > day:
		return errors.New("the window must be from 1s to 24h")
	case rate.MinAttempts < 0:
		return errors.New("the minimum of attempts cannot be negative")
	case c.InspectorURL != "" && (inspector == nil || inspector.User != nil || strings.ContainsAny(c.InspectorURL, "?#|<> ")):
		return errors.New("the inspector's URL is not valid; write one such as https://belay.example.com, with no password, query or fragment")
	}
	for _, event := range c.Events {
		if !slices.Contains(allEvents, event) {
			return fmt.Errorf("there is no event %q; choose among %q", event, allEvents)
		}
	}
	_, err := c.key()
	return err
}

// String describes the settings, with their defaults. Of the URL it has only the
// host, and it leaves out the secret.
func (c Config) String() string {
	c = c.withDefaults()
	host, signed := "no valid URL", "signed"
	if u := webAddress(c.URL); u != nil {
		host = u.Host
	}
	if c.Secret == "" {
		signed = "unsigned"
	}
	events := make([]string, len(c.Events))
	for i, event := range c.Events {
		if events[i] = string(event); event == ToolFailing {
			rate := c.FailureRate
			events[i] += fmt.Sprintf(" (%.4g%% of %d attempts or more in %v)", 100*rate.Threshold, rate.MinAttempts, rate.Window)
		}
	}
	return fmt.Sprintf("%s as %s, %s, grouped for %v: %s", host, c.Format, signed, c.Interval, strings.Join(events, ", "))
}

// webAddress returns nil unless text is an http or https URL.
func webAddress(text string) *url.URL {
	u, ok := httpx.ParseURL(text)
	if !ok || len(text) > maxURL {
		return nil
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil
	}
	return u
}

// key returns what signs messages, or nil if they go unsigned.
func (c Config) key() ([]byte, error) {
	const fix = `make one with echo "whsec_$(openssl rand -base64 32)"`
	key := []byte(c.Secret)
	if encoded, ok := strings.CutPrefix(c.Secret, "whsec_"); ok {
		var err error
		if key, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); err != nil {
			return nil, errors.New("the secret starts with whsec_, but the rest is not base64; " + fix)
		}
	}
	switch {
	case c.Secret == "" && c.Format == Slack:
		return nil, nil
	case c.Secret == "":
		return nil, errors.New("there is no secret to sign alerts with, which only Slack's format can do without; " + fix)
	case len(key) < minKey || len(key) > maxKey:
		return nil, fmt.Errorf("the secret's key must have %d to %d bytes; %s", minKey, maxKey, fix)
	}
	return key, nil
}
