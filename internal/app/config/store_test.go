package config

import (
	"slices"
	"strings"
	"testing"
)

func TestAServersAddressHoldsNoPassword(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"postgres://u:hunter2hunter2@h/db\n":                    "postgres://u@h/db",
		"PostgreSQL://h/db?password=hunter2hunter2&schema=jobs": "postgresql://h/db?schema=jobs",
		"redis://:hunter2hunter2@h:7000?addr=i:7000":            "redis://h:7000?addr=i%3A7000",
		"rediss://u:hunter2hunter2@h/2":                         "rediss://u:@h/2",
	} {
		store, err := ParseStore(text, "")
		if err != nil || store.Address != want || !slices.Equal(store.Secrets, []string{"hunter2hunter2"}) || store.Missing() {
			t.Errorf("%q: got %+v, %v", text, store, err)
		}
	}
}

func TestAMistakenServerIsNotTakenForAFile(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"postgres":                     "colon",
		"postgres:u:hunter2@h/db":      "must start with postgres://",
		" postgres://u:hunter2@h/db":   "connection string",
		"host=h password=hunter2":      "connection string",
		"redis://:hunter2/and/more@h":  "percent-encode",
		"redis+sentinel://:hunter2@h/": "no redis+sentinel store",
	} {
		_, err := ParseStore(text, "")
		if wantInvalid(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a password is in: %v", err)
		}
	}
}
