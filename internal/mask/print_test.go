package mask

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"
)

const printed = `key/0123+"é"-456789`

func expecting(secret string) *Masker {
	m := new(Masker)
	m.Expect("salt", PrintsOf(secret, "salt"))
	return m
}

func TestAPrintFindsEveryFormOfItsSecretAnywhereInAText(t *testing.T) {
	t.Parallel()
	for _, form := range formsOf(printed) {
		for _, around := range []string{"_", "_ after", "before _", "é_é", "_ and _", "__"} {
			got, want := expecting(printed).Known(strings.ReplaceAll(around, "_", form)), strings.ReplaceAll(around, "_", Placeholder)
			if got != want {
				t.Errorf("%s in %q became %q", form, around, got)
			}
		}
	}
}

func TestAPrintLeavesOtherTextAlone(t *testing.T) {
	t.Parallel()
	// The last text has the secret's length and the sum of its bytes.
	for _, text := range []string{"", "abc", "abcd-123", "bcd-1234", "abcd-1235", "abcd-4321"} {
		if got := expecting("abcd-1234").Known(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestAPrintHoldsNoPartOfItsSecretAndFitsOnlyItsSalt(t *testing.T) {
	t.Parallel()
	stored, err := json.Marshal(PrintsOf(printed, "salt"))
	if err != nil || strings.Contains(string(stored), "456789") {
		t.Fatalf("the prints are stored as %s, with the error %v", stored, err)
	}
	var prints []Print
	if err := json.Unmarshal(stored, &prints); err != nil {
		t.Fatal(err)
	}
	for salt, want := range map[string]string{"salt": Placeholder, "other": printed} {
		var m Masker
		m.Expect(salt, prints)
		if got := m.Known(printed); got != want {
			t.Errorf("with the salt %q, the secret became %q", salt, got)
		}
	}
}

func TestASecretThatWasRecognisedCanBeRestoredAndStaysOutOfTheParent(t *testing.T) {
	t.Parallel()
	m := expecting(printed)
	m.Parent = new(Masker)
	text := "the key is " + printed
	if got, err := m.Unseal(m.Seal(text, "salt"), "salt"); got != text || err != nil {
		t.Errorf("restored %q, with the error %v", got, err)
	}
	if got := m.Parent.Known(text); got != text {
		t.Errorf("the parent has learnt the secret: %q", got)
	}
}

func TestMaskersCanShareTheirPrints(t *testing.T) {
	t.Parallel()
	prints := append(PrintsOf("first-0123", "salt"), PrintsOf("second-0123", "salt")...)
	var wg sync.WaitGroup
	for range 4 {
		m := new(Masker)
		m.Expect("salt", prints)
		for _, secret := range []string{"first-0123", "second-0123"} {
			wg.Go(func() {
				if got := m.Known(secret); got != Placeholder {
					t.Errorf("%s became %s", secret, got)
				}
			})
		}
	}
	wg.Wait()
}
