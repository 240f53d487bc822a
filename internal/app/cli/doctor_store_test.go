package cli

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

func TestWarnsOnceOfARedisThatCanLoseAnIntent(t *testing.T) {
	t.Parallel()
	const warning = "Redis has appendfsync everysec"
	url := testkit.Redis(t, "appendfsync everysec").URL()
	payments := newService(t)
	f := configured(t, newModel(t, charge, reply{text: "The password is " + testkit.Password}), payments.tool("approve: true"))

	paused := f.belay(3, "run", "--store", url, "--run-id", "r", "Charge.")
	if got := strings.Count(paused.err.String(), "warning: "+warning); got != 1 {
		t.Errorf("got the warning %d times in:\n%s", got, paused.err)
	}
	f.belay(0, "approve", "--store", url, "r", "1.0")
	finished := f.belay(0, "resume", "--store", url, "r")
	payments.wantCharges(t, 1)

	examined := f.belay(0, "doctor", "--store", url)
	wantInOrder(t, examined.out, "ok", "store", "redis://127.0.0.1", warning, "set appendfsync always")
	refused := f.belay(1, "doctor", "--store", strings.Replace(url, "@", "-not@", 1))
	wantInOrder(t, refused.out, "failed", "store", "check the user and the password")
	for _, p := range []*process{paused, finished, examined, refused} {
		wantAbsent(t, p.out.String()+p.err.String(), testkit.Password)
	}
}
