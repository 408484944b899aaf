package main

import (
	"os"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gvisor.dev/gvisor/pkg/sentry/hostmm"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/container"
	"gvisor.dev/gvisor/runsc/sandbox"
	"gvisor.dev/gvisor/runsc/specutils"
)

// create starts a kernel. Unless the guest has a folder of the host's, it starts no gofer, which runsc would need to make the disks' files.
func create(conf *config.Config, spec *specs.Spec, bundle string) (*sandbox.Sandbox, error) {
	hints, err := sentryapi.NewPodMountHints(spec)
	if err != nil {
		return nil, err
	}
	for _, mount := range spec.Mounts {
		if specutils.IsGoferMount(mount) && hints.FindMount(mount.Source) == nil {
			c, err := container.New(conf, container.Args{ID: id, Spec: spec, BundleDir: bundle})
			if err != nil {
				return nil, err
			}
			return c.Sandbox, nil
		}
	}
	root, err := sentryapi.NewRootfsHint(spec)
	if err != nil {
		return nil, err
	}
	args := &sandbox.Args{ID: id, Spec: spec, BundleDir: bundle, MountHints: hints}
	for _, mount := range append([]specs.Mount{root.Mount}, spec.Mounts...) {
		if err := addMount(args, mount); err != nil {
			return nil, err
		}
	}
	if args.SpecFile, err = specutils.CopySpec(spec); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(conf.RootDir, 0o711); err != nil {
		return nil, err
	}
	return sandbox.New(conf, args)
}

// addMount opens the file behind an image or a disk. Other mounts have none.
func addMount(args *sandbox.Args, mount specs.Mount) error {
	switch {
	case specutils.IsErofsMount(mount):
		image, err := os.Open(mount.Source)
		args.IOFiles = append(args.IOFiles, image)
		args.GoferMountConfs = append(args.GoferMountConfs, specutils.GoferMountConf{Lower: specutils.Erofs, Upper: specutils.NoOverlay})
		return err
	case specutils.IsGoferMount(mount):
		disk, err := os.OpenFile(filepath.Join(mount.Source, sentryapi.SelfFilestoreName(id)), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		hostmm.IMAWorkAroundForMemFile(disk.Fd())
		args.GoferFilestoreFiles = append(args.GoferFilestoreFiles, disk)
		args.GoferMountConfs = append(args.GoferMountConfs, specutils.GoferMountConf{Lower: specutils.NoneLower, Upper: specutils.SelfOverlay})
	}
	return nil
}
