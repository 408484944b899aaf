package server

import (
	"fmt"

	"github.com/paddock-run/paddock/internal/bundle"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/harness"
	"github.com/paddock-run/paddock/internal/kernel"
	"github.com/paddock-run/paddock/internal/launch/local"
	"github.com/paddock-run/paddock/internal/template"
	builtin "github.com/paddock-run/paddock/templates"
)

// Launcher returns one that keeps its runners in dir.
func (c Config) Launcher(dir string) (*local.Launcher, error) {
	runtime, err := bundle.Unpack(c.Cache)
	if err != nil {
		return nil, err
	}
	return local.New(local.Options{
		Dir: dir, Cache: c.Cache, Runtime: runtime, Reserve: c.Reserve, MicroVM: c.MicroVM,
		Kernel: kernel.Source{Cache: c.Cache, File: c.MicroVMKernel, Debian: c.Debian, BootImage: runtime.BootImage},
	})
}

// BuiltIns returns the built-in templates as the cache has them, and the harnesses.
func (c Config) BuiltIns() (*templates.BuiltIns, *harness.Catalogue, error) {
	catalogue, err := harness.Load(c.Harnesses)
	if err != nil {
		return nil, nil, fmt.Errorf("harnesses: %w", err)
	}
	builtIns, err := templates.Load(builtin.Sources, template.Cache{Dir: c.Cache}, c.Debian, catalogue)
	return builtIns, catalogue, err
}
