package upkeep

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// Package notify keeps each webhook's alerts in the newer of two logs, LABEL/a and LABEL/b, and changes them
// under the lease LABEL/write. Their older records still hold the alerts that have been sent. They are
// cleaned here, and as plain JSON, because a program that forgets need not link that package.

const alertsKind = "alerts"

// forgetAlerts takes the runs out of all stored alerts, and returns how many it has changed.
func (k *Keeper) forgetAlerts(ctx context.Context, runs map[string]bool, dryRun bool) (int, error) {
	if len(runs) == 0 {
		return 0, nil
	}
	heads, err := k.store.List(ctx, journal.Query{Kind: alertsKind})
	c, cleaned := &alertCleaner{runs: runs, found: map[string]bool{}}, map[string]bool{}
	for _, head := range heads {
		if err == nil && !cleaned[head.Label] {
			cleaned[head.Label], err = true, k.cleanWebhook(ctx, head.Label, c, dryRun)
		}
	}
	return len(c.found), err
}

func (k *Keeper) cleanWebhook(ctx context.Context, label string, c *alertCleaner, dryRun bool) error {
	part := func(name string) journal.Log { return journal.Log{Kind: alertsKind, Name: label + "/" + name} }
	held, err := lease.Wait(ctx, k.store, part("write"))
	if err != nil {
		return err
	}
	defer held.Release()
	heads, err := k.store.List(ctx, journal.Query{Kind: alertsKind, Label: label, Limit: 1})
	if err != nil || len(heads) == 0 {
		return err
	}
	current, other := heads[0].Log, part("a")
	if current == other {
		other = part("b")
	}
	batch := journal.Batch{Log: other, ID: rand.Text(), Summary: heads[0].Summary}
	c.changed = false
	for record, err := range k.store.Read(ctx, current, 0) {
		if err == nil {
			record, err = c.cleanRecord(record)
		}
		if errors.Is(err, journal.ErrDamaged) {
			c.changed = true // Its senders read no further either.
			break
		} else if err != nil {
			return err
		}
		batch.Records = append(batch.Records, record)
	}
	if dryRun {
		return nil
	}
	if err := lease.Delete(ctx, k.store, other); err != nil || !c.changed {
		return err
	}
	if len(batch.Records) > 0 {
		if err := k.store.Append(ctx, batch); err != nil {
			return err
		}
	}
	return lease.Delete(ctx, k.store, current)
}

type alertCleaner struct {
	runs map[string]bool
	// found holds the ids of the runs' alerts.
	found   map[string]bool
	changed bool
}

func (c *alertCleaner) cleanRecord(record []byte) ([]byte, error) {
	if err := event.Decode(record, new(struct{})); err != nil {
		return nil, err
	}
	value, err := schema.Parse(string(record[1:]))
	if err != nil {
		return nil, event.Damaged(err.Error())
	}
	c.clean(value)
	return event.Encode(value)
}

// clean leaves an alert in its place, with its id and its time, since messages count their alerts.
func (c *alertCleaner) clean(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			c.clean(item)
		}
	case map[string]any:
		id, _ := value["id"].(string)
		run, _ := value["run_id"].(string)
		reason, _ := value["reason"].(string)
		if c.runs[run] {
			maps.DeleteFunc(value, func(key string, _ any) bool { return !slices.Contains([]string{"id", "at", "agent"}, key) })
			value["reason"], c.found[id], c.changed = "the run has since been forgotten", true, true
		} else if counts, _, quotes := strings.Cut(reason, "; the latest: "); quotes && run == "" {
			value["reason"], c.changed = counts, true // A failing tool's alert quotes an error, and does not say whose.
		}
		for _, item := range value {
			c.clean(item)
		}
	}
}
