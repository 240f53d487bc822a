package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine"
)

// tokenSpec is an entry under tokens.
type tokenSpec struct {
	written
	Token    string `key:"token,required" secret:"value"`
	OldToken string `key:"old_token" secret:"value"`
	Role     string `key:"role,required" oneof:"agent viewer operator"`
	Scope    string `key:"scope"`
}

var tokenName = regexp.MustCompile(`^[\pL\pN_.@+-]{1,64}$`)

// HasTokens reports whether the file has the key tokens.
func (f *File) HasTokens() bool { return f.spec.has("tokens") }

// Tokens returns the named tokens. If some are not valid, it returns the others with the error.
func (f *File) Tokens() (access.Tokens, error) {
	return f.tokens, slices.Clone(f.tokenProblems).in(f.name)
}

// readTokens keeps the problems with the tokens' values apart from the file's. Only the server needs those
// values, and an agent that shares its file must be able to run without an operator's token.
func (f *File) readTokens() {
	f.tokens = access.Tokens{}
	if f.HasTokens() && len(f.spec.Tokens) == 0 && len(f.problemsUnder("tokens")) == 0 {
		f.problems.add(f.spec.at("tokens"), "there is no token; add one, as in ann: {token: \"${ANN_TOKEN}\", role: operator}, or leave the key out")
	}
	for _, name := range sortedKeys(f.spec.Tokens) {
		spec := f.spec.Tokens[name]
		if !tokenName.MatchString(name) {
			f.problems.add(spec.place, "a token's name must be at most 64 letters, digits and any of _ . @ + -; rename it")
		}
		switch err := engine.ValidateScope(spec.Scope, nil); {
		case err != nil:
			f.problems.add(spec.at("scope"), "%v", err)
		case spec.has("scope") && spec.Scope == "" && len(f.problemsUnder(spec.at("scope").path)) == 0:
			f.problems.add(spec.at("scope"), "the scope is empty; name one, or leave the key out to allow every scope")
		}
		caller := access.Caller{Name: name, Role: access.Role(spec.Role), Scope: spec.Scope}
		f.addToken(spec.at("token"), spec.Token, caller)
		if spec.has("old_token") {
			f.addToken(spec.at("old_token"), cmp.Or(spec.OldToken, spec.Token), caller)
		}
	}
}

// addToken never quotes the token.
func (f *File) addToken(at place, token string, caller access.Caller) {
	const fix = "make one with openssl rand -hex 32"
	token = strings.TrimSpace(token)
	unread := slices.IndexFunc(f.problems, func(p *problem) bool { return p.place == at })
	switch other, taken := f.tokens.Find(token); {
	case unread >= 0:
		f.tokenProblems.addAny(f.problems[unread])
		f.problems = slices.Delete(f.problems, unread, unread+1)
	case len(token) < access.MinToken:
		f.tokenProblems.add(at, "the token has fewer than %d characters, so it could be guessed; %s", access.MinToken, fix)
	case !access.FitsHeader(token):
		f.tokenProblems.add(at, "the token must be at most %d characters of ASCII without spaces; %s", access.MaxToken, fix)
	case taken && other != caller:
		f.tokenProblems.add(at, "%s has the same token, and each name needs its own; %s", other.Name, fix)
	default:
		f.tokens.Add(token, caller)
	}
}
