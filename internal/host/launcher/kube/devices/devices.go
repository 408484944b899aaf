// Package devices is a kubelet's device plugin. It gives /dev/fuse and /dev/kvm to pods that are not privileged.
package devices

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// The resources that a pod asks for, one of each.
const (
	FUSE = "paddock.run/fuse"
	KVM  = "paddock.run/kvm"
)

// nodeDev is where the chart mounts the node's /dev. The pod can see what is there, and cannot open it.
const nodeDev = "/node/dev"

// Serve offers each device while the node has it, until ctx ends. It waits out a kubelet that is away.
func Serve(ctx context.Context, pluginDir string) error {
	return serve(ctx, pluginDir, nodeDev, time.Second)
}

func serve(ctx context.Context, pluginDir, dev string, poll time.Duration) error {
	for _, dir := range []string{pluginDir, dev} {
		if _, err := os.Stat(dir); err != nil {
			return fmt.Errorf("cannot offer devices: %w; mount the node's folder there, as the chart does", err)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, resource := range []string{FUSE, KVM} {
		name := filepath.Base(resource)
		o := offer{resource: resource, device: filepath.Join(dev, name), socket: filepath.Join(pluginDir, "paddock-"+name+".sock"), poll: poll}
		group.Go(func() error { return o.keep(ctx) })
	}
	return group.Wait()
}

type offer struct {
	resource, device, socket string
	poll                     time.Duration
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func (o offer) keep(ctx context.Context) error {
	for ctx.Err() == nil {
		if exists(o.device) {
			if err := o.once(ctx); err != nil {
				return fmt.Errorf("cannot offer %s: %w; the pod must run as root, with the kubelet's device-plugins folder writable", o.resource, err)
			}
		}
		o.pause(ctx)
	}
	return nil
}

// once serves one kubelet, until it hangs up or its successor clears the folder.
func (o offer) once(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	if err := os.Remove(o.socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "unix", o.socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	served := make(chan struct{})
	api.RegisterDevicePluginServer(server, &plugin{name: filepath.Base(o.resource), hangUp: hangUp})
	go func() {
		_ = server.Serve(listener)
		hangUp()
		close(served)
	}()
	defer func() {
		server.Stop()
		<-served
	}()

	if err := o.register(ctx); err != nil {
		if ctx.Err() == nil {
			slog.Warn("the kubelet has not taken a device", "resource", o.resource, "error", err)
		}
		return nil
	}
	slog.Info("offering a device", "resource", o.resource)
	for ctx.Err() == nil && exists(o.socket) && exists(o.device) {
		o.pause(ctx)
	}
	return nil
}

func (o offer) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	kubelet, err := grpc.NewClient("unix:"+filepath.Join(filepath.Dir(o.socket), "kubelet.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer kubelet.Close()
	_, err = api.NewRegistrationClient(kubelet).Register(ctx, &api.RegisterRequest{Version: api.Version, Endpoint: filepath.Base(o.socket), ResourceName: o.resource})
	return err
}

func (o offer) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(o.poll):
	}
}
