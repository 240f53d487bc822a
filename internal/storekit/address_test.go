package storekit

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
)

func TestAddressSetsThePasswordApart(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][2]string{
		"postgres://u:p%40ss@h:1,i:2/db?sslmode=require":    {"postgres://u@h:1,i:2/db?sslmode=require", "p@ss"},
		"postgres://u:p@ss@[::1]/db":                        {"postgres://u@[::1]/db", "p@ss"},
		"postgres:///db?host=/run&password=p&sslpassword=q": {"postgres:///db?host=%2Frun", "p"},
		"postgres://u@h?options=-c%20a%3Db":                 {"postgres://u@h?options=-c%20a%3Db", ""},
		"postgres://":                                       {"postgres://", ""},
		"redis://alone@h":                                   {"redis://h", "alone"},
		"redis://u:@h":                                      {"redis://u:@h", ""},
	} {
		address, err := ParseAddress(text, "postgres", "redis")
		if got := [2]string{address.String(), address.Password}; err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestBlameHidesThePasswordAndKeepsTheCause(t *testing.T) {
	t.Parallel()
	address, _ := ParseAddress("redis://:open-sesame@h", "redis")
	err := address.Blame(fmt.Errorf("open-sesame\n\tis wrong: %w", io.EOF))
	if err.Error() != "store redis://h: [password] is wrong: EOF" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q", err)
	}
}

// Whatever a password holds, escaped or not, no part of it is shown.
func FuzzAddress(f *testing.F) {
	for _, middle := range []string{"", "@", "/", "?", "#", "%", "%zz", ":", " ", "\n", "@h/", "?a=", "]"} {
		f.Add("123", middle)
	}
	f.Fuzz(func(t *testing.T, start, middle string) {
		password := start + middle + "SECRET"
		for _, user := range []string{"u:" + password, url.UserPassword("u", password).String()} {
			address, err := ParseAddress("postgres://"+user+"@host/db", "postgres")
			if shown := fmt.Sprint(address, err); strings.Contains(shown, "SECRET") {
				t.Errorf("%q is shown as %s", user, shown)
			}
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte("\x01a\x00"), 3, 5, 4)
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), 0, 1, 0)
	f.Fuzz(func(t *testing.T, packed []byte, start, stop, index int) {
		if records := (Batch{Start: start, Stop: stop, Packed: packed}).from(index); records != nil && len(records) != stop-index {
			t.Errorf("got %d records for %d to %d", len(records), index, stop)
		}
	})
}
