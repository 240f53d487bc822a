package config

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/belay/belay/journal"
)

// A tool's name is journaled with each call, so it must mean the same tool when
// the run is continued. Whether it needs its server's name as a prefix depends
// on the other servers, which may be down by then. So for each set of servers
// the store keeps the names that were given, and they are never changed.

const namesKind = "tool-names"

type toolRef struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
}

type naming struct {
	toolRef
	Name string `json:"name"`
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

func (r toolRef) prefixed() string {
	return unfitForName.ReplaceAllString(r.Server, "_") + "_" + r.Tool
}

// nameTools returns a name for each of the tools, which are those of the servers
// that answered. The store may be nil.
func nameTools(ctx context.Context, store journal.Store, servers []string, tools []toolRef) (map[toolRef]string, error) {
	if store == nil || len(servers) < 2 {
		names := map[toolRef]string{}
		nameNewTools(names, tools)
		return names, nil
	}
	log := journal.Log{Kind: namesKind, Name: fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", slices.Sorted(slices.Values(servers)))))}
	for {
		names, length, err := readNames(ctx, store, log)
		if err != nil {
			return nil, err
		}
		added := nameNewTools(names, tools)
		if len(added) == 0 {
			return names, nil
		}
		err = store.Append(ctx, journal.Batch{Log: log, ID: rand.Text(), Length: length, Records: [][]byte{[]byte(plainJSON(added))}})
		if !errors.Is(err, journal.ErrConflict) {
			return names, err
		}
	}
}

func readNames(ctx context.Context, store journal.Store, log journal.Log) (names map[toolRef]string, length int, err error) {
	names = map[toolRef]string{}
	for record, err := range store.Read(ctx, log, 0) {
		var given []naming
		if err == nil {
			err = json.Unmarshal(record, &given)
		}
		if err != nil {
			return nil, 0, err
		}
		for _, g := range given {
			names[g.toolRef] = g.Name
		}
		length++
	}
	return names, length, nil
}

// nameNewTools adds the tools that names lacks, and returns what it added.
func nameNewTools(names map[toolRef]string, tools []toolRef) []naming {
	fresh := slices.DeleteFunc(slices.Clone(tools), func(tool toolRef) bool { return names[tool] != "" })
	taken, uses := map[string]bool{}, map[string]int{}
	for tool, name := range names {
		taken[name] = true
		uses[tool.Tool]++
	}
	for _, tool := range fresh {
		uses[tool.Tool]++
	}
	var added []naming
	for _, tool := range fresh {
		name := tool.Tool
		if uses[name] > 1 || taken[name] {
			if name = tool.prefixed(); uses[name] > 0 || taken[name] || !validName.MatchString(name) {
				sum := sha256.Sum256([]byte(plainJSON(tool)))
				name = fmt.Sprintf("%.55s_%x", name, sum[:4])
			}
		}
		names[tool], taken[name] = name, true
		added = append(added, naming{tool, name})
	}
	return added
}
