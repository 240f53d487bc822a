package belay

import (
	"cmp"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
)

// Config configures a [Runtime].
type Config struct {
	// Store keeps the journals. It is required, and the caller closes it.
	Store journal.Store
	// Secrets are values to keep out of the journal and from models, beside the
	// credentials that models and routes declare.
	Secrets []string
	// SealKeys, if there are any, encrypt what is written to the store and to exports. The first
	// seals, and all of them open, so to rotate, put a new key before the old. A key is 32 random
	// bytes in base64 or hex, as from "openssl rand -base64 32". An item may be a whole file, with a
	// key on each line. Once a store is sealed, a runtime without its key gets [ErrSealKey].
	SealKeys []string
	Breaker  Breaker
	// Logger is told what runs do: failures, decisions and pauses from level Info
	// up, and each step at Debug. Nil logs nothing.
	Logger  *slog.Logger
	Tracing Tracing
}

// Breaker says when a route is taken to be down. One that is down is skipped
// while another can take the call.
type Breaker struct {
	// Failures is how many transient ones in a row open the breaker. The default
	// is 3.
	Failures int
	// Cooldown is the time until an open route is probed. The default is 30
	// seconds.
	Cooldown time.Duration
}

// Tracing says where spans go. They follow OpenTelemetry's conventions for
// generative AI.
type Tracing struct {
	// Provider makes the spans. Nil makes none: the global provider is never used.
	Provider trace.TracerProvider
	// Content adds prompts, answers, arguments, results and the text of errors,
	// with secrets masked.
	Content bool
}

// Runtime runs agents on one store. Its runs share what they learn about each
// route's health, so a process should have one. It is safe for concurrent use,
// and does nothing in the background between runs.
type Runtime engine.Engine

func (rt *Runtime) engine() *engine.Engine { return (*engine.Engine)(rt) }

// New returns a runtime.
func New(config Config) (*Runtime, error) {
	switch {
	case config.Store == nil:
		return nil, refuse.Usagef("Config.Store is nil; open one with sqlite.Open, or use journal.NewMemory in a test")
	case config.Breaker.Failures < 0 || config.Breaker.Cooldown < 0:
		return nil, refuse.Usagef("the breaker's failures and cooldown cannot be negative")
	}
	keys, err := seal.ParseKeys(config.SealKeys...)
	if err != nil {
		return nil, refuse.Usagef("Config.SealKeys: %w", err)
	}
	return (*Runtime)(engine.New(engine.Options{
		Store: &seal.Store{Store: config.Store, Keys: keys}, Secrets: append(keys.Secrets(), config.Secrets...),
		Logger: config.Logger, Traces: config.Tracing.Provider, TraceContent: config.Tracing.Content,
		Breaker: breaker.Settings{Failures: cmp.Or(config.Breaker.Failures, 3), Cooldown: cmp.Or(config.Breaker.Cooldown, 30*time.Second)},
	})), nil
}
