package config

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/redis"
	"github.com/belay/belay/store/sqlite"
)

const defaultStore = "sqlite:.belay/belay.db"

// Store is a store that has been named but not opened.
type Store struct {
	// Address names the store from any working directory. It holds no password.
	Address string
	// Secrets are the passwords that Address leaves out.
	Secrets []string
	// SealKeys are set by whoever has read them with [File.SealKeys].
	SealKeys []string
	// Path is the store's file, if it has one.
	Path string
	// Volatile is set if the store ends with the process.
	Volatile bool
	// Open connects to the store, and creates it if need be.
	Open func(context.Context) (journal.Store, error)
}

// Missing reports whether opening the store would create it.
func (s Store) Missing() bool {
	if s.Path == "" {
		return false
	}
	_, err := os.Stat(s.Path)
	return errors.Is(err, fs.ErrNotExist)
}

// A scheme has two letters or more, so that C:\belay.db is a path.
var schemeAndRest = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+]+):(.*)$`)

// ParseStore reads a store's address. A relative path starts at dir. Errors do
// not quote the address, which may hold a password.
func ParseStore(address, dir string) (Store, error) {
	const choices = "write sqlite:PATH, a path alone, postgres://…, redis://… or memory:"
	scheme, rest := "sqlite", address
	if match := schemeAndRest.FindStringSubmatch(address); match != nil {
		scheme, rest = strings.ToLower(match[1]), match[2]
	}
	switch {
	case scheme == "memory" && strings.Trim(rest, "/") == "", scheme == "sqlite" && rest == ":memory:":
		return Store{Address: "memory:", Volatile: true, Open: func(context.Context) (journal.Store, error) { return journal.NewMemory(), nil }}, nil
	case scheme == "postgres" || scheme == "postgresql":
		return serverStore(address, scheme, postgres.Open)
	case scheme == "redis" || scheme == "rediss":
		logging.Disable() // The client would print each failure that the store reports.
		return serverStore(address, scheme, redis.Open)
	case slices.Contains([]string{"memory", "sqlite", "postgres", "postgresql", "redis"}, address):
		return Store{}, invalidf("the store %q lacks its colon; %s", address, choices)
	case scheme == "sqlite" && (strings.Contains(rest, "password=") || strings.Contains(rest, "://")):
		return Store{}, invalidf("the store looks like a database's connection string; %s", choices)
	case scheme == "sqlite" && strings.TrimSpace(rest) == "":
		return Store{}, invalidf("the store has no path; %s", choices)
	case scheme == "sqlite":
		return sqliteStore(strings.TrimPrefix(rest, "//"), dir)
	}
	return Store{}, invalidf("this version of Belay has no %s store; %s", clip(scheme), choices)
}

func serverStore(url, scheme string, open func(context.Context, string) (journal.Store, error)) (Store, error) {
	url = strings.TrimSpace(url) // A variable may hold a line end.
	address, err := storekit.ParseAddress(url, scheme)
	if err != nil {
		return Store{}, invalidf("%v", err)
	}
	return Store{Address: address.String(), Secrets: address.Secrets, Open: func(ctx context.Context) (journal.Store, error) { return open(ctx, url) }}, nil
}

func sqliteStore(path, dir string) (Store, error) {
	if strings.Contains(path, "?") {
		return Store{}, invalidf("a SQLite store takes no options; remove the ? and what follows it")
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return Store{}, invalidf("the store's path starts with ~, but %v", err)
		}
		path = filepath.Join(home, rest)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return Store{Address: "sqlite:" + path, Path: path, Open: func(ctx context.Context) (journal.Store, error) { return sqlite.Open(ctx, path) }}, nil
}
