package release_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const pythonNames = `
import belay, inspect
for name in belay.__all__:
    value = getattr(belay, name)
    print(f"{name}: exported")
    if inspect.isclass(value):
        for base in value.__mro__[1:-2]:
            print(f"{name}: extends {base.__name__}")
    elif inspect.isfunction(value):
        for parameter in inspect.signature(value).parameters.values():
            if parameter.kind is not parameter.POSITIONAL_ONLY:
                print(f"{name}: takes {parameter.name}")
`

const javaScriptNames = `
for (const [name, value] of Object.entries(await import("./belay.js"))) {
  console.log(name + ": exported");
  for (let base = value; (base = Object.getPrototypeOf(base))?.name; ) console.log(name + ": extends " + base.name);
}
`

func TestPythonClient(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(root, "clients/python/src")
	readAll(t, filepath.Join(dir, "belay/*.py"))
	keeps(t, "python.txt", interpret(t, dir, "python3", "-B", "-c", pythonNames))
}

func TestTypeScriptClient(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(root, "clients/typescript/dist")
	readAll(t, filepath.Join(dir, "*.js"))
	facts := interpret(t, dir, "node", "--input-type=module", "--eval", javaScriptNames)
	// Types exist only in the declarations.
	exports := read(t, filepath.Join(dir, "belay.d.ts"))
	for _, match := range regexp.MustCompile(`(?m)^export (?:type )?\{ (.+) \}`).FindAllStringSubmatch(exports, -1) {
		for name := range strings.SplitSeq(match[1], ", ") {
			facts = append(facts, name+": declared")
		}
	}
	options := read(t, filepath.Join(dir, "options.d.ts")) + read(t, filepath.Join(dir, "run.d.ts"))
	for _, match := range regexp.MustCompile(`(?m)^ +(\w+)\?:`).FindAllStringSubmatch(options, -1) {
		facts = append(facts, match[1]+": an option")
	}
	keeps(t, "typescript.txt", facts)
}

// readAll reads a client's modules, which makes the go command run the test again when one of them changes.
func readAll(t *testing.T, pattern string) {
	t.Helper()
	modules, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatal(err)
	}
	for _, module := range modules {
		read(t, module)
	}
}

// interpret returns the lines that a script prints. Outside CI, it skips the test if the interpreter is missing.
func interpret(t *testing.T, dir, interpreter string, args ...string) []string {
	t.Helper()
	if _, err := exec.LookPath(interpreter); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("install %s to run this test", interpreter)
	}
	cmd := exec.CommandContext(t.Context(), interpreter, args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return lines(string(out))
}
