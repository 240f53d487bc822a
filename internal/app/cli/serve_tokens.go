package cli

import (
	"cmp"
	"strings"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/app/config"
)

const tokenVariable = "BELAY_TOKEN"

// withholdTokens takes the variables that hold tokens out of this process's environment, which each
// command tool would inherit. Belay itself still finds them. Without named tokens it does nothing,
// since a tool may rely on BELAY_TOKEN to call the API.
func (a *app) withholdTokens(file *config.File) {
	if !file.HasTokens() || a.withheld != nil {
		return
	}
	tokens, _ := file.Tokens()
	a.withheld = a.withhold(func(name, value string) bool {
		_, isToken := tokens.Find(strings.TrimSpace(value))
		return isToken || name == tokenVariable
	})
}

// programsTokens returns the withheld variables that an agent's program gets back: BELAY_TOKEN, and agents' tokens.
func (a *app) programsTokens(tokens access.Tokens) (env []string) {
	for name, value := range a.withheld {
		if caller, _ := tokens.Find(strings.TrimSpace(value)); name == tokenVariable || caller.Role == access.Agent {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// programsCaller returns who the program of a private gateway is taken for: the one whose token is in
// BELAY_TOKEN, so that its runs are the same as under belay serve. Otherwise it has a name that no token
// can have, which keeps agents' tokens out of its runs.
func (a *app) programsCaller(file *config.File) access.Caller {
	if !file.HasTokens() {
		return access.Unnamed
	}
	tokens, _ := file.Tokens()
	caller, _ := tokens.Find(strings.TrimSpace(a.getenv(tokenVariable)))
	return access.Caller{Name: cmp.Or(caller.Name, "a local program"), Role: access.Operator, Scope: caller.Scope}
}
