package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	core "github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
)

// load reads the configuration.
func (a *app) load() (*config.File, error) {
	name, found := a.file, true
	if name == "" {
		name, found = config.Find()
	}
	if !found {
		return nil, usagef("there is no %s here; create one with belay init, or name one with -f", config.DefaultName)
	}
	file, err := config.Load(name, a.env.LookupEnv)
	if err != nil {
		return nil, err
	}
	a.secrets.Add(file.Runtime().Secrets...)
	a.withholdTokens(file)
	return file, nil
}

// locate returns the store that --store names, or else the file's, with its keys.
func (a *app) locate(file *config.File) (config.Store, error) {
	where, err := a.address(file)
	if err == nil {
		where.SealKeys, err = a.sealKeys(file)
	}
	return where, err
}

func (a *app) address(file *config.File) (config.Store, error) {
	if a.store == "" {
		return file.Store()
	}
	dir, err := os.Getwd()
	if err != nil {
		return config.Store{}, err
	}
	return config.ParseStore(a.store, dir)
}

// engine is a runtime with its store.
type engine struct {
	*belay.Runtime
	store journal.Store
	where config.Store
	// missing is set if the store does not exist, and an empty one stands in.
	missing bool
	// stops end what follows the runs, such as traces and alerts.
	stops []func()
}

// openEngine opens a store. It makes one that is missing only if create is set.
func openEngine(ctx context.Context, where config.Store, settings belay.Config, create bool) (*engine, error) {
	e := &engine{where: where, missing: !create && where.Missing()}
	var err error
	if e.missing {
		e.store = journal.NewMemory()
	} else if e.store, err = where.Open(ctx); err != nil {
		return nil, err
	}
	settings.Store, settings.Secrets = e.store, slices.Concat(settings.Secrets, where.Secrets)
	settings.SealKeys = where.SealKeys
	if e.Runtime, err = belay.New(settings); err == nil {
		e.store = (*core.Engine)(e.Runtime).Shared().Store
		err = seal.Of(e.store).Check(ctx)
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// openForWork is [openEngine] for a command that makes steps, with traces, logs and
// alerts as they are configured.
func (a *app) openForWork(ctx context.Context, p *project, create bool) (*engine, error) {
	for _, operation := range p.LeftOut {
		a.warn(operation)
	}
	settings := p.settings
	flush := a.instrument(ctx, &settings)
	e, err := openEngine(ctx, p.where, settings, create)
	if err != nil {
		flush()
		return nil, err
	}
	e.stops = append(e.stops, flush)
	stopAlerts, err := a.alert(ctx, p, e)
	if err != nil {
		e.close()
		return nil, err
	}
	e.stops = append(e.stops, stopAlerts)
	a.heedStore(ctx, seal.Of(e.store).Store)
	return e, nil
}

// close has nothing to report: every commit was synced when it was made.
func (e *engine) close() {
	var stopping sync.WaitGroup
	for _, stop := range e.stops {
		stopping.Go(stop)
	}
	stopping.Wait()
	_ = e.store.Close()
}

// explain adds to a "not found" where the search was made.
func (e *engine) explain(err error) error {
	switch {
	case !errors.Is(err, belay.ErrNotFound):
		return err
	case e.missing:
		return fmt.Errorf("%w\nThe store %s does not exist yet; -f or --store names another", err, e.where.Address)
	}
	return fmt.Errorf("%w\nThe store is %s; -f or --store names another", err, e.where.Address)
}

// withStore runs a command that needs a store, but no agent. It creates none.
func (a *app) withStore(ctx context.Context, command func(*engine) error) error {
	var settings belay.Config
	file, err := a.load()
	switch _, found := config.Find(); {
	case err == nil:
		settings = file.Runtime()
	case a.file != "" || found && a.store == "":
		return err
	case a.store == "":
		// belay exec needs no file, and leaves its store in the default place.
		dir, _ := os.Getwd()
		file = config.Blank(dir)
		if where, err := file.Store(); err != nil || where.Missing() {
			return usagef("there is no %s or .belay folder here; name a configuration with -f, or a store with --store", config.DefaultName)
		}
	case found:
		a.warn("no secrets are masked, since " + err.Error())
	}
	where, err := a.locate(file)
	if err != nil {
		return err
	}
	e, err := openEngine(ctx, where, settings, false)
	if err != nil {
		return err
	}
	defer e.close()
	return e.explain(command(e))
}

// withExistingStore is [app.withStore] for a command to which a mistyped address must not pass for an empty store.
func (a *app) withExistingStore(ctx context.Context, command func(*engine) error) error {
	return a.withStore(ctx, func(e *engine) error {
		if e.missing {
			return usagef("the store %s does not exist; -f or --store names another", e.where.Address)
		}
		return command(e)
	})
}

// project is a configuration that is ready to run.
type project struct {
	*config.Setup
	where    config.Store
	settings belay.Config
	file     *config.File
}

func (a *app) project() (*project, error) { return a.projectBy((*config.File).Build) }

func (a *app) projectBy(build func(*config.File) (*config.Setup, error)) (*project, error) {
	file, err := a.load()
	if err != nil {
		return nil, err
	}
	setup, err := build(file)
	if err != nil {
		return nil, err
	}
	where, err := a.locate(file)
	if err != nil {
		setup.Close()
		return nil, err
	}
	return &project{setup, where, file.Runtime(), file}, nil
}
