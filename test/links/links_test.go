// Package links checks that the manual's links, and the pages that the source names, lead somewhere.
package links

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub drops these characters from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	// A path inside a URL has a slash before it, and is somebody else's.
	namedPage = regexp.MustCompile(`(?:^|[^\w/])(docs/[\w/-]+\.md(?:#[\w-]+)?)`)

	sourceTypes = []string{".go", ".py", ".ts", ".js", ".mjs", ".html", ".sh", ".yaml", ".yml", ".toml"}
	// These folders are filled by builds, and by package managers.
	generated = []string{"node_modules", "bin", "build", "dist", "venv"}
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, problem := range brokenLinks(t, os.DirFS("../..")) {
		t.Error(problem)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const page = "docs" + "/a.md" // In two parts, or the test above would look for it.
	tree := fstest.MapFS{
		page: {Data: []byte("# A `b`, c\n## Same\n## Same\n```sh\n# Comment\nf[0](x)\n```\n" +
			"[1](#a-b-c) [2](#same-1) [3](../main.go) [4](https://example.com/x) `g[0](y)` [5](#comment) [6](b.md)")},
		"main.go": {Data: []byte("// See " + page + "#same, " + page + "#gone and https://example.com/" + page + "#theirs.")},
	}
	want := []string{
		page + ": #comment: no such heading",
		page + ": b.md: no such file",
		"main.go: " + page + "#gone: no such heading",
	}
	if got := brokenLinks(t, tree); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func brokenLinks(t *testing.T, tree fs.FS) (problems []string) {
	check := func(file, base, target string) {
		name, anchor, _ := strings.Cut(target, "#")
		if name == "" {
			name = file
		} else {
			name = path.Join(base, name)
		}
		if _, err := fs.Stat(tree, name); err != nil {
			problems = append(problems, fmt.Sprintf("%s: %s: no such file", file, target))
		} else if anchor != "" && !anchors(prose(t, tree, name))[anchor] {
			problems = append(problems, fmt.Sprintf("%s: %s: no such heading", file, target))
		}
	}
	err := fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			hidden := file != "." && strings.HasPrefix(entry.Name(), ".")
			if hidden || slices.Contains(generated, entry.Name()) {
				return fs.SkipDir
			}
		case path.Ext(file) == ".md":
			text := codeSpan.ReplaceAllString(prose(t, tree, file), "")
			for _, match := range link.FindAllStringSubmatch(text, -1) {
				if !strings.Contains(match[1], ":") {
					check(file, path.Dir(file), match[1])
				}
			}
		case slices.Contains(sourceTypes, path.Ext(file)) || file == "Makefile":
			for _, match := range namedPage.FindAllStringSubmatch(read(t, tree, file), -1) {
				check(file, ".", match[1])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return problems
}

// anchors returns the names by which GitHub links to the headings of a page.
func anchors(page string) map[string]bool {
	found := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		unique := name
		for n := 1; found[unique]; n++ {
			unique = fmt.Sprintf("%s-%d", name, n)
		}
		found[unique] = true
	}
	return found
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, tree fs.FS, file string) string {
	return codeBlock.ReplaceAllString(read(t, tree, file), "")
}

func read(t *testing.T, tree fs.FS, file string) string {
	t.Helper()
	data, err := fs.ReadFile(tree, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
