package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/temporal"
)

// cluster says which Temporal to use, if any.
type cluster struct {
	cmd                           *cobra.Command
	address, namespace, taskQueue string
}

func (c *cluster) register(cmd *cobra.Command, purpose string) {
	c.cmd = cmd
	cmd.Flags().StringVar(&c.address, "temporal", "", purpose+" through the Temporal at `ADDRESS` (default $BELAY_TEMPORAL)")
	cmd.Flags().StringVar(&c.namespace, "namespace", "", "use Temporal's namespace `NAME` (default $BELAY_TEMPORAL_NAMESPACE, or \"default\")")
	cmd.Flags().StringVar(&c.taskQueue, "task-queue", "", "use Temporal's task queue `NAME` (default $BELAY_TEMPORAL_TASK_QUEUE, or belay-AGENT)")
}

// given returns the flags as they were given, for a command that is suggested.
func (c *cluster) given() (words []string) {
	for _, name := range []string{"temporal", "namespace", "task-queue"} {
		if flag := c.cmd.Flags().Lookup(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	return words
}

// complete fills in from the environment what the flags leave out, and checks it.
func (c *cluster) complete(a *app) error {
	given := c.given()
	for i := 0; i < len(given); i += 2 {
		if given[i+1] == "" {
			return usagef("%s is empty; give it a value, or leave it out", given[i])
		}
	}
	c.address = cmp.Or(c.address, a.getenv("BELAY_TEMPORAL"))
	c.namespace = cmp.Or(c.namespace, a.getenv("BELAY_TEMPORAL_NAMESPACE"))
	c.taskQueue = cmp.Or(c.taskQueue, a.getenv("BELAY_TEMPORAL_TASK_QUEUE"))
	if c.address == "" {
		if len(given) > 0 {
			return usagef("%s needs --temporal ADDRESS", given[0])
		}
		return nil
	}
	hostPort, secure := strings.CutPrefix(c.address, "tls://")
	if !httpx.IsHostPort(hostPort) {
		return usagef("Temporal's address must be HOST:PORT or tls://HOST:PORT, such as 127.0.0.1:7233")
	}
	if !secure && a.getenv(apiKeyVariable) != "" {
		return usagef("%s is sent only over TLS; write the address as tls://%s", apiKeyVariable, hostPort)
	}
	for _, flag := range [][2]string{{"--temporal", c.address}, {"--namespace", c.namespace}, {"--task-queue", c.taskQueue}} {
		if flag[1] != "" {
			a.fleetFlags = append(a.fleetFlags, flag[:]...)
		}
	}
	return nil
}

const apiKeyVariable = "BELAY_TEMPORAL_API_KEY"

// join connects to Temporal. Close the fleet's client. The log is nil for a
// command that reports its errors itself.
func (c *cluster) join(ctx context.Context, a *app, e *engine, log *screen) (*temporal.Fleet, error) {
	if e.where.Volatile {
		return nil, usagef("the store is in memory, where no other process can reach it; name a shared one with --store")
	}
	options := client.Options{Namespace: c.namespace, Logger: temporalLog{a, log}}
	var secure bool
	if options.HostPort, secure = strings.CutPrefix(c.address, "tls://"); secure {
		options.ConnectionOptions.TLS = new(tls.Config)
	}
	if key := a.getenv(apiKeyVariable); key != "" {
		a.secrets.Add(key)
		options.Credentials = client.NewAPIKeyStaticCredentials(key)
	}
	connection, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s: %w; check the address, and that the server has started", c.address, err)
	}
	return &temporal.Fleet{Runtime: e.Runtime, Client: connection, TaskQueue: c.taskQueue}, nil
}

// temporalLog prints the warnings and errors of Temporal's SDK, if it has a screen.
type temporalLog struct {
	app    *app
	screen *screen
}

func (temporalLog) Debug(string, ...any) {}
func (temporalLog) Info(string, ...any)  {}

func (l temporalLog) Error(message string, pairs ...any) { l.Warn(message, pairs...) }

func (l temporalLog) Warn(message string, pairs ...any) {
	if l.screen == nil {
		return
	}
	for i := 1; i < len(pairs); i += 2 {
		if name := pairs[i-1]; name == "WorkflowID" || name == "Error" {
			message += fmt.Sprintf(" %s=%q", name, l.app.secrets.Known(fmt.Sprint(pairs[i])))
		}
	}
	l.screen.printf("%s %s\n", l.screen.paint(dim, time.Now().Format(time.RFC3339)), oneLine(message))
}
