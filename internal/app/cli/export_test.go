package cli

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestExportAndImport(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	f := configured(t, newModel(t, charge, done), pay.tool("approve: true"))
	wantInOrder(t, f.belay(2, "export").err, "does not exist")
	f.belay(3, "run", "--run-id", "r1", "Charge.")

	redirected, err := os.Create(filepath.Join(f.dir, "all.belay"))
	if err != nil {
		t.Fatal(err)
	}
	defer redirected.Close()
	p := f.prepare("export")
	p.Stdout = redirected
	wantInOrder(t, p.start().exits(0).err, "Exported 1 run")
	f.belay(0, "export", "r1", "-o", "one.belay")
	for _, name := range []string{"all.belay", "one.belay"} {
		if info, err := os.Stat(filepath.Join(f.dir, name)); err != nil || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s: got %v and %v, want mode 0600", name, info, err)
		}
	}
	wantInOrder(t, f.belay(2, "export", "-o", "one.belay").err, "exists")
	wantInOrder(t, f.belay(2, "export", "nothing", "-o", "none.belay").err, `no run "nothing"`)

	const next = "--store=next.db"
	text := f.belay(0, "export").out.String()
	wantInOrder(t, f.belay(2, "import", "none.belay", next).err, "cannot read")
	wantInOrder(t, f.belay(2, "import", ".", next).err, "cannot read")
	wantInOrder(t, f.belay(2, "import", "belay.yaml", next).err, "not an export")
	wantInOrder(t, f.piped("", 2, "import", "-", next).err, "not an export")
	wantInOrder(t, f.piped(text[:len(text)-9], 2, "import", "-", next).err, "nothing was imported", "cut short")
	wantInOrder(t, f.belay(2, "import", "all.belay", "--store=memory:").err, "in memory")
	wantInOrder(t, f.piped(text, 0, "import", "-", next).err, "Imported 1 run")
	f.belay(0, "approve", "r1", "1.0", next)
	wantExactly(t, f.belay(0, "resume", "r1", next).out, "done\n")
	wantInOrder(t, f.belay(0, "import", "all.belay", next, "--json").out, `"runs":0`, `"present":1`)
	pay.wantCharges(t, 1)
}
