package test

import (
	"context"
	"net/url"
	"testing"

	"github.com/belay/belay"
)

const (
	trackingLink = "https://ship.example/track?t=eyJhbGciOiJIUzI1NiJ9.eyJvcmRlciI6IjEwMDEifQ.c2lnbmF0dXJlLW9mLXRoZS1vcmRlcg"
	maskedLink   = "https://ship.example/track?t=[masked]"
	presignedURL = "https://files.example/a.pdf?X-Amz-Credential=AKIAIOSFODNN7EXAMPLE%2F20260101&X-Amz-Signature=abc"
)

func TestACallThatCarriesAMaskedValueIsNotSent(t *testing.T) {
	for name, arguments := range map[string]any{
		"as it is":         args{"link": maskedLink},
		"escaped for URLs": args{"link": "https://short.example/?to=" + url.QueryEscape(maskedLink)},
		"escaped for JSON": `{"link":"https://ship.example/track?t=\u005bmasked\u005d"}`,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				mail, m := new(service), turns(call("ship", args{}), call("mail", arguments), done)
				agent := agentOf(m, replying(trackingLink).tool("ship", belay.Write), mail.tool("mail", belay.Write))
				r.crashAt(5, agent)
				r.contains(r.run(agent, belay.StatusSucceeded).Unrecovered[0].Message, "was not sent", "keep_tokens")
				r.equal("mails", mail.count(), 0)
			})
		})
	}
}

func TestAValueThatWasMaskedInAnEarlierRunOfASessionIsNotSent(t *testing.T) {
	scenario(t, func(r *rig) {
		mail := new(service)
		agent := agentOf(script(call("ship", args{}), done, done, call("mail", args{"link": maskedLink}), done),
			replying(trackingLink).tool("ship", belay.Write), mail.tool("mail", belay.Write))
		for _, id := range []string{"ship", "chat", "mail"} {
			r.in = belay.Input{RunID: id, Prompt: id, Session: "s"}
			r.run(agent, belay.StatusSucceeded)
		}
		r.equal("mails", mail.count(), 0)
	})
}

func TestAToolThatKeepsItsTokensPassesThemOnAfterACrash(t *testing.T) {
	scenario(t, func(r *rig) {
		mail, m := new(service), turns(call("ship", args{}), call("mail", args{"link": trackingLink}), done)
		ship := with(replying(trackingLink).tool("ship", belay.Write), func(t *belay.Tool) { t.KeepTokens = true })
		agent := agentOf(m, ship, mail.tool("mail", belay.Write))
		r.crashAt(6, agent)
		r.run(agent, belay.StatusSucceeded)
		r.lacks(lastSeen(m), "[masked]")
		r.equal("mails", mail.calls, []args{{"link": trackingLink}})
	})
}

func TestTextThatOnlyLooksMaskedIsSent(t *testing.T) {
	scenario(t, func(r *rig) {
		mail := new(service)
		r.in.Prompt = "Forward the letter, and keep each [masked] in it."
		r.run(agentOf(turns(call("read", args{}), call("mail", args{"text": "Dear [masked]"}), done),
			replying("Dear [masked]").tool("read", belay.Read), mail.tool("mail", belay.Write)), belay.StatusSucceeded)

		r.in.RunID = "flow"
		r.flow(careless(replying("Dear [masked]").step(lookTask, nil), mail.step(mailTask, args{"text": "Dear [masked]"})), belay.StatusSucceeded)
		r.equal("mails", mail.count(), 2)
	})
}

func TestAFlowsValuesReachItsNextStepUnchanged(t *testing.T) {
	const secret = "s3cret-0123456789"
	value := presignedURL + "&key=" + secret
	for name, interrupt := range map[string]func(*rig, flowFunc){
		"live":     func(*rig, flowFunc) {},
		"replayed": func(r *rig, fn flowFunc) { r.crashFlowAt(5, fn) },
		"resolved": func(r *rig, fn flowFunc) {
			r.crashFlowAt(4, fn)
			r.ok(r.ResolveDone(r.Context(), "r1", "1", value))
		},
		"from another run": func(r *rig, fn flowFunc) {
			r.crashFlowAt(6, fn)
			r.in.RunID = "r2"
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.config.Secrets = []string{secret}
				r.restart()
				sign, mail := replying(value), new(service)
				fn := func(ctx context.Context, flow *belay.Flow) (string, error) {
					link, err := belay.Do(ctx, flow, belay.Task{Name: "sign", Effect: belay.Write, OnceBy: []string{"file"}}, args{"file": "a.pdf"}, sign.serve)
					if err != nil {
						return "", err
					}
					return belay.Do(ctx, flow, mailTask, args{"link": link}, mail.serve)
				}
				interrupt(r, fn)
				r.flow(fn, belay.StatusSucceeded)
				r.equal("signatures, mails", []any{sign.count(), mail.calls}, []any{1, []args{{"link": value}}})
				r.lacks(r.stored(), secret)
			})
		})
	}
}
