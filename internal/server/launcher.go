package server

import (
	"github.com/paddock-run/paddock/internal/bundle"
	"github.com/paddock-run/paddock/internal/kernel"
	"github.com/paddock-run/paddock/internal/launch/local"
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
