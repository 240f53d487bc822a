package config

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/notify"
)

// share is a part of a whole, written as 0.5 or 50%.
type share float64

func (s *share) parse(text string) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(number, 64)
	if percent {
		value /= 100
	}
	if *s = share(value); err != nil || !(value > 0 && value <= 1) {
		return errors.New("write a share above 0 and at most 1, as 0.5 or 50%")
	}
	return nil
}

// alerts checks the notify block, if there is one, and returns its settings.
func (b *builder) alerts() *notify.Config {
	spec := b.spec.Notify
	if spec == nil {
		return nil
	}
	if !spec.has("url") {
		b.problems.add(spec.place, `"url" is missing; add it, or leave notify out`)
		return nil
	}
	// The settings are added to valid ones in turn, so that a mistake has a line.
	config := notify.Config{URL: "https://example.com", Format: notify.Slack}
	set := func(at place, change func(*notify.Config)) {
		changed := config
		change(&changed)
		if err := changed.Validate(); err != nil {
			b.problems.add(at, "%v", err)
		} else {
			config = changed
		}
	}
	set(spec.at("url"), func(c *notify.Config) { c.URL = strings.TrimSpace(spec.URL) })
	set(spec.at("secret"), func(c *notify.Config) { c.Secret, c.Format = spec.Secret, notify.Format(spec.Format) })
	set(spec.at("interval"), func(c *notify.Config) { c.Interval = time.Duration(spec.Interval) })
	set(spec.at("inspector_url"), func(c *notify.Config) { c.InspectorURL = spec.InspectorURL })
	rate := spec.FailureRate
	set(rate.at("window"), func(c *notify.Config) {
		c.FailureRate = notify.FailureRate{Threshold: float64(rate.Threshold), Window: time.Duration(rate.Window), MinAttempts: int(rate.MinAttempts)}
	})

	for _, event := range spec.Events {
		config.Events = append(config.Events, notify.Event(event))
	}
	counts := !spec.has("events") || slices.Contains(config.Events, notify.ToolFailing)
	switch {
	case spec.has("events") && len(spec.Events) == 0:
		b.problems.add(spec.at("events"), "there is no event; name one, or leave the key out for all")
	case spec.has("failure_rate") && !counts:
		b.remarks.add(spec.at("failure_rate"), "this is used only with %s among the events", notify.ToolFailing)
	}
	return &config
}
