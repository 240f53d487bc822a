package mask

import (
	"fmt"
	"testing"
)

func TestPassingSecretsAreBoundedAndThoseInUseAreKept(t *testing.T) {
	t.Parallel()
	var shared Masker
	run := &Masker{Parent: &shared}
	for i := range maxPassing + 10 {
		run.AddPassing("token/in-use")
		run.AddPassing(fmt.Sprintf("token-%04d", i))
	}
	if got, want := shared.Known("token%2Fin-use token-0000 token-0265"), "[masked] token-0000 [masked]"; got != want {
		t.Errorf("got %q", got)
	}
}
