// Package mask keeps secrets out of text, and puts them back where a tool must
// be sent exactly what was written.
package mask

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

// Placeholder stands where a secret stood.
const Placeholder = "[masked]"

// minInferred is the length below which a credential is taken for a dummy, such
// as the key "ollama", whose masking would only garble text.
const minInferred = 8

// ErrSecretGone means that sealed text holds a secret that is no longer known.
var ErrSecretGone = errors.New("it holds a secret that is no longer configured")

// Masker knows a growing set of secrets. The zero value knows none. It is safe
// for concurrent use.
type Masker struct {
	// Parent, if set, knows further secrets.
	Parent *Masker

	mu      sync.RWMutex
	secrets map[string]bool
	forms   []string // append-only
	// passing holds the forms of short-lived secrets, the last to be used last.
	passing []passing
	// prints describe secrets that the masker has not seen yet, and salt is that of their hashes.
	prints []Print
	salt   string
	// expecting spares a masker that has no prints the lock.
	expecting atomic.Bool
}

// Add makes secrets known, however short they are.
func (m *Masker) Add(secrets ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, secret := range secrets {
		if secret == "" || m.secrets[secret] {
			continue
		}
		if m.secrets == nil {
			m.secrets = map[string]bool{}
		}
		m.secrets[secret] = true
		forms := formsOf(secret)
		m.forms = append(m.forms, forms...)
		m.prints = slices.DeleteFunc(slices.Clone(m.prints), func(p Print) bool {
			return slices.ContainsFunc(forms, func(form string) bool { return fingerprint(form, m.salt) == p.Hash })
		})
	}
}

// AddInferred is Add for credentials that nobody named as secrets.
func (m *Masker) AddInferred(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) >= minInferred {
			m.Add(secret)
		}
	}
}

// IsDummy reports whether a key that a program happens to send is a word such as
// "not-needed", which also occurs in its prompts.
func IsDummy(key string) bool {
	return len(key) < minInferred || len(key) < 24 && !strings.ContainsAny(key, "0123456789")
}

func (m *Masker) known() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	forms := slices.Clip(m.forms)
	if m.Parent != nil {
		forms = slices.Concat(m.Parent.known(), forms)
	}
	for _, p := range m.passing {
		forms = append(forms, p.forms...)
	}
	return forms
}

// Known masks the known secrets.
func (m *Masker) Known(text string) string { return m.Seal(text, "").Text }

// All masks the known secrets and whatever is shaped like a token.
func (m *Masker) All(text string) string { return m.SealAll(text, "").Text }

// Sealed is masked text with what it takes to restore it. The places are kept
// apart from the text, so a placeholder that a model copies restores nothing.
type Sealed struct {
	Text  string `json:"text,omitempty"`
	Spots []Spot `json:"spots,omitempty"`
	// Literal is set if the text already held the placeholder, and nothing in it was masked.
	Literal bool `json:"literal,omitempty"`
}

// Hides reports whether something in the text was masked.
func (s Sealed) Hides() bool { return !s.Literal && strings.Contains(s.Text, Placeholder) }

// Lossy reports whether something was masked that [Masker.Unseal] cannot put back.
func (s Sealed) Lossy() bool { return !s.Literal && strings.Count(s.Text, Placeholder) > len(s.Spots) }

var placeholderForms = regexp.MustCompile(`(\[|%5[Bb]|\\u005[Bb])masked(\]|%5[Dd]|\\u005[Dd])`)

// HasPlaceholder reports whether text holds the placeholder, as it is or escaped for a URL or JSON.
func HasPlaceholder(text string) bool {
	return strings.Contains(text, "masked") && placeholderForms.MatchString(text)
}

// Spot is the place of one placeholder.
type Spot struct {
	At int `json:"at"`
	// Print identifies the secret to someone who knows it.
	Print string `json:"print"`
	// Skip is how much of the secret's start the previous placeholder covers.
	Skip int `json:"skip,omitempty"`
}

type span struct {
	start, end int
	known      bool
}

// Seal masks the known secrets so that Unseal, given the same salt, can restore
// them.
func (m *Masker) Seal(text, salt string) Sealed {
	text = validUTF8(text)
	return replace(text, salt, m.find(text))
}

// SealAll is Seal that also masks token shapes, which cannot be restored.
func (m *Masker) SealAll(text, salt string) Sealed {
	text = validUTF8(text)
	return replace(text, salt, append(m.find(text), findTokens(text)...))
}

func validUTF8(text string) string {
	if utf8.ValidString(text) { // This is many times quicker than the repair's own check.
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Unseal restores sealed text.
func (m *Masker) Unseal(sealed Sealed, salt string) (string, error) {
	if len(sealed.Spots) == 0 {
		return sealed.Text, nil
	}
	byPrint := map[string]string{}
	for _, form := range m.known() {
		byPrint[fingerprint(form, salt)] = form
	}
	var text strings.Builder
	done := 0
	for _, spot := range sealed.Spots {
		form, ok := byPrint[spot.Print]
		if !ok {
			return "", ErrSecretGone
		}
		text.WriteString(sealed.Text[done:spot.At])
		text.WriteString(form[spot.Skip:])
		done = spot.At + len(Placeholder)
	}
	return text.String() + sealed.Text[done:], nil
}

func (m *Masker) find(text string) []span {
	if m.expecting.Load() {
		m.recognise(text)
	}
	var spans []span
	for _, form := range m.known() {
		for from := 0; ; {
			i := strings.Index(text[from:], form)
			if i < 0 {
				break
			}
			from += i + len(form)
			spans = append(spans, span{from - len(form), from, true})
		}
	}
	return spans
}

func replace(text, salt string, spans []span) Sealed {
	if len(spans) == 0 {
		return Sealed{Text: text, Literal: strings.Contains(text, Placeholder)}
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	var out strings.Builder
	var spots []Spot
	done := 0
	for _, s := range spans {
		if s.end <= done {
			continue
		}
		out.WriteString(text[done:max(done, s.start)])
		if s.known && salt != "" {
			spots = append(spots, Spot{At: out.Len(), Print: fingerprint(text[s.start:s.end], salt), Skip: max(0, done-s.start)})
		}
		out.WriteString(Placeholder)
		done = s.end
	}
	return Sealed{Text: out.String() + text[done:], Spots: spots}
}

func fingerprint(form, salt string) string {
	sum := sha256.Sum256([]byte(salt + "\x00" + form))
	return hex.EncodeToString(sum[:6])
}
