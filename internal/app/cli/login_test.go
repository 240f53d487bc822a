package cli

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/belay/belay/internal/testkit/oauthmcp"
)

func TestLoginLetsAServerThatWantsOAuthBeUsed(t *testing.T) {
	t.Parallel()
	for _, pastes := range []bool{false, true} {
		site, f := oauthmcp.Start(t), newFolder(t)
		f.env = []string{"HOME=" + f.dir, "AppData=" + f.dir}
		servers := fmt.Sprintf("mcpServers: {pay: {url: %q, not_run: [502, -32603]}}\n", site.URL)
		working := fmt.Sprintf("models: [{provider: openai, model: scripted, base_url: %q}]\n", newModel(t).url) + servers
		f.write("working.yaml", working)
		f.write("belay.yaml", "models: [{provider: openai, model: m, api_key: '${UNSET_KEY}'}]\n"+servers)
		wantInOrder(t, f.belay(1, "run", "-f", "working.yaml", "Hi.").err, "belay login pay")
		wantInOrder(t, f.belay(2, "login", "pey").err, `did you mean "pay"`)

		login := f.prepare("login", "pay")
		stdin, _ := login.StdinPipe()
		login.start().err.await(t, "paste the address")
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, regexp.MustCompile(`http://\S+`).FindString(login.err.String()), nil)
		browser := &http.Client{}
		if pastes {
			browser.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		}
		page, err := browser.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if page.Body.Close(); pastes {
			_, _ = io.WriteString(stdin, "http://127.0.0.1/callback?code=x&state=another\n"+page.Header.Get("Location")+"\n")
		}
		wantInOrder(t, login.exits(0).out, "You are logged in to pay")

		site.Expire()
		doctor := f.prepare("doctor", "-f", "working.yaml").start()
		_ = doctor.Wait()
		wantInOrder(t, doctor.out, "mcp:pay/charge")
		wantAbsent(t, doctor.out, site.Token())
	}
}
