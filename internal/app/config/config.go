// Package config reads belay.yaml, and builds the agent and the store that it
// describes.
//
// [Load] parses a file and expands its variables. What is wrong with it is
// reported by the method that needs that part: a file whose API keys are not set
// can't [File.Build], yet gives its [File.Store].
package config

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/lists"
)

// DefaultName is the file that is read when none is named.
const DefaultName = "belay.yaml"

// File is a configuration that has been read.
type File struct {
	name, dir string
	getenv    func(string) (string, bool)
	spec      fileSpec
	keys      []entry
	problems  problems
	ignored   problems
	secrets   []string

	tokens        access.Tokens
	tokenProblems problems
}

// Find returns the name of the working directory's configuration, if it has one.
func Find() (string, bool) {
	for _, name := range []string{DefaultName, "belay.yml", "belay.json"} {
		if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			return name, true
		}
	}
	return "", false
}

// Load reads a file, taking variables from getenv. It fails only if the file
// can't be read as YAML or JSON.
func Load(name string, getenv func(string) (string, bool)) (*File, error) {
	data, err := readAtMost(name, maxFileBytes+1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, invalidf("%s does not exist; check the name, or create it with belay init", name)
	} else if err != nil {
		return nil, invalidf("cannot read the configuration: %v", err)
	}
	// Routes are known by their working directory, so it must be spelt the same
	// from wherever a run is continued.
	dir, err := filepath.Abs(filepath.Dir(name))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, invalidf("cannot find the folder of %s: %v", name, err)
	}
	return read(data, name, dir, getenv)
}

func readAtMost(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func read(data []byte, name, dir string, getenv func(string) (string, bool)) (*File, error) {
	root, p := parse(data)
	if p == nil && root.kind != mapping {
		p = place{line: root.line}.errorf("expected keys such as name and models, but the file holds %s; belay init writes a file to start from", root.kind)
	}
	if p != nil {
		return nil, problems{p}.in(name)
	}
	f := &File{name: name, dir: dir, getenv: getenv, keys: root.children}
	d := decoder{getenv: getenv, dir: dir}
	d.decode(root, reflect.ValueOf(&f.spec).Elem(), place{}, "")
	f.problems, f.ignored, f.secrets = d.problems, d.ignored, d.secrets
	f.readTokens()
	models := slices.Concat(slices.Collect(maps.Values(f.spec.Fallbacks))...)
	for _, agent := range f.agents() {
		models = append(models, agent.allModels()...)
	}
	for _, m := range models {
		key, _ := m.usualKey(getenv)
		f.secrets = append(f.secrets, secretsIn(expansion{text: key}, secretValue, dir)...)
	}
	slices.Sort(f.secrets)
	f.secrets = slices.Compact(f.secrets)
	return f, nil
}

// agents returns the outermost agent, then the others.
func (f *File) agents() []*agentSpec {
	inner := lists.Map(sortedKeys(f.spec.Agents), func(name string) *agentSpec { return f.spec.Agents[name] })
	return append([]*agentSpec{&f.spec.agentSpec}, inner...)
}

// beside resolves a path that is written in the file.
func (f *File) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.dir, path)
}

// Runtime returns the runtime's settings, less the store. Its secrets are those
// whose variables are set.
func (f *File) Runtime() belay.Config {
	breaker := belay.Breaker{Failures: int(f.spec.Breaker.Failures), Cooldown: time.Duration(f.spec.Breaker.Cooldown)}
	return belay.Config{Secrets: slices.Clone(f.secrets), Breaker: breaker}
}

// Store returns the file's store. It fails only for a mistake that leaves in
// doubt which store is meant.
func (f *File) Store() (Store, error) {
	doubts := f.problemsUnder("store")
	for _, e := range f.keys {
		if _, near := nearest(e.key, []string{"store"}); near && e.key != "store" && e.key != "state" {
			doubts.add(place{line: e.line}, `unknown key %q; did you mean "store"?`, e.key)
		}
	}
	if err := doubts.in(f.name); err != nil {
		return Store{}, err
	}
	address := f.spec.Store
	if !f.spec.has("store") {
		address = defaultStore
	}
	store, err := ParseStore(address, f.dir)
	if err != nil {
		return Store{}, problems{f.spec.at("store").errorf("%v", err)}.in(f.name)
	}
	return store, nil
}

// Rules returns the error_when rules of one of the outermost agent's tools.
func (f *File) Rules(tool string) ([]failure.Rule, error) {
	spec, ok := f.spec.Tools[tool]
	if !ok {
		return nil, invalidf("%s has no tool %q; %s", f.name, tool, adviseOnName(tool, sortedKeys(f.spec.Tools), "add it under tools"))
	}
	if err := f.problemsUnder(spec.at("error_when").path).in(f.name); err != nil {
		return nil, err
	}
	return spec.rules(), nil
}

func (f *File) problemsUnder(path string) problems {
	return slices.DeleteFunc(slices.Clone(f.problems), func(p *problem) bool { return !strings.HasPrefix(p.path, path) })
}
