package test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/journal"
)

var oldKey, newKey = strings.Repeat("1a", 32), strings.Repeat("2b", 32)

// withKeys restarts the rig's process with these sealing keys.
func (r *rig) withKeys(keys ...string) *rig {
	r.config.SealKeys = keys
	r.restart()
	return r
}

func errorOf[T any](_ T, err error) error { return err }

func TestAWrongOrMissingKeySaysSoAndWritesNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, ctx := new(service), r.Context()
		agent := agentOf(turns(charge, done), onceByInvoice(pay.tool("charge", belay.Write)))
		r.withKeys(oldKey).named("paid", "chat").run(agent, belay.StatusSucceeded)
		r.named("paused", "").run(agentOf(turns(charge, done), needingApproval(pay.tool("charge", belay.Write))), belay.StatusPaused)
		before, file := r.everything(), r.export()
		r.lacks(before, "invoice", "rcpt-1")

		for want, keys := range map[string][]string{"no key is configured": nil, "not among those configured": {newKey}} {
			r.withKeys(keys...)
			var listed error
			for _, listed = range r.Runs(ctx, belay.RunFilter{Scope: "acme"}) {
				break
			}
			for _, err := range []error{
				errorOf(r.Runtime.Run(ctx, agent, belay.Input{RunID: "new", Prompt: "Charge it again."})),
				errorOf(r.Submit(ctx, agent, belay.Input{RunID: "new", Session: "other", Prompt: "Charge it again."})),
				errorOf(r.Runtime.Run(ctx, agent, belay.Input{RunID: "paid"})),
				errorOf(r.Show(ctx, "paid")), listed, r.Cancel(ctx, "paused"), r.Approve(ctx, "paused", "1.0"), r.Undo(ctx, "paid"),
				r.ReleaseOnce(ctx, "", "charge", []byte(`{"invoice":"17"}`)), errorOf(r.Lessons(ctx, "")),
				errorOf(r.Prune(ctx, belay.PruneOptions{})), errorOf(r.Forget(ctx, belay.ForgetOptions{RunID: "paid"})),
				errorOf(r.Export(ctx, new(bytes.Buffer))), errorOf(r.Import(ctx, bytes.NewReader(file))),
				errorOf(r.elsewhere().withKeys(keys...).Import(ctx, bytes.NewReader(file))),
			} {
				r.refused(err, belay.ErrSealKey, want)
				r.lacks(err.Error(), oldKey, newKey)
				r.equal("taken for damage", errors.Is(err, journal.ErrDamaged), false)
			}
			r.equal("the store", r.everything(), before)
		}
		r.equal("charges", pay.count(), 1)
	})
}

func TestKeysRotateAndOldRecordsStillOpen(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, done), needingApproval(onceByInvoice(pay.tool("charge", belay.Write))))
		r.run(agent, belay.StatusPaused)
		unkeyed := r.Runtime
		r.ok(r.withKeys(oldKey).Approve(r.Context(), "r1", "1.0"))
		r.run(agent, belay.StatusSucceeded)
		r.lacks(r.everything(), "rcpt-1")
		time.Sleep(time.Second)
		r.refused(errorOf(unkeyed.Run(r.Context(), agent, belay.Input{Prompt: "Go on."})), belay.ErrSealKey)

		agent = agentOf(turns(charge, done), onceByInvoice(pay.tool("charge", belay.Write)))
		r.withKeys(newKey, oldKey).named("r2", "").run(agent, belay.StatusSucceeded)
		r.equal("the first run's output", r.named("r1", "").show().Output, "done")
		r.refused(errorOf(r.withKeys(oldKey).Runtime.Run(r.Context(), agent, belay.Input{Prompt: "Go on."})), belay.ErrSealKey)

		// Without the old key, what it has sealed is an error, and never looks free or damaged.
		r.withKeys(newKey).named("r2", "").run(agent, belay.StatusSucceeded)
		r.refused(errorOf(r.Runtime.Run(r.Context(), agent, belay.Input{RunID: "r3", Prompt: "Charge it."})), belay.ErrSealKey)
		r.refused(r.Cancel(r.Context(), "r1"), belay.ErrSealKey)
		r.refused(errorOf(r.Prune(r.Context(), belay.PruneOptions{})), belay.ErrSealKey)
		r.equal("charges", pay.count(), 1)

		// Moving the store seals all of it with the new key.
		there := r.elsewhere().withKeys(newKey)
		r.ok(errorOf(there.Import(r.Context(), bytes.NewReader(r.withKeys(newKey, oldKey).export()))))
		there.named("r3", "").in.Prompt = ""
		there.run(agent, belay.StatusSucceeded)
		r.lacks(there.everything(), "invoice")
		r.equal("charges", pay.count(), 1)
	})
}

func TestAKeyThatAToolComesUponIsMasked(t *testing.T) {
	scenario(t, func(r *rig) {
		m := turns(call("look", args{}), done)
		r.withKeys(oldKey+"\n").run(agentOf(m, replying("KEY="+oldKey).tool("look", belay.Read)), belay.StatusSucceeded)
		r.lacks(lastSeen(m), oldKey)
	})
}
