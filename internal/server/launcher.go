package server

import (
	"fmt"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/driver/microvm/kernel"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/storage/image"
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
func (c Config) BuiltIns() (*templates.BuiltIns, *catalog.Catalogue, error) {
	catalogue, err := catalog.Load(c.Harnesses)
	if err != nil {
		return nil, nil, fmt.Errorf("harnesses: %w", err)
	}
	builtIns, err := templates.Load(builtin.Sources, image.Cache{Dir: c.Cache}, c.Debian, catalogue)
	return builtIns, catalogue, err
}
