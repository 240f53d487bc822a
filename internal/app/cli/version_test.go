package cli

import (
	"runtime"
	"testing"
)

func TestVersionNeedsNoConfiguration(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	wantInOrder(t, f.belay(0, "version").out, "belay ", "format 2", runtime.Version(), runtime.GOOS)
	wantInOrder(t, f.belay(0, "version", "--json").out, `{"version":"`, `"format":2,"go":"`, `"platform":"`+runtime.GOOS)
}
