package cli

import (
	"context"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/app/server"
	"github.com/belay/belay/notify"
)

// alertGrace is how long a command that has ended waits for its alerts to leave.
const alertGrace = 2 * time.Second

// alert starts the alerts that the project asks for.
func (a *app) alert(ctx context.Context, p *project, e *engine) (stop func(), err error) {
	if p.Alerts == nil || e.missing {
		return func() {}, nil
	}
	settings := *p.Alerts
	settings.CommandFlags = func(command string) []string {
		if command == "show" {
			return a.placeFlags()
		}
		return append(a.placeFlags(), a.fleetFlags...)
	}
	var reported atomic.Bool
	report := func(err error) {
		reported.Store(true)
		within(alertGrace, func() { a.note(err.Error()) })
	}
	settings.OnError = report
	notifier, err := notify.Start(e.Runtime, settings)
	if err != nil {
		return nil, err
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), alertGrace)
		defer cancel()
		if err := notifier.Close(ctx); err != nil && !reported.Load() {
			report(err)
		}
	}, nil
}

// examineAlerts describes the webhook, and does not connect to it.
func (d *doctor) examineAlerts() {
	settings := d.project.Alerts
	if settings == nil {
		return
	}
	d.Notify = d.secrets.Known(settings.String())
	if u, err := url.Parse(settings.URL); err == nil && u.Scheme == "http" && !server.IsLoopback(u.Hostname()) {
		d.Remarks = append(d.Remarks, "alerts go over plain HTTP; unless the network is trusted, give notify an https URL")
	}
	if n := len(settings.Secret); n > 0 && n < access.MinToken {
		d.Remarks = append(d.Remarks, `the secret of notify is short enough to guess; make one with echo "whsec_$(openssl rand -base64 32)"`)
	}
}
