package main

import (
	"fmt"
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

// createSentry starts a sentry that has nothing to run yet.
//
// runsc always starts a gofer, the process that serves host files, because it has the gofer create the files behind
// the guest's disks. createSentry only starts a gofer if the guest mounts a host directory.
func createSentry(conf *config.Config, spec *specs.Spec, bundle string) (*sandbox.Sandbox, error) {
	hints, err := sentryapi.NewPodMountHints(spec)
	if err != nil {
		return nil, fmt.Errorf("read the mount annotations: %w", err)
	}
	for _, mount := range spec.Mounts {
		// A disk is also written as a bind mount, but has annotations that make it a tmpfs.
		if specutils.IsGoferMount(mount) && hints.FindMount(mount.Source) == nil {
			return createWithGofer(conf, spec, bundle)
		}
	}
	return createWithoutGofer(conf, &sandbox.Args{ID: containerID, Spec: spec, BundleDir: bundle, MountHints: hints})
}

func createWithGofer(conf *config.Config, spec *specs.Spec, bundle string) (*sandbox.Sandbox, error) {
	c, err := container.New(conf, container.Args{ID: containerID, Spec: spec, BundleDir: bundle})
	if err != nil {
		return nil, fmt.Errorf("create the container: %w", err)
	}
	return c.Sandbox, nil
}

func createWithoutGofer(conf *config.Config, args *sandbox.Args) (*sandbox.Sandbox, error) {
	root, err := sentryapi.NewRootfsHint(args.Spec)
	if err != nil {
		return nil, fmt.Errorf("read the root's annotations: %w", err)
	}
	for _, mount := range append([]specs.Mount{root.Mount}, args.Spec.Mounts...) {
		if err := openMountFile(args, mount); err != nil {
			return nil, err
		}
	}

	args.SpecFile, err = specutils.CopySpec(args.Spec)
	if err != nil {
		return nil, fmt.Errorf("copy the OCI config: %w", err)
	}
	if err := os.MkdirAll(conf.RootDir, 0o711); err != nil {
		return nil, err
	}
	sentry, err := sandbox.New(conf, args)
	if err != nil {
		return nil, fmt.Errorf("start the sentry: %w", err)
	}
	return sentry, nil
}

// openMountFile opens the host file behind an EROFS image or a disk, and adds it to args. Other mounts have no file.
func openMountFile(args *sandbox.Args, mount specs.Mount) error {
	switch {
	case specutils.IsErofsMount(mount):
		image, err := os.Open(mount.Source)
		if err != nil {
			return err
		}
		mountConf := specutils.GoferMountConf{Lower: specutils.Erofs, Upper: specutils.NoOverlay}
		args.IOFiles = append(args.IOFiles, image)
		args.GoferMountConfs = append(args.GoferMountConfs, mountConf)

	case specutils.IsGoferMount(mount):
		path := filepath.Join(mount.Source, sentryapi.SelfFilestoreName(containerID))
		disk, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		hostmm.IMAWorkAroundForMemFile(disk.Fd())
		mountConf := specutils.GoferMountConf{Lower: specutils.NoneLower, Upper: specutils.SelfOverlay}
		args.GoferFilestoreFiles = append(args.GoferFilestoreFiles, disk)
		args.GoferMountConfs = append(args.GoferMountConfs, mountConf)
	}
	return nil
}
