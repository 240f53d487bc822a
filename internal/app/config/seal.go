package config

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/belay/belay/internal/seal"
)

// The variables that give sealing keys with or without a file.
const (
	sealKeyVariable     = "BELAY_SEAL_KEY"
	sealKeyFileVariable = "BELAY_SEAL_KEY_FILE"
)

type sealSpec struct {
	written
	Keys    []keyText `key:"keys"`
	KeyFile string    `key:"key_file"`
}

// keyText holds sealing keys. It is checked only by [File.SealKeys], whose errors do not quote it.
type keyText string

func (k *keyText) parse(text string) error {
	*k = keyText(text)
	return nil
}

// SealKeys returns the keys of the file, if f is not nil, and then those of the environment. A key
// that is named and cannot be had is an error, since the journal would otherwise be written in the clear.
func (f *File) SealKeys(getenv func(string) (string, bool)) (keys []string, err error) {
	add := func(text string) error {
		parsed, err := seal.ParseKeys(text)
		keys = append(keys, parsed.Secrets()...)
		return err
	}
	if f != nil {
		if err := f.addSealKeys(add).in(f.name); err != nil {
			return nil, err
		}
	}
	if text, set := getenv(sealKeyVariable); set {
		if err := add(text); err != nil {
			return nil, invalidf("%s: %v", sealKeyVariable, err)
		}
	}
	if path, set := getenv(sealKeyFileVariable); set {
		if err := addKeyFile(strings.TrimSpace(path), add); err != nil {
			return nil, invalidf("%s: %v", sealKeyFileVariable, err)
		}
	}
	return keys, nil
}

func (f *File) addSealKeys(add func(string) error) problems {
	found, spec := f.problemsUnder("seal"), f.spec.Seal
	for _, e := range f.keys {
		if _, near := nearest(e.key, []string{"seal"}); (near || strings.HasPrefix(e.key, "seal")) && e.key != "seal" {
			found.add(place{line: e.line}, `unknown key %q; did you mean "seal"?`, e.key)
		}
	}
	if len(found) > 0 || !f.spec.has("seal") {
		return found
	}
	if spec == nil || len(spec.Keys) == 0 && !spec.has("key_file") {
		return problems{f.spec.at("seal").errorf("it names no key; give keys or key_file")}
	}
	for _, text := range spec.Keys {
		if err := add(string(text)); err != nil {
			found.add(spec.at("keys"), "%v", err)
		}
	}
	if spec.has("key_file") {
		if err := addKeyFile(f.beside(strings.TrimSpace(spec.KeyFile)), add); err != nil {
			found.add(spec.at("key_file"), "%v", err)
		}
	}
	return found
}

// addKeyFile leaves the path out of its errors, since a key may have been given in its place.
func addKeyFile(path string, add func(string) error) error {
	data, err := readAtMost(path, seal.MaxKeyText+1)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return errors.New("cannot read the file: " + cause.Err.Error() +
			"; give the path of the store's key, or for a new store make one with: openssl rand -base64 32 > FILE")
	}
	return add(string(data))
}
