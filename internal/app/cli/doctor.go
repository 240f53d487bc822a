package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// diagnosis is what doctor prints.
type diagnosis struct {
	OK      bool          `json:"ok"`
	Checks  []*checkup    `json:"checks"`
	Tools   []toolSummary `json:"tools"`
	Remarks []string      `json:"remarks"`
	// Writes are those that can make a run wait for a person.
	Writes []config.Finding `json:"writes"`
	// Notify describes the alerts, if there are any.
	Notify string `json:"notify,omitempty"`
}

type checkup struct {
	// Kind is "store", "model", "server" or "route".
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	OK      bool   `json:"ok"`
	Message string `json:"message"`
}

func (a *app) doctorCommand() *cobra.Command {
	var timeout time.Duration
	var gateway bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration, the store, models and servers",
		Long: `Check the configuration, the store, and the reach of every model and server, and
print what Belay will do for each tool. For each write that can pause a run for a
person, it proposes a key, a check or an undo. It starts MCP servers, but calls no
tool, sends no alert and spends no tokens. It exits 1 if something is out of reach.`,
		Args: operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return usagef("--timeout must be above zero, such as 20s")
			}
			p, err := a.projectBy(func(file *config.File) (*config.Setup, error) {
				if gateway || file.OnlyForGateway() {
					return file.BuildGateway()
				}
				return file.Build()
			})
			if err != nil {
				return err
			}
			defer p.Close()
			// Servers are in process groups of their own, and must be closed.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			d := &doctor{app: a, project: p, timeout: timeout, diagnosis: diagnosis{Tools: []toolSummary{}, Writes: []config.Finding{}, Remarks: append([]string{}, slices.Concat(p.Remarks, p.LeftOut, p.Unenforced)...)}}
			if err := d.examine(ctx); ctx.Err() != nil {
				return exitCode(exitInterrupted)
			} else if err != nil {
				return err
			}
			return d.report()
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 20*time.Second, "wait this `LONG` for each answer")
	cmd.Flags().BoolVar(&gateway, "gateway", false, "read the file as serve and exec do: models are optional, and tools may be the agent's own")
	return cmd
}

type doctor struct {
	*app
	diagnosis
	project *project
	timeout time.Duration
	probes  sync.WaitGroup
	// pings holds the one connection attempt for each origin.
	pings sync.Map
	// invalid is a mistake in the file that the servers' tools revealed.
	invalid error
}

// check runs a probe in the background, unless one of its name has been started.
func (d *doctor) check(ctx context.Context, kind, name string, probe func(context.Context) error) {
	if slices.ContainsFunc(d.Checks, func(c *checkup) bool { return c.Kind == kind && c.Name == name }) {
		return
	}
	c := &checkup{Kind: kind, Name: name}
	d.Checks = append(d.Checks, c)
	d.probes.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, d.timeout)
		defer cancel()
		err := probe(ctx)
		if c.OK = err == nil; !c.OK && ctx.Err() != nil {
			c.Message = "no answer in " + span(d.timeout)
		} else if !c.OK {
			c.Message = mask.Cut(d.secrets.All(err.Error()), 1<<10)
		}
	})
}

func (d *doctor) examine(ctx context.Context) error {
	p := d.project
	d.examineAlerts()
	opening, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	e, err := openEngine(opening, p.where, p.settings, false)
	d.check(ctx, "store", p.where.Address, func(ctx context.Context) error {
		if err != nil {
			return err
		}
		return probeStore(ctx, e)
	})
	// Tools can be listed whether or not the store works.
	runtime, failure := belay.New(belay.Config{Store: journal.NewMemory(), Secrets: p.settings.Secrets})
	if failure != nil {
		return failure
	}
	if err == nil {
		defer e.close()
		p.Names = unrecorded{e.store}
		d.Remarks = append(d.Remarks, journal.Warnings(ctx, e.store)...)
		if keys := seal.Of(e.store).Keys; keys.Seals() {
			d.check(ctx, "seal", keys.String(), func(context.Context) error { return nil }) // Opening the store has checked them.
		}
	}
	defer d.probes.Wait()
	p.OnInvalid = func(err error) { d.invalid = errors.Join(d.invalid, err) }

	var models []model.Model
	for _, agent := range p.Agents {
		models = slices.Concat(models, agent.Models, agent.ReflectModels, []model.Model{agent.Interpreter})
	}
	for _, name := range slices.Sorted(maps.Keys(p.Fallbacks)) {
		models = append(models, p.Fallbacks[name]...)
	}
	for _, m := range models {
		if pinged, ok := m.(route.Pinger); ok {
			d.secrets.AddInferred(m.Info().Secrets...)
			d.check(ctx, "model", m.Info().ID, pinged.Ping)
		}
	}
	for _, server := range p.Servers {
		d.check(ctx, "server", server.Name, server.Ping)
	}
	listing, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	for _, agent := range p.Agents {
		tools, err := runtime.Tools(listing, agent)
		if err != nil && d.invalid == nil {
			d.Remarks = append(d.Remarks, d.secrets.All(fmt.Sprintf("the tools of %s are incomplete: %v", agent.Name, err)))
		}
		for _, tool := range tools {
			d.examineTool(ctx, agent, tool)
		}
		d.audit(agent, tools)
	}
	return nil
}

func (d *doctor) examineTool(ctx context.Context, agent *belay.Agent, tool *belay.Tool) {
	d.Tools = append(d.Tools, summarize(agent, tool, d.project.EffectOrigin(agent.Name, tool.Name)))
	if d.project.Agent().OnFailure == belay.FailureUndo && tool.Effect.Writes() && !tool.ReadOnlyHint && tool.Undo == nil {
		d.Remarks = append(d.Remarks, fmt.Sprintf("%s has no undo, so on_failure: undo pauses at its calls; give it one, or undo: none", tool.Name))
	}
	undo := cmp.Or(tool.Undo, belay.NothingToUndo())
	for _, r := range append(slices.Clone(tool.Routes), tool.Check, undo.Route, undo.Check) {
		// An MCP route is covered by its server's check.
		if pinged, ok := r.(route.Pinger); ok && !strings.HasPrefix(r.Info().ID, "mcp:") {
			d.secrets.AddInferred(r.Info().Secrets...)
			d.check(ctx, "route", r.Info().ID, d.sharedPing(r, pinged.Ping))
		}
	}
}

// unrecorded lets doctor see the names of tools without fixing any.
type unrecorded struct{ journal.Store }

func (unrecorded) Append(context.Context, journal.Batch) error { return nil }

func (d *doctor) report() error {
	if d.invalid != nil {
		return d.invalid
	}
	d.maskNames()
	d.OK = !slices.ContainsFunc(d.Checks, func(c *checkup) bool { return !c.OK })
	if d.json {
		if err := d.out.printJSON(d.diagnosis); err != nil {
			return err
		}
	} else {
		d.print()
	}
	if !d.OK {
		return exitCode(exitFailed)
	}
	return nil
}

// maskNames covers a secret that stands in an address.
func (d *doctor) maskNames() {
	for _, c := range d.Checks {
		c.Name = d.secrets.Known(c.Name)
	}
	for i := range d.Tools {
		tool := &d.Tools[i]
		tool.Check, tool.Undo, tool.UndoCheck = d.secrets.Known(tool.Check), d.secrets.Known(tool.Undo), d.secrets.Known(tool.UndoCheck)
		for j, id := range tool.Routes {
			tool.Routes[j] = d.secrets.Known(id)
		}
	}
}

func (d *doctor) print() {
	out := d.out
	for _, c := range d.Checks {
		if c.OK {
			out.printf("%s      %s %s\n", out.paint(green, "ok"), pad(c.Kind, 7), oneLine(c.Name))
		} else {
			out.printf("%s  %s %s\n                %s\n", out.paint(red, "failed"), pad(c.Kind, 7), oneLine(c.Name), oneLine(c.Message))
		}
	}
	for _, tool := range d.Tools {
		tool.print(out, len(d.project.Agents) > 1)
	}
	d.printWrites()
	if d.Notify != "" {
		out.printf("\n")
		out.paragraph("Alerts go to ", plain, d.Notify, 0)
	}
	if len(d.Remarks) > 0 {
		out.printf("\n")
	}
	for _, remark := range d.Remarks {
		out.printf("%s %s\n", out.paint(yellow, "note:"), oneLine(remark))
	}
}
