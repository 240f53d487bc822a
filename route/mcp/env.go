package mcp

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/placeholder"
)

// inherited names the variables that a program needs to find its runtime, its
// packages and the network. The rest, the parent's API keys among them, are
// kept from it.
var inherited = strings.Fields(`
	PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE DISPLAY WAYLAND_DISPLAY
	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
	SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
	NVM_DIR VOLTA_HOME VIRTUAL_ENV JAVA_HOME DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG
	GOPATH GOPROXY GOMODCACHE GOCACHE GOSUMDB
	APPDATA LOCALAPPDATA COMSPEC HOMEDRIVE HOMEPATH PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES
	SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR`)

// inheritedFamilies are prefixes of more such variables. Those of their members
// whose names suggest a credential are kept back.
var inheritedFamilies = []string{"LC_", "XDG_", "NPM_CONFIG_", "UV_", "PIP_"}

func environment(extra map[string]string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !isInherited(strings.ToUpper(name))
	})
	for name, value := range extra {
		env = append(env, name+"="+value) // the last of a name wins
	}
	return env
}

func isInherited(name string) bool {
	inFamily := slices.ContainsFunc(inheritedFamilies, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	return slices.Contains(inherited, name) || inFamily && !placeholder.IsCredential(name)
}

// locate looks for the command on the PATH that the configuration gives it, if
// there is one. Package exec would look only on ours.
func locate(config Config) string {
	if filepath.Base(config.Command) == config.Command {
		for _, dir := range filepath.SplitList(config.Env["PATH"]) {
			if path, err := exec.LookPath(filepath.Join(dir, config.Command)); err == nil && filepath.IsAbs(path) {
				return path
			}
		}
	}
	return config.Command
}
