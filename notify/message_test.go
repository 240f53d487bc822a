package notify

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/mask"
)

func TestTheVectorOfStandardWebhooks(t *testing.T) {
	key, err := Config{Secret: secret}.key()
	got := sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; err != nil || got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestTheContract(t *testing.T) {
	inBubble(t, func(w *world) {
		w.config.InspectorURL, w.config.CommandFlags = "https://belay.example/", func(string) []string { return []string{"-f", "my agent.yaml"} }
		stuck := charging(belay.Write, errors.New("no answer\n\x1b[2Jfrom "+hookURL))
		w.must(w.start().run(stuck, "a/b c", belay.StatusPaused).fail("-f").close())
		ids := regexp.MustCompile(`[0-9a-f]{32}`)
		for event, want := range map[Event]string{
			RunPaused: `{"type":"run.paused","timestamp":"2000-01-01T00:00:00Z","data":{"count":1,"alerts":[{"id":"ID","at":"2000-01-01T00:00:00Z",` +
				`"run_id":"a/b c","agent":"billing","step":"1.0","tool":"charge","kind":"unknown","reason":"no answer [2Jfrom [masked]","attempts":1,"commands":[` +
				`"belay resolve 'a/b c' 1.0 --done RESULT -f 'my agent.yaml'","belay resolve 'a/b c' 1.0 --not-run --attempts 1 -f 'my agent.yaml'"],` +
				`"url":"https://belay.example/#/runs/a%2Fb%20c"}]}}`,
			RunFailed: `"commands":["belay show -f 'my agent.yaml' -- -f","belay resume -f 'my agent.yaml' -- -f"]`,
		} {
			d := w.want(event, 1, 1)[0]
			if got := ids.ReplaceAllString(string(d.body), "ID"); !strings.Contains(got, want) {
				w.Errorf("got\n%s\nwant\n%s", got, want)
			}
			key, _ := w.config.key()
			if d.header.Get("Webhook-Signature") != sign(key, d.id(), fmt.Sprint(d.at.Unix()), d.body) {
				w.Errorf("the signature does not verify: %v", d.header)
			}
		}
	})
}

func TestAShellReadsACommandsRunIDAsOneWord(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("there is no bash")
	}
	for _, id := range []string{"it's $(echo no) `echo no`; echo no", "a\u202eb 'c'", "~ * #"} {
		command := writer{masker: new(mask.Masker)}.advise(t.Context(), alert{RunID: id, Step: "1.0", Kind: "approval"}).Commands[0]
		out, err := exec.CommandContext(t.Context(), "bash", "-c", `belay() { printf %s "$2"; }; `+command).Output()
		if err != nil || string(out) != id {
			t.Errorf("%s gave %q and %v", command, out, err)
		}
	}
}

func TestTextStaysTextInSlack(t *testing.T) {
	inBubble(t, func(w *world) {
		const markup = "<!channel> <https://evil.example|click> *bold* @here &"
		agent := charging(belay.Write, errors.New(markup+strings.Repeat("&", 1<<20)))
		agent.Tools[0].OnExhausted = belay.ExhaustedEscalate
		for i := range 12 {
			w.silent().run(agent, fmt.Sprint(i, markup, strings.Repeat("&", 140)), belay.StatusPaused)
		}
		w.config.Format, w.config.Secret, w.config.InspectorURL = Slack, "", "https://belay.example"
		w.must(w.start().close())

		var message struct {
			Text   string
			Blocks []struct{ Text struct{ Type, Text string } }
		}
		body := w.attempts()[0].body
		w.must(json.Unmarshal(body, &message))
		ours := regexp.MustCompile(`^(\*Belay: paused runs need 12 decisions\*|_and 7 more_|<https://belay\.example/#/runs/[\w%.]+\|Open the run>|)$`)
		plain := 0
		for _, block := range message.Blocks {
			text := block.Text.Text
			if block.Text.Type == "plain_text" && strings.Contains(text, "&lt;!channel&gt;") && !strings.ContainsAny(text, "<>") {
				plain++
			} else if !ours.MatchString(text) {
				w.Errorf("Slack would read markup in %q", text)
			}
			if utf8.RuneCountInString(text) > slackText {
				w.Errorf("a block has %d characters", len(text))
			}
		}
		if plain != 4*slackSample || len(message.Blocks) > 50 || strings.Contains(message.Text, "channel") || strings.Contains(string(body), "4242") {
			w.Errorf("got %s", body)
		}
	})
}

func TestARedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusSeeOther, http.StatusTemporaryRedirect} {
		var followed atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			followed.Store(followed.Load() || r.URL.Path == "/elsewhere")
			http.Redirect(w, r, "/elsewhere", code)
		}))
		defer server.Close()
		refusal := newWebhook(Config{URL: server.URL, Secret: secret}).post(t.Context(), "msg_1", []byte("{}"))
		if refusal == nil || !strings.Contains(refusal.Message, "redirects are not followed") || followed.Load() {
			t.Errorf("HTTP %d gave %v; followed: %v", code, refusal, followed.Load())
		}
	}
}

func TestMistakesAreRefusedWithoutQuotingSecrets(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"webhook's URL":   func(c *Config) { c.URL = "hooks.example/sesame" },
		"2 KiB":           func(c *Config) { c.URL += strings.Repeat("x", maxURL) },
		"no secret":       func(c *Config) { c.Secret = " " },
		"not base64":      func(c *Config) { c.Secret = "whsec_sesame!" },
		"8 to 1024 bytes": func(c *Config) { c.Secret = "sesame" },
		"no format":       func(c *Config) { c.Format = "xml" },
		"no event":        func(c *Config) { c.Events = []Event{"paused"} },
		"interval":        func(c *Config) { c.Interval = -1 },
		"threshold":       func(c *Config) { c.FailureRate.Threshold = math.NaN() },
		"window":          func(c *Config) { c.FailureRate.Window = time.Millisecond },
		"minimum":         func(c *Config) { c.FailureRate.MinAttempts = -1 },
		"inspector's URL": func(c *Config) { c.InspectorURL = "https://belay.example/?token=sesame" },
	} {
		config := Config{URL: hookURL, Secret: secret}
		change(&config)
		_, err := Start(newWorld(t).silent().Runtime, config)
		if text := fmt.Sprint(err, config); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(text, "sesame") || strings.Contains(text, secret) {
			t.Errorf("got %s, want %q", text, want)
		}
	}
}
