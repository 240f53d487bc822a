package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
)

const keyPlaceholder = "{" + placeholder.Key + "}"

// Config describes a program.
type Config struct {
	// Command is the program and its arguments, which may hold placeholders. A
	// program named without a slash is looked up in this process's PATH, and a
	// relative path starts at Dir.
	Command []string
	// Dir is the working directory. The default is that of this process.
	Dir string
	// Env is added to this process's environment. {$key} in a value is the
	// step's key.
	Env map[string]string
	// AllPlaceholders lets Command and Env hold {$run} and the like. Otherwise
	// those are passed as they are written, except by an undo.
	AllPlaceholders bool
	// NotRun lists the exit codes with which the program proves that it did
	// nothing.
	NotRun []int
	Limits route.Limits
}

type program struct {
	name   string
	args   []placeholder.Template
	dir    string
	env    map[string]placeholder.Template
	notRun []int
	info   route.Info
	// undo is the same program with all placeholders, unless undoErr says why it cannot be.
	undo    *program
	undoErr error
}

// New returns a route to the program, which need not exist yet. The route also
// has a method Ping(context.Context) error, which looks for the program but does
// not run it.
func New(config Config) (route.Route, error) {
	p, err := newProgram(config)
	if err != nil {
		return nil, err
	}
	if p.undo = p; !config.AllPlaceholders {
		config.AllPlaceholders = true
		p.undo, p.undoErr = newProgram(config)
	}
	return p, nil
}

func (c Config) syntax() placeholder.Syntax { return placeholder.Syntax(c.AllPlaceholders) }

func newProgram(config Config) (*program, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	p := &program{name: config.Command[0], dir: config.Dir, env: map[string]placeholder.Template{}, notRun: slices.Clone(config.NotRun)}
	p.info.Limits = config.Limits
	for _, template := range config.syntax().ParseCommand(config.Command)[1:] {
		p.args = append(p.args, template)
		p.info.CarriesKey = p.info.CarriesKey || slices.Contains(template.Names(), placeholder.Key)
	}
	telling := append([]string{config.Dir}, config.Command...)
	for _, name := range slices.Sorted(maps.Keys(config.Env)) {
		value := config.Env[name]
		p.env[name] = config.syntax().ParseSetting(value)
		p.info.CarriesKey = p.info.CarriesKey || strings.Contains(value, keyPlaceholder)
		if placeholder.IsCredential(name) {
			p.info.Secrets = append(p.info.Secrets, placeholder.Secrets(value)...)
		} else {
			telling = append(telling, name, value)
		}
	}
	p.info.ID = fmt.Sprintf("command %s (%s)", config.title(), placeholder.Digest(telling...))
	return p, nil
}

var (
	shellName  = regexp.MustCompile(`^(a|ba|da|k|z|fi)?sh(\.exe)?$`)
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	scriptFile = regexp.MustCompile(`^[\w./-]+\.[a-z]{2,3}$`)
)

func (c Config) validate() error {
	if len(c.Command) == 0 || c.Command[0] == "" {
		return errors.New("the command is empty; give the program and its arguments as a list")
	}
	if len(c.syntax().Parse(c.Command[0]).Names()) > 0 {
		return errors.New("the command's first element has a placeholder; it must be the program alone, with each argument as a further element")
	}
	if i := slices.IndexFunc(c.Command, scriptFlag.MatchString); i > 0 && i+1 < len(c.Command) &&
		shellName.MatchString(filepath.Base(c.Command[0])) && c.syntax().ParseCommand(c.Command)[i+1].TakesValues() {
		return errors.New(`the shell would run a placeholder's value as code; pass it after the script, as in [sh, -c, 'echo "$1"', sh, "{name}"], or write {{name}} for literal braces`)
	}
	for name, value := range c.Env {
		if name == "" || strings.Contains(name, "=") || strings.ContainsRune(name+value, 0) {
			return errors.New(`a variable of the command's environment has no name, "=" in its name, or a NUL byte`)
		}
	}
	if slices.Contains(c.NotRun, 0) {
		return errors.New("exit code 0 is a success, so it cannot prove that a call did not run")
	}
	return nil
}

// title names the program, and the script if it runs one. Other arguments may be
// secret.
func (c Config) title() string {
	if len(c.Command) > 1 && scriptFile.MatchString(c.Command[1]) {
		return c.Command[0] + " " + c.Command[1]
	}
	return c.Command[0]
}

func (p *program) Info() route.Info { return p.info }

func (p *program) Ping(context.Context) error {
	path := p.name
	if p.dir != "" && !filepath.IsAbs(path) && filepath.Base(path) != path {
		path = p.dir + string(filepath.Separator) + path
	}
	if _, err := exec.LookPath(path); err != nil {
		return p.notStarted(err)
	}
	return nil
}

// notStarted is transient so that the call moves on to the next route.
func (p *program) notStarted(err error) error {
	return &failure.Error{Class: failure.Transient, Rule: "not-started", NotRun: true, Err: err,
		Message: fmt.Sprintf("cannot start %s: %v; is it installed and executable, and does its working directory exist?", p.name, err)}
}

// argumentList fills in the placeholders.
func (p *program) argumentList(args placeholder.Arguments, facts placeholder.Facts) ([]string, error) {
	var list []string
	optionsEnded := false
	for _, template := range p.args {
		arg, err := template.Expand(args, facts, refuseNUL)
		if err != nil {
			return nil, err
		}
		if !optionsEnded && strings.HasPrefix(arg, "-") && !strings.HasPrefix(template[0].Text, "-") {
			return nil, placeholder.Unfit(template.Names()[0], `must not be read as an option, so it cannot start with "-"`)
		}
		optionsEnded = optionsEnded || len(template) == 1 && arg == "--"
		list = append(list, arg)
	}
	return list, nil
}

func refuseNUL(name, value string) (string, error) {
	if strings.ContainsRune(value, 0) {
		return "", placeholder.Unfit(name, "must not contain a NUL character")
	}
	return value, nil
}
