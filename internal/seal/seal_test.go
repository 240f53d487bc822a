package seal_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/journal/journaltest"
)

var (
	secret = bytes.Repeat([]byte{0xfb, 0xff, 0x01, 0x7e}, 8)
	key    = base64.StdEncoding.EncodeToString(secret)
)

func parse(t *testing.T, texts ...string) seal.Keys {
	t.Helper()
	keys, err := seal.ParseKeys(texts...)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestASealedStoreKeepsTheContract(t *testing.T) {
	journaltest.Run(t, func(t *testing.T) journaltest.Backend {
		store, keys := journal.NewMemory(), parse(t, key)
		return journaltest.Backend{Open: func() (journal.Store, error) { return &seal.Store{Store: store, Keys: keys}, nil }}
	})
}

func TestAKeyIsReadHoweverItWasSaved(t *testing.T) {
	powerShell := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(key + "\r\n")) {
		powerShell = append(powerShell, byte(unit), 0)
	}
	want := parse(t, key).String()
	for _, text := range []string{
		key + "\n", key + "\r\n", "\uFEFF" + key + "\r\n", string(powerShell), `"` + key + `"`, "# since May\n  " + key + " # ours\n\n",
		hex.EncodeToString(secret), strings.ToUpper(hex.EncodeToString(secret)), base64.RawURLEncoding.EncodeToString(secret),
	} {
		if got := parse(t, text).String(); got != want {
			t.Errorf("%q is the key %s, want %s", text, got, want)
		}
	}
	other := strings.Repeat("ab", 32)
	if got, want := parse(t, key+","+other).String(), parse(t, key, other).String(); got != want || len(got) < 32 {
		t.Errorf("got the keys %s, want %s", got, want)
	}
}

func TestABadKeyGivesItsCauseAndIsNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "is empty",
		"\t\r\n":                   "is empty",
		"hunter2!hunter2":          "neither base64 nor hex",
		strings.Repeat("ab", 16):   "has 16 bytes, not 32",
		key[:40]:                   "has 30 bytes, not 32",
		string(secret):             "raw bytes",
		key + "\nhunter2!":         "key 2 is neither",
		strings.Repeat("a", 1<<17): "limit of 64 KiB",
	} {
		_, err := seal.ParseKeys(text)
		if said := fmt.Sprint(err); !strings.Contains(said, want) || !strings.Contains(said, "openssl rand") || len(text) > 8 && strings.Contains(said, text[:8]) {
			t.Errorf("%.50q gave %q, want %q", text, said, want)
		}
	}
}

func TestARecordOpensOnlyInItsPlace(t *testing.T) {
	keys, log := parse(t, key), journal.Log{Kind: "run", Name: "a"}
	sealed := keys.For(log).Seal(3, []byte("text"))
	if plain, err := keys.For(log).Open(3, sealed); err != nil || string(plain) != "text" {
		t.Fatalf("got %q and %v", plain, err)
	}
	if bytes.Equal(sealed, keys.For(log).Seal(3, []byte("text"))) {
		t.Error("a nonce was used twice")
	}
	changed := bytes.Clone(sealed)
	changed[len(changed)-1]++
	for what, open := range map[string]func() ([]byte, error){
		"at another index": func() ([]byte, error) { return keys.For(log).Open(4, sealed) },
		"in another log":   func() ([]byte, error) { return keys.For(journal.Log{Kind: "run", Name: "b"}).Open(3, sealed) },
		"changed":          func() ([]byte, error) { return keys.For(log).Open(3, changed) },
		"cut":              func() ([]byte, error) { return keys.For(log).Open(3, sealed[:5]) },
	} {
		if _, err := open(); !errors.Is(err, journal.ErrDamaged) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}
