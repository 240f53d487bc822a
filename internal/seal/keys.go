package seal

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/lists"
)

const (
	keySize = 32
	idSize  = 8
	// MaxKeyText is the most bytes of one text that holds keys. That is room for a thousand.
	MaxKeyText = 64 << 10

	howToMake = "a key is 32 random bytes in base64 or hex, and this makes one: openssl rand -base64 32"
)

// Keys are the keys of a store. The first seals, and all of them open. The zero value has none.
type Keys struct {
	list []key
}

type key struct {
	// id is derived from the secret, and tells nothing about it.
	id     string
	secret []byte
	// text is how the key was written.
	text string
}

// ParseKeys reads keys from texts, each of which holds one or more, on lines of their own or with
// commas between them. It accepts a text as editors and shells save it. Its errors quote nothing.
func ParseKeys(texts ...string) (Keys, error) {
	var keys Keys
	for _, text := range texts {
		words, err := wordsOf(text)
		if err != nil {
			return Keys{}, fmt.Errorf("%w; %s", err, howToMake)
		}
		for _, word := range words {
			secret, err := decodeKey(word)
			if err != nil && len(texts)+len(words) > 2 {
				return Keys{}, fmt.Errorf("key %d %w; %s", len(keys.list)+1, err, howToMake)
			} else if err != nil {
				return Keys{}, fmt.Errorf("the key %w; %s", err, howToMake)
			}
			keys.list = append(keys.list, key{string(derive(secret, "id", idSize)), secret, word})
		}
	}
	return keys, nil
}

func wordsOf(text string) (words []string, err error) {
	if len(text) > MaxKeyText {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", MaxKeyText>>10)
	}
	// Windows PowerShell writes UTF-16, in which each character of a key has a zero byte beside it.
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		text = strings.ReplaceAll(text[2:], "\x00", "")
	}
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		words = append(words, strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",\"'\uFEFF", r) })...)
	}
	switch {
	case strings.ContainsFunc(strings.Join(words, ""), func(r rune) bool { return r < ' ' || r == unicode.ReplacementChar }):
		return nil, errors.New("it holds raw bytes, not text")
	case len(words) == 0:
		return nil, errors.New("it is empty")
	}
	return words, nil
}

func decodeKey(word string) ([]byte, error) {
	secret, err := hex.DecodeString(word)
	if err != nil {
		secret, err = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(word, "=")))
	}
	switch {
	case err != nil:
		return nil, errors.New("is neither base64 nor hex")
	case len(secret) != keySize:
		return nil, fmt.Errorf("has %d bytes, not %d", len(secret), keySize)
	}
	return secret, nil
}

// derive makes a value from a secret that is unrelated to that for any other purpose.
func derive(secret []byte, purpose string, size int) []byte {
	value, err := hkdf.Expand(sha256.New, secret, "belay seal\x00"+purpose, size)
	if err != nil {
		panic(err) // It fails only for a size that is thousands of bytes.
	}
	return value
}

// Seals reports whether there is a key.
func (k Keys) Seals() bool { return len(k.list) > 0 }

// Secrets returns the keys as they were written, to be masked.
func (k Keys) Secrets() []string {
	return lists.Map(k.list, func(key key) string { return key.text })
}

// String names the keys by their ids, the one that seals first.
func (k Keys) String() string {
	ids := lists.Map(k.list, func(key key) string { return hex.EncodeToString([]byte(key.id)) })
	return strings.Join(ids, ", ")
}

// find returns the key with an id. Its error begins with what, which names the thing that needs the key.
func (k Keys) find(id, what string) (key, error) {
	if i := slices.IndexFunc(k.list, func(key key) bool { return key.id == id }); i >= 0 {
		return k.list[i], nil
	}
	if !k.Seals() {
		return key{}, keyError(fmt.Sprintf("%s is sealed with the key %x, and no key is configured; %s", what, id, howToGive))
	}
	return key{}, keyError(fmt.Sprintf("%s is sealed with the key %x, which is not among those configured (%s); %s", what, id, k, howToGive))
}

const howToGive = "add it to BELAY_SEAL_KEY, to seal in belay.yaml, or in Go to Config.SealKeys"

// ErrKey is in the chain of an error that only the right key can mend.
var ErrKey = errors.New("the sealing key is wrong or missing")

type keyError string

func (e keyError) Error() string      { return string(e) }
func (keyError) Is(target error) bool { return target == ErrKey }
