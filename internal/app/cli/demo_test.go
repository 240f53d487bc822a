package cli

import (
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/belay/belay/internal/app/demo"
)

// demoFolder returns a folder that is also the temporary one, and that must be
// empty when the test ends.
func demoFolder(t *testing.T) *folder {
	f := newFolder(t)
	f.env = []string{"TMPDIR=" + f.dir, "TMP=" + f.dir}
	t.Cleanup(func() {
		if left, err := os.ReadDir(f.dir); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v, %v", left, err)
		}
	})
	return f
}

func TestDemoPrintsBothLedgers(t *testing.T) {
	t.Parallel()
	p := demoFolder(t).belay(0, "demo")
	wantInOrder(t, p.out, "scripted", "503", "continues at the failed step", "corrects the model", "kill -9", "lookup of 19 finds", "refunds $75.00",
		"invoice 17  duplicate", "invoice 19  duplicate", "invoice 22  refunded", "invoice 22  unshipped", "$361.50  what was owed", "$785.50  $424.00 too much")
	wantAbsent(t, p.out, "\x1b")
	wantExactly(t, p.err, "")
	for line := range strings.SplitSeq(p.out.String(), "\n") {
		if widthOf(line) >= 80 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestDemoPrintsJSON(t *testing.T) {
	t.Parallel()
	var report demo.Report
	out := demoFolder(t).belay(0, "demo", "--json").out.String()
	if err := json.Unmarshal([]byte(out), &report); err != nil || !report.Correct || report.Model != "scripted" || len(report.Scenes) != 4 {
		t.Errorf("got %v from %s", err, out)
	}
}

func TestDemoCleansUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to one process")
	}
	p := demoFolder(t).prepare("demo").start()
	p.out.await(t, "scripted")
	if err := p.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	p.exits(exitInterrupted)
}

func TestDemoCleansUpWhenItsReaderHasGone(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	p := demoFolder(t).prepare("demo")
	p.Stdout = writer
	p.start().exits(0)
}

func TestDemoRefusesAStore(t *testing.T) {
	t.Parallel()
	wantInOrder(t, demoFolder(t).belay(exitUsage, "demo", "--store", "mine.db").err, "leave out")
}

func TestDemoRefusesABadAddressBeforeItPlays(t *testing.T) {
	t.Parallel()
	f := demoFolder(t)
	wantInOrder(t, f.belay(exitUsage, "demo", "--listen", "127.0.0.1:0").err, "add --serve")
	p := f.belay(exitUsage, "demo", "--serve", "--listen", "8080")
	wantInOrder(t, p.err, "HOST:PORT")
	wantExactly(t, p.out, "")
}
