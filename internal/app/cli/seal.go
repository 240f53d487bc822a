package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/belay/belay/internal/app/config"
)

// sealKeys returns the keys of the environment and of the file, which may be nil. From then on they
// are masked, and no tool or program that this process starts inherits them.
func (a *app) sealKeys(file *config.File) ([]string, error) {
	keys, err := file.SealKeys(a.env.LookupEnv)
	a.secrets.Add(keys...)
	a.withhold(func(_, value string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(value, key) })
	})
	return keys, err
}

// withhold takes variables out of this process's environment, and returns them. Belay itself still finds them.
func (a *app) withhold(isSecret func(name, value string) bool) map[string]string {
	withheld, inherited := map[string]string{}, a.env.LookupEnv
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); isSecret(name, value) {
			withheld[name] = value
			_ = os.Unsetenv(name) // The name has come from the environment.
		}
	}
	a.env.LookupEnv = func(name string) (string, bool) {
		if value, ok := withheld[name]; ok {
			return value, true
		}
		return inherited(name)
	}
	return withheld
}
