package cli

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/route"
)

const settleWarning = "a check is only as good as its settle_after. Real services can show a write minutes late, and a check " +
	"that is believed too soon has the write sent twice. Set it above the service's longest delay; by default it is the tool's timeout"

// pauses words each of [config.Finding.PausesIf].
var pauses = map[string]string{
	config.ReplyLost:     "a reply is lost",
	config.AttemptsSpent: "the replies to all its attempts are lost",
	config.Undone:        "the run is undone",
}

// audit notes the writes that can make a run wait for a person. None of them makes doctor fail.
func (d *doctor) audit(agent *belay.Agent, tools []*belay.Tool) {
	checked := slices.ContainsFunc(tools, func(tool *belay.Tool) bool { return tool.Check != nil })
	for _, finding := range d.project.Audit(agent, tools) {
		for i, p := range finding.Proposals {
			finding.Proposals[i].YAML, checked = d.secrets.Known(p.YAML), checked || p.Kind == "check"
		}
		d.Writes = append(d.Writes, finding)
	}
	if checked && !slices.Contains(d.Remarks, settleWarning) {
		d.Remarks = append(d.Remarks, settleWarning)
	}
}

func (d *doctor) printWrites() {
	out := d.out
	if len(d.Writes) > 0 {
		out.printf("\n%s\n", out.paint(bold, "Writes that can pause a run for a person"))
		out.paragraph("", dim, "Each proposal is a guess from names and paths. Confirm its condition, then merge its YAML into the file.", 0)
	}
	for _, f := range d.Writes {
		name := f.Tool
		if len(d.project.Agents) > 1 {
			name = f.Agent + "/" + name
		}
		causes := lists.Map(f.PausesIf, func(cause string) string { return pauses[cause] })
		out.printf("\n%s pauses if %s.\n", out.paint(bold, oneLine(name)), strings.Join(causes, ", or if "))
		for _, p := range f.Proposals {
			out.paragraph("  ", plain, "If "+p.If+":", 0)
			for line := range strings.Lines(p.YAML) {
				out.printf("    %s\n", harmless(strings.TrimSuffix(line, "\n")))
			}
		}
		if f.PausesIf[0] == config.ReplyLost && (len(f.Proposals) == 0 || f.Proposals[0].Kind == "undo") {
			out.paragraph("  ", plain, "No key or check was found. If its service takes a key that it does not list, set key_header or key_arg.", 0)
		}
	}
}

// sharedPing has the HTTP routes to one origin share one connection attempt, since a document can give hundreds.
func (d *doctor) sharedPing(r route.Route, ping func(context.Context) error) func(context.Context) error {
	_, address, _ := strings.Cut(r.Info().ID, " ")
	parts := strings.SplitN(address, "/", 4)
	if len(parts) < 4 || parts[0] != "http:" && parts[0] != "https:" {
		return ping
	}
	return func(ctx context.Context) error {
		once, _ := d.pings.LoadOrStore(parts[0]+parts[2], sync.OnceValue(func() error { return ping(ctx) }))
		return once.(func() error)()
	}
}
