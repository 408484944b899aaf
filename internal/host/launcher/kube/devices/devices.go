// Package devices is a kubelet device plugin that gives /dev/fuse and /dev/kvm to unprivileged pods. It runs in
// Paddock's DaemonSet.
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

// The extended resources. A pod that needs a device requests one unit of its resource.
const (
	FUSE = "paddock.run/fuse"
	KVM  = "paddock.run/kvm"
)

const (
	// nodeDevDir is where the chart mounts the node's /dev. The pod can see which devices exist, but cannot open them.
	nodeDevDir      = "/node/dev"
	registerTimeout = 30 * time.Second
)

// Serve offers each device for as long as the node has it, until ctx is canceled. pluginDir is the kubelet's
// device-plugins directory. If the kubelet is down or restarts, Serve registers again when it is back.
func Serve(ctx context.Context, pluginDir string) error {
	return serve(ctx, pluginDir, nodeDevDir, time.Second)
}

func serve(ctx context.Context, pluginDir, devDir string, pollInterval time.Duration) error {
	for _, dir := range []string{pluginDir, devDir} {
		if _, err := os.Stat(dir); err != nil {
			return fmt.Errorf("cannot offer devices: %w; mount the node's directory there, as the chart does", err)
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, resource := range []string{FUSE, KVM} {
		name := filepath.Base(resource)
		o := offer{
			resource:     resource,
			device:       filepath.Join(devDir, name),
			socket:       filepath.Join(pluginDir, "paddock-"+name+".sock"),
			pollInterval: pollInterval,
		}
		group.Go(func() error { return o.run(ctx) })
	}
	return group.Wait()
}

// offer keeps one device registered with the kubelet.
type offer struct {
	resource string
	// device is the path that exists while the node has the device.
	device string
	// socket is where the kubelet calls the plugin.
	socket       string
	pollInterval time.Duration
}

func (o offer) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if exists(o.device) {
			if err := o.serveKubelet(ctx); err != nil {
				return fmt.Errorf("cannot offer %s: %w; the pod must run as root, "+
					"and the kubelet's device-plugins directory must be writable", o.resource, err)
			}
		}
		o.sleep(ctx)
	}
	return nil
}

// serveKubelet registers with the present kubelet and serves it. It returns nil when the kubelet hangs up or cannot be
// reached, when a new kubelet deletes the plugin's socket, and when the device disappears.
func (o offer) serveKubelet(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	if err := os.Remove(o.socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", o.socket)
	if err != nil {
		return fmt.Errorf("create the plugin's socket: %w", err)
	}

	server := grpc.NewServer()
	api.RegisterDevicePluginServer(server, &plugin{name: filepath.Base(o.resource), hangUp: hangUp})
	stopped := make(chan struct{})
	go func() {
		_ = server.Serve(listener)
		hangUp()
		close(stopped)
	}()
	defer func() {
		server.Stop()
		<-stopped
	}()

	if err := o.register(ctx); err != nil {
		if ctx.Err() == nil {
			slog.Warn("cannot register a device with the kubelet", "resource", o.resource, "error", err)
		}
		return nil
	}
	slog.Info("offering a device", "resource", o.resource)
	for ctx.Err() == nil && exists(o.socket) && exists(o.device) {
		o.sleep(ctx)
	}
	return nil
}

func (o offer) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()

	address := "unix:" + filepath.Join(filepath.Dir(o.socket), "kubelet.sock")
	kubelet, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return fmt.Errorf("connect to the kubelet: %w", err)
	}
	defer kubelet.Close()

	request := &api.RegisterRequest{Version: api.Version, Endpoint: filepath.Base(o.socket), ResourceName: o.resource}
	if _, err := api.NewRegistrationClient(kubelet).Register(ctx, request); err != nil {
		return fmt.Errorf("call the kubelet: %w", err)
	}
	return nil
}

// sleep waits for one poll interval, or until ctx is canceled.
func (o offer) sleep(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(o.pollInterval):
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
